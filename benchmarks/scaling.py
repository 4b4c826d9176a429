"""How extraction grows with the data, and what each source costs."""

import shutil
import sys

import duckdb
import yaml

import omop_plp as plp
from benchmarks import harness
from benchmarks.harness import GI_BLEED, HERE, SHARED, Bench, fresh_folder, median_call, show
from benchmarks.release import both_versions
from tests.helpers import write_yaml
from tests.postgres import PostgresServer, find_binaries

DEFAULT = GI_BLEED | {"covariates": "ohdsi_default"}
_EXTRACT = "import sys, omop_plp as plp; print(len(plp.extract(*sys.argv[1:]).cells.indices))"
# The small site loads the compiled code. The digest covers every cell, and every outcome's population.
_TIMED_EXTRACT = """import hashlib, sys, time, omop_plp as plp
study, small, location = sys.argv[1:]
plp.extract(study, small)
started = time.perf_counter()
data = plp.extract(study, location)
seconds = time.perf_counter() - started
arrays = [data.matrix.indptr, data.matrix.indices, *(part for days in data.outcomes.values() for part in days)]
print(seconds, hashlib.sha256(b"".join(one.astype("int64").tobytes() for one in arrays)).hexdigest())"""


def ohdsi_default(bench: Bench) -> None:
    """FeatureExtraction's default covariates through the API, as a whole process."""
    study = write_yaml(fresh_folder("default") / "study.yaml", DEFAULT)
    sites = {
        10_000: bench.sites(persons=10_000),
        100_000: bench.sites(2, 100_000),
        1_000_000: bench.sites(1, 1_000_000),
    }
    for persons, (site, *_) in sites.items():
        timed = harness.middle(lambda site=site: harness.process(sys.executable, "-c", _EXTRACT, study, site), times=1)
        show(f"{persons:,} persons, {int(timed.output):,} cells", str(timed))
    show("database to lasso, 100,000 persons", str(harness.run(DEFAULT, sites[100_000][:1], fresh_folder("default"))))


def memory(bench: Bench) -> None:
    """Database to lasso with FeatureExtraction's default covariates, at ten times the persons."""
    harness.run(DEFAULT, bench.sites(persons=10_000), fresh_folder("default"))  # This compiles the kernels.
    timed = harness.run(DEFAULT, bench.sites(persons=10 * bench.persons), fresh_folder("default"))
    show(f"{10 * bench.persons:,} persons", str(timed))


def ten_million(bench: Bench) -> None:
    """Database to lasso at 10 and at 100 times the persons. Ten million need 22 GB of disk."""
    smaller, larger = (bench.sites(persons=times * bench.persons) for times in (10, 100))
    usual = harness.middle(lambda: harness.run(GI_BLEED, smaller, fresh_folder("large")), times=1)
    show(f"{10 * bench.persons:,} persons", str(usual))
    large = harness.run(GI_BLEED, larger, fresh_folder("large"))
    show(f"{100 * bench.persons:,} persons", f"{large}: {large.seconds / usual.seconds:.1f} times as long")


def postgresql_beside_release(bench: Bench) -> None:
    """The paper's 22 cohorts and its covariates on PostgreSQL, beside 0.2.0, without indexes and then with them."""
    site, paper = bench.sites(2)[0], yaml.safe_load((HERE.parent / "studies/yang2024.yaml").read_text())
    study = write_yaml(fresh_folder("postgresql") / "study.yaml", {key: paper[key] for key in ("target", "outcomes")})
    small = bench.sites(persons=2000)[0]

    def compare(label: str, url: str) -> None:
        command = sys.executable, "-P", "-c", _TIMED_EXTRACT, study, small, url
        then, now = (harness.process(*command, PYTHONPATH=str(code)).output.split() for code in both_versions())
        assert then[1:] == now[1:], "the two versions read different data"
        before, after = float(then[0]), float(now[0])
        show(label, f"0.2.0 {before:.1f} s, now {after:.1f} s: {before / after:.1f} times")

    with PostgresServer(find_binaries(), "-c shared_buffers=2GB") as server:
        for indexes in ("without indexes", "with indexes"):
            if indexes == "with indexes":
                server.add_indexes(server.load(site))
            compare(f"{indexes}, with TEMP", server.load(site, "scratcher"))
            compare(f"{indexes}, without TEMP", server.load(site))


def sources(bench: Bench) -> None:
    """The paper's 22 cohorts and its covariates from each kind of source, then `check` and `snapshot`."""
    site, folder = bench.sites(2)[0], fresh_folder("sources")
    paper = {key: plp.load_study("yang2024").resolved()[key] for key in ("target", "outcomes")}
    studies = {"YAML": paper}
    if files := sorted((SHARED / "data/atlas/depression").glob("*.json")):
        outcomes = {file.stem: str(file) for file in files}
        studies["ATLAS"] = {"target": outcomes.pop("plp_task_target_MDD_treated"), "outcomes": outcomes}
    with duckdb.connect(site, read_only=True) as db:
        for kind in ("csv", "parquet"):
            db.execute(f"EXPORT DATABASE '{folder / kind}' (FORMAT {kind})")
    with PostgresServer(find_binaries(), "-c shared_buffers=2GB") as server:
        locations = {"DuckDB": site, "Parquet": folder / "parquet", "CSV": folder / "csv"}
        locations |= {"PostgreSQL": server.load(site, "scratcher"), "PostgreSQL without TEMP": server.load(site)}
        plp.extract(paper, site)
        for name, location in locations.items():
            times = {kind: median_call(lambda: plp.extract(one, location), 0)[0] for kind, one in studies.items()}  # noqa: B023
            show(name, ", ".join(f"{kind} cohorts {seconds:.1f} s" for kind, seconds in times.items()))
        for name in ("DuckDB", "PostgreSQL"):
            arguments = write_yaml(folder / "study.yaml", paper), f"--db=site={locations[name]}"
            copied = harness.omop_plp("snapshot", *arguments, "--to", folder / f"{name}.duckdb")
            show(name, f"check {harness.omop_plp('check', *arguments)}; snapshot {copied}")
    shutil.rmtree(folder)
