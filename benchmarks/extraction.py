"""From a database to the sparse matrix."""

import duckdb
import pandas as pd
import sqlalchemy

import omop_plp as plp
from benchmarks.harness import GI_BLEED, Bench, median_call, show
from benchmarks.peers import plain_sql
from tests.postgres import PostgresServer, find_binaries

GROUPS = GI_BLEED | {"covariates": ["gender", "age_group", "condition_group_era", "drug_group_era"]}


def groups(bench: Bench) -> None:
    """Condition and drug groups, beside a plain SQL join read with pandas."""
    site, study = bench.sites(2)[0], plp.load_study(GROUPS)
    sql = plain_sql.covariates_sql(plain_sql.CONDITION_GROUPS)

    def on_duckdb() -> pd.DataFrame:
        with duckdb.connect(site, read_only=True) as db:
            return db.sql(sql.format(any=".*")).df()

    def on_postgresql() -> pd.DataFrame:
        with sqlalchemy.create_engine(url.replace("://", "+psycopg2://")).connect() as db:
            return pd.read_sql(sqlalchemy.text(sql.format(any="%")), db)

    def compare(engine: str, location: object, read: object, times: int) -> None:
        ours, matrix = median_call(lambda: plp.extract(study, location).matrix)
        theirs, (their_matrix, _) = median_call(lambda: plain_sql.to_matrix(read()), times)
        assert (their_matrix.shape, their_matrix.nnz) == (matrix.shape, matrix.nnz)
        show(
            f"{engine}, {matrix.nnz:,} cells", f"ours {ours:.2f} s, plain SQL {theirs:.2f} s: {theirs / ours:.1f} times"
        )

    compare("DuckDB", site, on_duckdb, times=5)
    # The peer gets the memory that we ask for ourselves.
    with PostgresServer(find_binaries(), "-c work_mem=128MB -c shared_buffers=2GB -c jit=off") as server:
        url = server.load(site)
        compare("PostgreSQL", url, on_postgresql, times=1)
