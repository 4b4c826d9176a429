"""The models and the rows of the tables that a run of a study writes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from pydantic import JsonValue

from omop_plp._utils.hashing import digest
from omop_plp._utils.records import Row
from omop_plp.models.assessment.results import ComparisonResult, DevelopmentResult
from omop_plp.models.model_file import model_from_bytes, model_to_bytes
from omop_plp.study.model_key import METHOD, ModelKey
from omop_plp.study.study import UNNAMED, Design
from omop_plp.workflows.runner.across_tasks import AcrossTask
from omop_plp.workflows.runner.existing import ExistingTask
from omop_plp.workflows.runner.folder import Output
from omop_plp.workflows.runner.outputs import Outputs, Rows
from omop_plp.workflows.runner.plan import (
    SiteProblem,
    Task,
)
from omop_plp.workflows.runner.store import Store


def row_of(task: Task, store: Store) -> Row:
    """Return a finished task's row of the table `models`."""
    return store.result(task.cache_key, DevelopmentResult).row | task.key._asdict() | _unneeded_sampling(task)


def model_file_of(task: Task, store: Store) -> bytes:
    """Return a finished task's model under its own key, even if it shares another's fit."""
    stored = store.model(task.cache_key)
    if task.recipe == task.effective:
        return stored
    model = model_from_bytes(stored)
    design = Design.of(model.design, model.design.problem, task.recipe)
    development = model.development.model_copy(update=_unneeded_sampling(task))
    return model_to_bytes(replace(model, key=task.key, design=design, development=development))


def _unneeded_sampling(task: Task) -> dict[str, str]:
    return {} if task.recipe.sampler == task.effective.sampler else {"sampling": "not needed"}


@dataclass
class RunOutputs(Outputs):
    tasks: list[Task]
    comparisons: dict[str, list[Task | ExistingTask]]
    existing: list[ExistingTask]
    across: Sequence[AcrossTask] = ()

    def about(self) -> dict[str, JsonValue]:
        keys = [one.cache_key for one in self.existing] + [one.cache_key for one in self.across]
        work = digest(keys) if keys else None
        return super().about() | {"command": "run", "is_whole_study": True, "work": work}

    def sizes(self, problem: SiteProblem) -> Row:
        return problem.summary.sizes | problem.summary.split_sizes

    def models(self) -> dict[str, Output]:
        across = {
            file: self._named(task.cache_key, partial(self.store.model, task.cache_key))
            for task in self.across
            if task.is_built(self.failures, self.store) and (file := self._file(task))
        }
        return (
            across
            | {
                file: self._named(digest(task.cache_key, task.key), partial(model_file_of, task, self.store))
                for task in self.tasks
                if not self.not_done(task.here.summary.skip, task.cache_key) and (file := self._file(task))
            }
            | {self._path(one.key): Output(one.model.checksum, one.model.read) for one in self.existing}
        )

    def model_rows(self) -> Rows:
        for one in self.problems:
            yield "attrition", {"database": one.source.name, **one.problem._asdict()}, one.summary.split_attrition
        for task in self.tasks:
            names = task.key._asdict()
            here = names | {"evaluated_on": task.key.developed_on}
            if reason := self.not_done(task.here.summary.skip, task.cache_key):
                yield "skipped", here, [reason]
                continue
            result = self.store.result(task.cache_key, DevelopmentResult)
            own = {"file": self._file(task), "seconds": result.seconds}
            yield "models", {}, [result.row | names | _unneeded_sampling(task) | own]
            yield from ((name, names, rows) for name, rows in result.tables.items())
            for split, tables in result.evaluated.items():
                yield from ((name, here | {"split": split}, rows) for name, rows in tables.items())
            for other in task.elsewhere:
                yield from self.external_rows(task.key, other, task.validation_key(other))
        for across in self.across:
            yield from self._rows_across_sites(across)
        for known in self.existing:
            yield "models", {}, [known.model.row | {"file": self._path(known.key)}]
            yield from ((name, known.key._asdict(), rows) for name, rows in known.model.tables.items())
            yield from self.external_rows(known.key, known.here, known.cache_key, "test")
            for other in known.elsewhere:
                yield from self.external_rows(known.key, other, known.validation_key(other))
        for cache_key, (first, *_) in self.comparisons.items():
            names = first.key._asdict() | dict.fromkeys(("database", "evaluated_on"), first.key.developed_on)
            if failure := self.not_done(None, cache_key):
                yield "skipped", names | dict.fromkeys(("sampler", *METHOD), "all"), [failure]
            else:
                yield from (
                    (name, names, rows) for name, rows in self.store.result(cache_key, ComparisonResult).tables.items()
                )

    def _rows_across_sites(self, task: AcrossTask) -> Rows:
        names = task.key._asdict()
        reason = self.not_done(task.skip, task.cache_key)
        if reason := reason or self.not_done(task.result(self.store).skip, task.cache_key):
            yield "skipped", names | {"evaluated_on": task.key.developed_on}, [reason]
            return
        result = task.result(self.store)
        yield "models", {}, [result.row | {"file": self._file(task), "seconds": result.seconds}]
        yield from ((name, names, rows) for name, rows in result.tables.items())
        for split, sites in {"test": task.tested, "external": task.elsewhere}.items():
            for site in sites:
                yield from self.external_rows(task.key, site, task.validation_key(site), split)

    def _named(self, key: str, read: Callable[[], bytes]) -> Output:
        """Return a model's file with the study's name. The stored fit has none, so a new name needs no new fit."""

        def content() -> bytes:
            model = model_from_bytes(read())
            design = model.design.model_copy(update={"study_name": self.study.name})
            return model_to_bytes(replace(model, design=design))

        return Output(key, read) if self.study.name == UNNAMED else Output(digest(key, self.study.name), content)

    def _file(self, task: Task | AcrossTask) -> str | None:
        """Return the path of a model within the folder, unless it is a user's estimator, which is not saved."""
        return self._path(task.key) if self.store.has_model(task.cache_key) else None

    def _path(self, key: ModelKey) -> str:
        return f"models/{key.file_name(self.varying)}"
