"""From stored work to a results folder's files. Only the current keys are read, so nothing old mixes in."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import yaml

from omop_plp._utils.hashing import digest
from omop_plp._utils.records import Records
from omop_plp._utils.spreadsheets import rows_to_csv
from omop_plp.results import folder as results
from omop_plp.results.tables import TABLES
from omop_plp.study.settings import Study
from omop_plp.study.skipping import Skip
from omop_plp.study.stored_formats import FORMAT_VERSION
from omop_plp.workflows.runner.folder import Output
from omop_plp.workflows.runner.plan import PopulationSummary
from omop_plp.workflows.runner.provenance import versions
from omop_plp.workflows.runner.store import Store

# A table's name, the cells that some of its rows share, and those rows.
Rows = Iterator[tuple[str, dict[str, Any], Records]]


@dataclass
class Outputs:
    study: Study
    surveys: Sequence[PopulationSummary]
    failures: Mapping[str, Skip]  # by key
    store: Store

    def files(self) -> dict[str, Output]:
        makers: dict[str, Callable[[], bytes]] = {f"{name}.csv": partial(self._csv, name) for name in TABLES}
        makers["resolved_study.yaml"] = self._study
        contents = {name: cache(make) for name, make in makers.items()}
        # Last, so that its checksums show any mix of old and new files.
        run = Output(self.key, partial(self._run, contents))
        return self.models() | {name: Output(self.key, make) for name, make in contents.items()} | {"run.json": run}

    @cached_property
    def key(self) -> str:
        return digest(self.study.resolved(), [survey.key for survey in self.surveys], self.failures, self.about())

    def about(self) -> dict[str, Any]:
        """What run.json says of this kind of work."""
        return {"min_cell_count": max(survey.source.site.min_cell_count for survey in self.surveys)}

    def models(self) -> dict[str, Output]:
        raise NotImplementedError

    def model_rows(self) -> Rows:
        raise NotImplementedError

    def counts(self, survey: PopulationSummary) -> dict[str, Any]:
        return survey.counts

    def external_rows(
        self, names: dict[str, str], survey: PopulationSummary, key: str, reason_to_skip: Skip | None
    ) -> Rows:
        there = names | {"evaluated_on": survey.source.name, "split": "external"}
        if reason := self.not_done(reason_to_skip, key):
            yield "skipped", there, [reason]
            return
        record = self.record(key)
        yield from ((name, there, rows) for name, rows in record["external"].items())
        yield "notes", {"database": survey.source.name}, [{"note": note} for note in record.get("notes", ())]
        if "skipped" in record:
            yield "skipped", there, [{"status": "skipped", **Skip(*record["skipped"])._asdict()}]

    def not_done(self, reason_to_skip: Skip | None, key: str) -> dict[str, str] | None:
        if reason_to_skip:
            return {"status": "skipped", **reason_to_skip._asdict()}
        return {"status": "failed", **self.failures[key]._asdict()} if key in self.failures else None

    def record(self, key: str) -> dict[str, Any]:
        record = self.store.record(key)
        if record is None:
            raise OSError(f"A file in {self.store.folder} was changed during the run")
        return record

    def _csv(self, name: str) -> bytes:
        return rows_to_csv(TABLES[name], (shared | row for shared, rows in self._tables[name] for row in rows))

    def _study(self) -> bytes:
        return yaml.safe_dump(self.study.resolved(), sort_keys=False, default_flow_style=None, encoding="utf-8")

    def _run(self, contents: Mapping[str, Callable[[], bytes]]) -> bytes:
        run = {
            "format": results.FORMAT,
            "version": FORMAT_VERSION,
            "study": self.study.name,
            "seed": self.study.seed,
            "databases": list(dict.fromkeys(survey.source.name for survey in self.surveys)),
            "failures": sum(row["status"] == "failed" for _, rows in self._tables["skipped"] for row in rows),
            **self.about(),
            "versions": versions(),
            "checksums": {name: results.checksum(content()) for name, content in contents.items()},
        }
        return json.dumps(run | {"checksum": digest(run)}, indent=2).encode()

    @cached_property
    def _tables(self) -> dict[str, list[tuple[dict[str, Any], Records]]]:
        tables: dict[str, list[tuple[dict[str, Any], Records]]] = {name: [] for name in TABLES}
        for survey in self.surveys:
            names = {"database": survey.source.name, "outcome": survey.outcome}
            for name, rows in {"populations": [self.counts(survey)], **survey.record["tables"]}.items():
                tables[name].append((names, rows))
        broken = {survey.source.name: survey.record["broken_rows"] for survey in self.surveys}
        tables["broken_rows"] = [({"database": database}, rows) for database, rows in broken.items()]
        for name, shared, rows in self.model_rows():
            tables[name].append((shared, rows))
        notes = [(one.source.name, note) for one in self.surveys for note in one.record["notes"]]
        notes += [(shared["database"], row["note"]) for shared, rows in tables["notes"] for row in rows]
        tables["notes"] = [({"database": database}, [{"note": note}]) for database, note in dict.fromkeys(notes)]
        return tables
