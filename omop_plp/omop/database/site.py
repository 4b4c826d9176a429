"""The settings that say where a site's data are. Schemas and credentials belong here, and never in a study."""

import codecs
import hashlib
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias, Union

from pydantic import AfterValidator, ConfigDict, Field, JsonValue, field_validator, model_validator

from omop_plp._utils.delimited import OTHER_MARK
from omop_plp._utils.errors import InputError
from omop_plp._utils.file_kinds import SAS_FILES, require_reader
from omop_plp._utils.rounding import DEFAULT_MINIMUM
from omop_plp.omop.database.extracts import data_files
from omop_plp.study.base import Settings, Text
from omop_plp.study.document import Document
from omop_plp.study.table import Patterns

if TYPE_CHECKING:
    import pandas as pd

_HASHED_END_BYTES = 2**18
# A connection setting whose name ends in one of these holds a secret.
SECRET_NAME = (
    r"(?:password|pwd|passphrase|passcode|token|secret|[._]key|credentials_(?:base64|info|json)|authorization)\b"
)
_PATH_SETTING = r"file|.*_file|.*_file_path|credentials_path|passfile|sslcert|sslkey|sslrootcert|sslcrl"


def _checked_connection(settings: dict[str, JsonValue]) -> dict[str, JsonValue]:
    for key, value in settings.items():
        if not isinstance(value, dict):
            continue
        if not (value.keys() & {"env", "file"} or re.search(SECRET_NAME, key, re.IGNORECASE)):
            _checked_connection(value)
        elif value.keys() not in ({"env"}, {"file"}) or not all(isinstance(name, str) for name in value.values()):
            raise ValueError(f"write the secret '{key}' as {{env: VARIABLE}} or as {{file: PATH}}")
    return settings


class Site(Settings):
    """Where a site's data are, and how to read them. It has the settings of a site file, and serves as a location.

    Parameters
    ----------
    location : str
        A DuckDB file, a folder or zip of OMOP tables, a database URL, or one plain table.
    cdm_schema, vocabulary_schema, cohort_schema : str, optional
        The schemas of the clinical tables, the vocabulary and the cohort tables.
    cohort_tables : dict, optional
        The site's own name for each cohort table that a study names.
    password_env : str, optional
        The environment variable that holds the password.
    connection : dict, optional
        The driver's own connection settings. Give a secret as `{"env": VARIABLE}` or `{"file": PATH}`.
    min_cell_count : int, default 10
        The smallest count of people that may leave the site.
    merge_periods : bool, default True
        Whether observation periods that overlap or adjoin are one period.
    accept_broken_rows : dict, optional
        For each `table.column`, the largest share of broken rows that the site accepts.
    date_format, decimal_mark, thousands_mark : str, optional
        How to read dates or numbers that are ambiguous as text.
    encoding : str, optional
        The encoding of CSV files that are not UTF-8, and of SAS, Stata and SPSS files in place of their own.
    sheet : str, optional
        The sheet of a workbook that holds the plain table.
    ignore_labels : list of str, optional
        The columns of a plain table that are read by their codes, and not by their value labels.
    sas_catalog : str, optional
        The `.sas7bcat` file that holds the value labels of a plain table.
    table : dict, optional
        For a plain table, the settings of the study's `table` that are different here.

    Examples
    --------
    >>> site = plp.Site(location="north.duckdb", min_cell_count=20)
    >>> len(plp.extract("study.yaml", site).rows)
    2000
    """

    model_config = ConfigDict(hide_input_in_errors=True)

    location: str = Field(min_length=1, repr=False)  # A URL may hold a password.
    cdm_schema: Text | None = None
    vocabulary_schema: Text | None = None
    cohort_schema: Text | None = None
    cohort_tables: dict[Text, Text] = Field(default_factory=dict)
    password_env: Text | None = None
    connection: Annotated[dict[str, JsonValue], AfterValidator(_checked_connection)] = Field({}, repr=False)
    min_cell_count: int = Field(DEFAULT_MINIMUM, ge=1)
    merge_periods: bool = True
    accept_broken_rows: dict[Text, Annotated[float, Field(ge=0, le=1)]] = Field(default_factory=dict)
    date_format: Text | None = None
    decimal_mark: Literal[".", ","] | None = None
    thousands_mark: Literal[",", ".", " ", "'"] | None = None
    encoding: Text | None = None
    sheet: Text | None = None
    ignore_labels: Patterns = ()
    sas_catalog: str | None = None
    table: dict[str, JsonValue] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _with_decimal_mark(cls, given: Any) -> Any:
        """A comma or a point between thousands leaves the other as the decimal mark."""
        if not isinstance(given, dict) or (thousands := given.get("thousands_mark")) not in (",", ".", " ", "'"):
            return given
        if (decimal := given.get("decimal_mark") or OTHER_MARK.get(thousands)) in (None, thousands):
            raise ValueError(f'the thousands_mark "{thousands}" needs a different decimal_mark. Give "." or ","')
        return given | {"decimal_mark": decimal}

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        if name is None:
            return None
        try:
            "a".encode(name)
        except (LookupError, UnicodeError):
            raise ValueError(f"'{name}' is not a known encoding. Give one such as cp1252, latin1 or utf-16") from None
        return codecs.lookup(name).name

    @property
    def catalog_path(self) -> Path | None:
        """A relative path starts from the folder of the table."""
        return self.path.parent / Path(self.sas_catalog).expanduser() if self.sas_catalog else None

    @property
    def is_server(self) -> bool:
        return re.match(r"[\w+]{2,}:/", self.location) is not None

    @property
    def path(self) -> Path:
        return Path(self.location)

    def file_identity(self) -> list[tuple[str, str]] | None:
        """Return a value that changes whenever the data do, or None for a server, whose changes cannot be seen."""
        if self.is_server:
            return None
        path = self.path.resolve()
        # DuckDB keeps its latest changes in a log beside the file.
        files = [path, Path(f"{path}.wal"), *filter(None, [self.catalog_path])]
        if path.is_dir():
            schemas = {schema or "" for schema in (self.cdm_schema, self.vocabulary_schema, self.cohort_schema)}
            folders = [path / schema for schema in sorted(schemas) if (path / schema).is_dir()]
            files = [Path(str(file)) for folder in folders for file in data_files(folder)]
        return [(str(file), _fingerprint(file)) for file in files if file.is_file()]


def _fingerprint(file: Path) -> str:
    """Return a value that changes with the file's content, without reading all of a large file.

    A program can restore a file's size and modification time, but not the time of its last status change. The two ends
    are hashed as well, since DuckDB, Parquet, zip and gzip keep checksums or statistics there.
    """
    status = file.stat()
    try:
        with file.open("rb") as content:
            if os.name == "nt":  # Windows reports no time of status change.
                return hashlib.file_digest(content, "sha256").hexdigest()
            ends = content.read(_HASHED_END_BYTES)
            content.seek(max(content.tell(), status.st_size - _HASHED_END_BYTES))
            ends += content.read()
    except PermissionError:  # The study may not need this file. If it does, reading it will say so.
        ends = b""
    marks = (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
    return f"{marks} {hashlib.sha256(ends).hexdigest()}"


class MemorySite(Site):
    """Data that were given through the API. Its location is only a name for messages."""

    def file_identity(self) -> None:
        return None


class FrameSite(MemorySite):
    frame: Any = Field(exclude=True, repr=False)


Location: TypeAlias = Union[str, os.PathLike[str], Site, "pd.DataFrame"]


def locate(location: Location) -> Site:
    """Return the site that a path, a URL, a site file or a DataFrame describes."""
    if isinstance(location, MemorySite):
        return location
    if not isinstance(location, str | os.PathLike | Site):
        if not hasattr(location, "iloc"):
            raise InputError(
                f"A {type(location).__name__} is not a location. Give a path, a URL or a pandas DataFrame."
            )
        return FrameSite(location="The DataFrame", frame=location)
    site = location if isinstance(location, Site) else Site(location=os.fspath(location) or ".")
    if not site.is_server and site.path.suffix.lower() in (".yaml", ".yml"):
        document = Document.read(site.path)
        site = document.parse(Site, document.content)
        if not site.is_server:
            site = site.model_copy(update={"location": str(document.folder / site.path.expanduser())})
        site = site.model_copy(update={"connection": _with_paths_from(document.folder, site.connection)})
    if site.is_server:
        return site
    if site.connection:
        raise InputError(
            "The site has 'connection' settings, but its location is no server. Remove them, or give a URL."
        )
    if re.search(r"@|\b(password|pwd)\s*=", site.location, re.IGNORECASE) and not site.path.exists():
        # It looks like a mistyped connection string, so it is not repeated.
        raise InputError("A location is neither a file nor a URL. Write a server as postgresql://user@host/database.")
    if not site.path.exists():
        raise InputError(f"There is no file or folder {site.path}. Give a DuckDB file, a folder of tables or a URL.")
    # A missing extra is named now, before any other database is read.
    tables = site.path / (site.cdm_schema or "")
    for file in tables.glob("[Pp][Ee][Rr][Ss][Oo][Nn].*") if tables.is_dir() else [site.path]:
        if file == site.path or file.suffix.lower() in SAS_FILES:
            require_reader(file)
    return site


def _with_paths_from(folder: Path, settings: dict[str, JsonValue]) -> dict[str, JsonValue]:
    """Return connection settings whose relative paths start from the site file's folder."""
    placed = dict(settings)
    for key, value in settings.items():
        if isinstance(value, dict):
            placed[key] = _with_paths_from(folder, value)
        elif re.fullmatch(_PATH_SETTING, key) and isinstance(value, str) and (key, value) != ("sslrootcert", "system"):
            placed[key] = str(folder / Path(value).expanduser())
    return placed
