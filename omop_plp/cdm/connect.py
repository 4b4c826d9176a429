"""Picks the engine for a site."""

from omop_plp.cdm.database import Database
from omop_plp.cdm.site import Site
from omop_plp.errors import InputError


def connect(site: Site, threads: int = 1) -> Database:
    if not site.is_server:
        from omop_plp.cdm.duck import DuckFile, Folder

        return Folder(site, threads) if site.path.is_dir() else DuckFile(site, threads)
    engine = site.location.split(":")[0].split("+")[0].lower()
    if engine in ("postgresql", "postgres"):
        from omop_plp.cdm.postgres import Postgres

        return Postgres(site)
    raise InputError(f"'{engine}' databases are not supported. Give a postgresql:// URL, a DuckDB file or a folder.")
