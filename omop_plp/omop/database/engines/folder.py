"""Folders and zips of Parquet, CSV and SAS files, read through DuckDB. A schema is a subfolder."""

import glob
import re
import shutil
import uuid
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from omop_plp._utils.delimited import ENCODING_ADVICE, ambiguous_mark_advice
from omop_plp._utils.errors import InputError
from omop_plp._utils.file_kinds import STATISTICAL_FILES, WORKBOOKS, require_reader
from omop_plp.omop.database.base import MissingTable, QueryFailed, Table, quoted
from omop_plp.omop.database.conversion import ADVICE, converted, has_value, may_have_thousands
from omop_plp.omop.database.delimited import LONGEST_ROW, Layout, layout_of
from omop_plp.omop.database.engines.duck import Duck, literal
from omop_plp.omop.database.extracts import Entry, is_parquet, stem_of, table_files, zip_root
from omop_plp.omop.database.site import Site
from omop_plp.omop.database.specification import FLAG_COLUMNS, VOCABULARY_TABLES, column_type, is_cdm_column
from omop_plp.omop.database.typed_files import SheetRows, StatisticalRows, TypedFile

# Parquet types that need no more than a cast to become each of the CDM's.
_CASTABLE_TYPES = {
    "BIGINT": r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|DECIMAL\(\d+,0\)",
    "DOUBLE": r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|DECIMAL.*|DOUBLE|FLOAT",
    "DATE": r"DATE|TIMESTAMP.*",
    "TIMESTAMP": r"DATE|TIMESTAMP.*",
    "VARCHAR": r".*",
}


@dataclass
class Part:
    """One file of a table."""

    scan: str
    label: str
    columns: dict[str, tuple[str, str]]  # For each column's name, its SQL and its type.
    layout: Layout | None = None
    typed: TypedFile | None = None  # If so, `scan` is a table into which the columns in use are loaded.

    def place_of(self, record: int) -> str:
        if self.layout:
            return f"line {self.layout.line_of(record)}"
        return f"row {self.typed.row_of(record) if self.typed else record + 1}"


@dataclass
class Extract:
    """One table of the folder. `loaded` holds the columns that its view has so far."""

    relation: str
    parts: list[Part]
    table: Table
    loaded: set[str] | None = None


class Folder(Duck):
    """A folder or zip of tables. Text is converted when a query first needs it, and only in the columns in use."""

    may_hold_blank_flags = False  # Blank flags become null as the files are read.

    def __init__(self, site: Site, threads: int) -> None:
        super().__init__(site, threads)
        self._extracts: dict[str, Extract] = {}
        self._archive: zipfile.ZipFile | None = None
        self._root: Entry = site.path
        if site.path.suffix.lower() == ".zip" and site.path.is_file():
            try:
                self._archive = zipfile.ZipFile(site.path)
            except zipfile.BadZipFile:
                self.close()
                raise InputError(f"{site.path} is damaged, or is not a zip file. Get a fresh copy of it.") from None
            self._root = zip_root(self._archive)

    def close(self) -> None:
        if self._archive:
            self._archive.close()
        super().close()

    def open_files(self, name: str, files: list[Entry], sheet: str | None = None) -> Table:
        parts = [self._part(file, name, sheet) for file in files]
        columns = list(dict.fromkeys(column for part in parts for column in part.columns))
        schema = f"extract_{len(self._extracts)}"
        self.execute(f"CREATE SCHEMA {schema}")
        relation = f"{schema}.{quoted(name)}"
        table = Table(self._placeholder(relation), columns)
        self._extracts[table.sql] = Extract(relation, parts, table)
        return table

    def is_empty(self, table: str) -> bool:
        if table not in self._extracts:
            return super().is_empty(table)
        return not any(
            part.typed.has_rows() if part.typed else self._scan(part, f"SELECT 1 FROM {part.scan} LIMIT 1")
            for part in self._extracts[table].parts
        )

    def _open(self, schema_key: str, name: str) -> Table:
        schema = getattr(self.site, schema_key)
        folder = self._root / schema if schema else self._root
        if not (files := table_files(folder, name)):
            raise MissingTable(
                f"The study needs the table '{name}', but {folder} has no {name}.parquet or .csv. Add it."
            )
        if len(files) > 1 and any(stem_of(file) == name.lower() for file in files):
            self.note(f"The table '{name}' was read from {len(files)} files. If one is a copy, remove it.")
        return self.open_files(name, files)

    def _prepare(self, sql: str) -> str:
        for placeholder in set(re.findall(r"\bomop_plp_place_\d+", sql)) & self._extracts.keys():
            if (extract := self._extracts[placeholder]).loaded != extract.table.used:
                known = extract.table.columns
                columns = [column for column in known if column in extract.table.used] or known[:1]
                selects = [self._select(extract, part, columns) for part in extract.parts]
                self.execute(f"CREATE OR REPLACE VIEW {extract.relation} AS {' UNION ALL '.join(selects)}")
                extract.loaded = set(extract.table.used)
        return super()._prepare(sql)

    def _part(self, file: Entry, table: str, sheet: str | None) -> Part:
        require_reader(Path(file.name))
        path, label = self._on_disk(file), str(file)
        if is_parquet(file):
            part = Part(f"read_parquet({_listed(path)}, hive_partitioning = false)", label, {})
            described = self._scan(part, f"DESCRIBE FROM {part.scan}")
            part.columns = {name.lower(): (quoted(name), kind) for name, kind, *_ in described}
            return part
        if (ending := path.suffix.lower()) in (*WORKBOOKS, *STATISTICAL_FILES):
            typed = SheetRows(path, sheet) if ending in WORKBOOKS else StatisticalRows(path, label, self.site.encoding)
            columns = {name: (quoted(name), kind) for name, kind in typed.types.items()}
            return Part(f"loaded_{uuid.uuid4().hex}", label, columns, typed=typed)
        layout = layout_of(path, label, self.site.encoding, table in VOCABULARY_TABLES)
        if layout.encoding not in (None, "utf-8"):
            layout = layout.tidied(self._scratch_file(".csv"))
        columns = {name: (f"c{number}", "VARCHAR") for number, name in enumerate(layout.names) if name}
        return Part(_csv_scan(layout), label, columns, layout)

    def _on_disk(self, file: Entry) -> Path:
        if isinstance(file, Path):
            return file
        path = self._scratch_file(Path(file.name).suffix)
        try:
            with file.open("rb") as packed, path.open("xb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise InputError(f"Cannot unpack {file} ({error}). Unzip it, and give the folder.") from None
        return path

    def _scratch_file(self, suffix: str) -> Path:
        return Path(self._scratch.name) / f"{uuid.uuid4().hex}{suffix}"

    def _select(self, extract: Extract, part: Part, columns: list[str]) -> str:
        if missing := [column for column in columns if column not in part.columns]:
            raise InputError(f"{part.label} has no column '{missing[0]}', which the table's other files have. Add it.")
        if part.typed:
            self._load(part.scan, part.typed, columns)
        values, texts = dict[str, str](), dict[str, str]()
        for column in columns:
            sql, found = part.columns[column]
            kind = column_type(column) if is_cdm_column(column) else found
            if part.layout or column in FLAG_COLUMNS or not re.fullmatch(_CASTABLE_TYPES.get(kind, ".*"), found):
                text = f"CAST({sql} AS VARCHAR)"
                values[column] = converted(column, text, self.site, exact_digits=7 if found == "FLOAT" else 15)
                texts |= {column: text} if kind != "VARCHAR" else {}
            else:
                values[column] = f"CAST({sql} AS {kind})"
        if not (texts or part.layout or part.typed):
            return f"SELECT {_aliased(values)} FROM {part.scan}"
        return self._copy(extract, part, values, texts)

    def _load(self, table: str, file: TypedFile, columns: list[str]) -> None:
        declared = ", ".join(f"{quoted(column)} {file.types[column]}" for column in columns)
        self.execute(f"CREATE OR REPLACE TABLE {table} ({declared})")
        for piece, selected in file.pieces(columns):
            self._connection.register("omop_plp_piece", piece)
            self.execute(f"INSERT INTO {table} SELECT {selected} FROM omop_plp_piece")
            self._connection.unregister("omop_plp_piece")

    def _copy(self, extract: Extract, part: Part, values: dict[str, str], texts: dict[str, str]) -> str:
        """Convert a file into a table and return a query for its rows, or refuse its first bad value."""
        copy = f"{extract.relation.split('.')[0]}.copy_{extract.parts.index(part)}"
        raw = "".join(f", {text} AS raw_{number}" for number, text in enumerate(texts.values()))
        faults = " ".join(
            f"WHEN \"{column}\" IS NULL AND {has_value(f'raw_{number}')} THEN '{column}:' || raw_{number}"
            for number, column in enumerate(texts)
        )
        dropped = f"EXCLUDE ({', '.join(f'raw_{number}' for number in range(len(texts)))})" if texts else ""
        fault = f"CASE {faults} END" if texts else "NULL"
        # Where commas separate the values, a point is the decimal mark.
        in_doubt = self.site.decimal_mark is None and part.layout and part.layout.separator != ","
        numbers = {
            column: f"raw_{number}"
            for number, column in enumerate(texts)
            if in_doubt and column_type(column) in ("BIGINT", "DOUBLE")
        }
        points = "".join(
            f", CASE WHEN contains({text}, '.') THEN {text} END AS omop_plp_point_{column}"
            for column, text in numbers.items()
        )
        self._scan(
            part,
            f"CREATE OR REPLACE TABLE {copy} AS SELECT * {dropped}, {fault} AS omop_plp_fault{points} "
            f"FROM (SELECT {_aliased(values)}{raw} FROM {part.scan})",
        )
        if part.typed:
            self.execute(f"DROP TABLE {part.scan}")
        for column in numbers:
            self._refuse_ambiguous(part, copy, column)
        first = f"SELECT rowid, omop_plp_fault FROM {copy} WHERE omop_plp_fault IS NOT NULL ORDER BY rowid LIMIT 1"
        for record, described in self.execute(first):
            column, _, value = described.partition(":")
            advice = ADVICE[column_type(column)]
            raise InputError(f"{part.label}, {part.place_of(record)}: {column} {value[:40]!r} {advice}.")
        # Spreadsheets leave rows of nothing but separators.
        filled = " OR ".join(f"{quoted(column)} IS NOT NULL" for column in values)
        return f"SELECT {', '.join(map(quoted, values))} FROM {copy} WHERE {filled}"

    def _refuse_ambiguous(self, part: Part, copy: str, column: str) -> None:
        """Refuse a column in which every point could be a thousands mark. One value such as 0.5 rules that out."""
        text = f"omop_plp_point_{column}"
        ((record, value, is_ambiguous),) = self.execute(
            f"SELECT min(rowid), arg_min({text}, rowid), bool_and({may_have_thousands(text)}) "
            f"FROM {copy} WHERE {text} IS NOT NULL"
        )
        if is_ambiguous and part.layout:
            advice = ambiguous_mark_advice(value.strip(), ".")
            raise InputError(f"{part.label}, line {part.layout.line_of(record)}: {column} {value!r} {advice}")

    def _scan(self, part: Part, sql: str) -> list[tuple]:
        try:
            return self.execute(sql)
        except QueryFailed as error:
            if part.layout is None or part.layout.is_tidy:
                raise InputError(f"{part.label}{_reason(part, error)}") from None
        # DuckDB stops at mixed line ends, lines of spaces and very long rows. Only then is a file rewritten.
        part.layout = part.layout.tidied(self._scratch_file(".csv"))
        untidy, part.scan = part.scan, _csv_scan(part.layout)
        return self._scan(part, sql.replace(untidy, part.scan))


def _listed(path: Path) -> str:
    return literal(glob.escape(str(path.resolve())))


def _csv_scan(layout: Layout) -> str:
    types = ", ".join(f"c{number}: 'VARCHAR'" for number in range(len(layout.names)))
    mark, is_packed = literal('"' if layout.is_quoted else ""), layout.path.suffix.lower() == ".gz"
    long_rows = f"max_line_size = {LONGEST_ROW}, buffer_size = {2 * LONGEST_ROW}, " if layout.is_tidy else ""
    return (
        f"read_csv({_listed(layout.path)}, columns = {{{types}}}, auto_detect = false, header = false, "
        f"skip = {layout.header_line}, delim = {literal(layout.separator)}, quote = {mark}, escape = {mark}, "
        f"{long_rows}compression = '{'gzip' if is_packed else 'none'}', hive_partitioning = false)"
    )


def _aliased(values: dict[str, str]) -> str:
    return ", ".join(f"{value} AS {quoted(column)}" for column, value in values.items())


def _reason(part: Part, error: QueryFailed) -> str:
    """Return why a file cannot be read. DuckDB's message quotes a whole row, so only its line and kind are used."""
    message = str(error.__cause__)
    if not (part.layout and (line := re.search(r"CSV Error on Line: (\d+)", message))):
        return f" cannot be read ({error}). Check the file, or get a fresh copy of it."
    if "unicode" in message.lower():
        return f", line {line[1]}: the file is not UTF-8 text. {ENCODING_ADVICE}"
    return (
        f", line {line[1]}: the row does not have the header's {len(part.layout.names)} values. "
        "Check its separators and quotes, and that the file is whole."
    )
