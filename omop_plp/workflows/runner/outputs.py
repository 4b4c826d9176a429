"""Makes a results folder's files from stored work. Only the current keys are read, so nothing old is mixed in."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import chain

import yaml
from pydantic import JsonValue

from omop_plp._utils.grouping import grouped
from omop_plp._utils.hashing import digest, text_checksum
from omop_plp._utils.records import Records, Row
from omop_plp._utils.spreadsheets import rows_to_csv
from omop_plp.models.assessment.results import ValidationResult
from omop_plp.results.about import About
from omop_plp.results.tables import TABLES
from omop_plp.study.model_key import ModelKey, varying_parts
from omop_plp.study.skipping import Skip
from omop_plp.study.stored_formats import FORMAT_VERSION
from omop_plp.study.study import Study
from omop_plp.workflows.runner.folder import Output
from omop_plp.workflows.runner.plan import SiteProblem
from omop_plp.workflows.runner.provenance import versions
from omop_plp.workflows.runner.store import Store

# A table's name, the cells that some of its rows share, and those rows.
Rows = Iterator[tuple[str, Row, Records]]


@dataclass
class Outputs:
    study: Study
    problems: Sequence[SiteProblem]
    failures: Mapping[str, Skip]  # by key
    store: Store

    def files(self) -> dict[str, Output]:
        makers: dict[str, Callable[[], bytes]] = {f"{name}.csv": partial(self._csv, name) for name in TABLES}
        makers["resolved_study.yaml"] = self._study
        contents = {name: cache(make) for name, make in makers.items()}
        # run.json is written last, so that its checksums show any mix of old and new files.
        run = Output(self.key, partial(self._run, contents))
        return self.models() | {name: Output(self.key, make) for name, make in contents.items()} | {"run.json": run}

    @cached_property
    def key(self) -> str:
        return digest(
            self.study.resolved(),
            [one.cache_key for one in self.problems],
            self.failures,
            self.about(),
            self.study.origin,
        )

    def about(self) -> dict[str, JsonValue]:
        """Return the entries of run.json that depend on the command."""
        return {"min_cell_count": max(one.source.site.min_cell_count for one in self.problems)}

    def models(self) -> dict[str, Output]:
        raise NotImplementedError

    def model_rows(self) -> Rows:
        raise NotImplementedError

    def sizes(self, problem: SiteProblem) -> Row:
        """Return the problem's row of the table `populations`."""
        return problem.summary.sizes

    def external_rows(self, model: ModelKey, problem: SiteProblem, cache_key: str, split: str = "external") -> Rows:
        there = model._asdict() | {"evaluated_on": problem.source.name, "split": split}
        if reason := self.not_done(problem.reason_not_to_validate if split == "external" else None, cache_key):
            yield "skipped", there, [reason]
            return
        result = self.store.result(cache_key, ValidationResult)
        yield from ((name, there, rows) for name, rows in result.tables.items())
        yield "notes", {"database": problem.source.name}, [{"note": note} for note in result.notes]
        if result.skip:
            yield "skipped", there, [_skipped(result.skip)]

    def not_done(self, skip: Skip | None, cache_key: str) -> Row | None:
        """Return the cells of the table `skipped` that say why a task has no result, if it has none."""
        if skip:
            return _skipped(skip)
        return {"status": "failed", **self.failures[cache_key]._asdict()} if cache_key in self.failures else None

    @cached_property
    def varying(self) -> list[str]:
        """The parts of a problem that the names of model files need."""
        return varying_parts([problem.key for problem in self.study.problems])

    def _rows_never_tried(self) -> Rows:
        """Yield the problems whose target has no entries in a database, and the designs that cannot be honoured."""
        for database, found in grouped(self.problems, lambda one: one.source.name).items():
            present, here = {one.problem for one in found}, {"evaluated_on": database}
            for key in (one.key for one in self.study.problems if one.key not in present):
                names = ModelKey(database, learner="all", sampler="all", **key._asdict())._asdict()
                yield "skipped", names | here, [_skipped(Skip.because("no_entries"))]
            for design in self.study.origin.skipped if self.study.origin else ():
                developer = "elsewhere" if design.is_validation else database
                names = ModelKey(developer, learner=design.learner, sampler="all", **design.problem._asdict())._asdict()
                yield "skipped", names | here, [_skipped(Skip("not_honoured", design.reason))]

    def _csv(self, name: str) -> bytes:
        return rows_to_csv(TABLES[name], (shared | row for shared, rows in self._tables[name] for row in rows))

    def _study(self) -> bytes:
        return yaml.safe_dump(self.study.resolved(), sort_keys=False, default_flow_style=None, encoding="utf-8")

    def _run(self, contents: Mapping[str, Callable[[], bytes]]) -> bytes:
        run = {
            "version": FORMAT_VERSION,
            "study": self.study.name,
            "seed": self.study.seed,
            "databases": list(dict.fromkeys(one.source.name for one in self.problems)),
            "failures": sum(row["status"] == "failed" for _, rows in self._tables["skipped"] for row in rows),
            **self.about(),
            "versions": versions(),
            "checksums": {name: text_checksum(content()) for name, content in contents.items()},
        }
        run = About.model_validate(run).model_dump(exclude_none=True)
        return json.dumps(run | {"checksum": digest(run)}, indent=2).encode()

    @cached_property
    def _tables(self) -> dict[str, list[tuple[Row, Records]]]:
        tables: dict[str, list[tuple[Row, Records]]] = {name: [] for name in TABLES}
        for one in self.problems:
            names = {"database": one.source.name, **one.problem._asdict()}
            for name, rows in {"populations": [self.sizes(one)], **one.summary.tables}.items():
                tables[name].append((names, rows))
        broken = {one.source.name: one.summary.broken_rows for one in self.problems}
        tables["broken_rows"] = [({"database": database}, rows) for database, rows in broken.items()]
        for name, shared, rows in chain(self.model_rows(), self._rows_never_tried()):
            tables[name].append((shared, rows))
        notes = [(one.source.name, note) for one in self.problems for note in one.summary.notes]
        notes += [(str(shared["database"]), str(row["note"])) for shared, rows in tables["notes"] for row in rows]
        tables["notes"] = [({"database": database}, [{"note": note}]) for database, note in dict.fromkeys(notes)]
        return tables


def _skipped(skip: Skip) -> Row:
    return {"status": "skipped", **skip._asdict()}
