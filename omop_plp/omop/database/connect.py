"""Picks the engine for a site."""

from omop_plp._utils.errors import InputError, require_extra, suggest
from omop_plp.omop.database.base import Database
from omop_plp.omop.database.site import Site


def connect(site: Site, threads: int = 1) -> Database:
    if not site.is_server:
        from omop_plp.omop.database.engines.duck import DuckFile
        from omop_plp.omop.database.engines.folder import Folder

        is_extract = site.path.is_dir() or site.path.suffix.lower() == ".zip"
        return Folder(site, threads) if is_extract else DuckFile(site, threads)
    engine = site.location.split(":")[0].split("+")[0].lower()
    if engine in ("postgresql", "postgres"):
        from omop_plp.omop.database.engines.postgres import Postgres

        return Postgres(site)
    if engine in ("spark", "sc"):
        for module in ("pyspark", "pyarrow"):
            require_extra(module, "spark", "Spark")
        from omop_plp.omop.database.engines.spark import Spark

        return Spark(site)
    from omop_plp.omop.database.engines.warehouses import WAREHOUSES

    if engine not in WAREHOUSES:
        raise InputError(
            f"'{engine}' databases are not supported. {suggest(engine, ['postgresql', 'spark', *WAREHOUSES])}"
        )
    return WAREHOUSES[engine](site)
