"""From stored work to a results folder's files. Only the current study's keys are read, so nothing old mixes in."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import yaml

from omop_plp import results
from omop_plp.evaluation.metrics import Table
from omop_plp.hashing import digest
from omop_plp.modelling.model_file import model_from_bytes, model_to_bytes
from omop_plp.runner.folder import Output
from omop_plp.runner.plan import Survey, Task
from omop_plp.runner.provenance import versions
from omop_plp.runner.store import Store
from omop_plp.runner.workbench import study_of_model
from omop_plp.study.settings import Study


@dataclass
class Outputs:
    study: Study
    surveys: list[Survey]
    tasks: list[Task]
    failures: Mapping[str, str]  # reasons, by key
    store: Store

    @cached_property
    def key(self) -> str:
        return digest(self.study.resolved(), [survey.key for survey in self.surveys], self.failures)

    def files(self) -> dict[str, Output]:
        files = {
            task.file: Output(digest(task.key, task.names), partial(self._model, task))
            for task in self.tasks
            if not self._not_developed(task)
        }
        files |= {f"{name}.csv": Output(self.key, partial(self._csv, name)) for name in results.TABLES}
        return files | {"resolved_study.yaml": Output(self.key, self._study), "run.json": Output(self.key, self._run)}

    def _model(self, task: Task) -> bytes:
        stored = self.store.model(task.key)
        if task.sampler == task.effective_sampler:
            return stored
        model = model_from_bytes(stored)
        study = study_of_model(self.study, task.survey.outcome, task.learner, task.sampler)
        return model_to_bytes(replace(model, study=study, development=_development(task, model.development)))

    def _csv(self, name: str) -> bytes:
        return results.table_to_csv(name, self._tables[name])

    def _study(self) -> bytes:
        return yaml.safe_dump(self.study.resolved(), sort_keys=False, default_flow_style=None, encoding="utf-8")

    def _run(self) -> bytes:
        run = {
            "format": results.FORMAT,
            "version": results.VERSION,
            "study": self.study.name,
            "seed": self.study.seed,
            "databases": list(dict.fromkeys(survey.source.name for survey in self.surveys)),
            "failures": sum(row["status"] == "failed" for row in self._tables["skipped"]),
            "versions": versions(),
        }
        return json.dumps(run, indent=2).encode()

    @cached_property
    def _tables(self) -> dict[str, Table]:
        tables: dict[str, Table] = {name: [] for name in results.TABLES}
        for survey in self.surveys:
            names = {"database": survey.source.name, "outcome": survey.outcome}
            tables["populations"].append(names | survey.counts)
            tables["attrition"] += [names | row for row in survey.record["attrition"]]
        notes = dict.fromkeys((one.source.name, note) for one in self.surveys for note in one.record["notes"])
        tables["notes"] = [{"database": database, "note": note} for database, note in notes]
        for task in self.tasks:
            for name, labels, rows in self._rows_of(task):
                tables[name] += [task.names | labels | row for row in rows]
        return tables

    def _rows_of(self, task: Task) -> Iterator[tuple[str, dict[str, str], Table]]:
        here = {"evaluated_on": task.survey.source.name}
        if reason := self._not_developed(task):
            yield "skipped", here, [reason]
            return
        record = self._record(task.key)
        yield "models", {}, [_describe(task, record)]
        yield "importance", {}, record["importance"]
        yield "tuning", {}, record["tuning"]
        for split in ("cv", "test"):
            yield from ((name, here | {"split": split}, rows) for name, rows in record[split].items())
        for other in task.elsewhere:
            there, key = {"evaluated_on": other.source.name, "split": "external"}, task.validation_key(other)
            if reason := self._not_done(task.reason_not_to_validate(other), key):
                yield "skipped", there, [reason]
            else:
                yield from ((name, there, rows) for name, rows in self._record(key)["external"].items())

    def _not_developed(self, task: Task) -> dict[str, str] | None:
        return self._not_done(task.survey.record["reason_to_skip"], task.key)

    def _not_done(self, reason_to_skip: str | None, key: str) -> dict[str, str] | None:
        if reason_to_skip:
            return {"status": "skipped", "reason": reason_to_skip}
        return {"status": "failed", "reason": self.failures[key]} if key in self.failures else None

    def _record(self, key: str) -> dict[str, Any]:
        record = self.store.record(key)
        if record is None:
            raise OSError(f"A file in {self.store.folder} was changed during the run")
        return record


def _development(task: Task, fitted: dict[str, Any]) -> dict[str, Any]:
    return fitted | task.names | ({} if task.sampler == task.effective_sampler else {"sampling": "not needed"})


def _describe(task: Task, record: dict[str, Any]) -> dict[str, Any]:
    return _development(task, record["development"]) | {
        "file": task.file,
        "settings": json.dumps(record["development"]["settings"]),
        "covariates": record["covariates"],
        "correction_intercept": record["correction"]["intercept"],
        "correction_slope": record["correction"]["slope"],
        "seconds": record["seconds"],
    }
