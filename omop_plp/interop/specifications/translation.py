"""Turns a specification into a study. A design that cannot be honoured is listed with its reason, and the rest stay."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from omop_plp._utils.errors import InputError, suggest
from omop_plp.interop.r_models.fields import Fields, Unsupported
from omop_plp.interop.r_models.problems import covariates_of, entries_of, in_cohort_table, population_of
from omop_plp.interop.specifications.assembly import Request, name_parts, study_file
from omop_plp.interop.specifications.cohorts import Cohorts
from omop_plp.interop.specifications.layouts import Specification, open_specification
from omop_plp.interop.specifications.learners import r_name
from omop_plp.interop.specifications.methods import recipe_of
from omop_plp.interop.specifications.model_folders import ModelFolders
from omop_plp.interop.study_files import read_study
from omop_plp.study.base import as_list
from omop_plp.study.document import Document, parse_json, read_text
from omop_plp.study.external import Origin, SkippedDesign, none_can_run
from omop_plp.study.mapping import RiskMapping
from omop_plp.study.study import Study

_UPDATES = {"recalibrationInTheLarge": "intercept", "weakRecalibration": "slope"}
_DAMAGE = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)
_SAMPLE = "sampleSize counts persons, who are drawn by a seeded hash. R counts entries, which it orders by their dates."
_HELD_OUT = "A recalibrated model is scored on persons that its recalibration did not see. R scores the same rows."
_STORED = "The file defines no cohorts, so each is read by its id from this site's table 'cohort'."
_VALUES = "In development a missing measured value is imputed, and flagged as missing. R takes it for 0."


class Translated(NamedTuple):
    study: Study
    file: Document  # the same study as a study file, with its cohorts written out in it


def translate(path: Path, models: Path | None, mappings: Mapping[str, RiskMapping]) -> Translated | None:
    """Return the study of a JSON file, or None if the file is no specification."""
    try:
        if (specification := open_specification(path)) is None:
            return None
        folders = ModelFolders(specification.validations, models, path)
        return _Translator(path, specification, Cohorts(specification), folders, mappings).translated()
    except InputError:
        raise
    except Unsupported as reason:
        raise InputError(
            f"{path} cannot be used: {reason}. Ask the study's coordinator for a corrected file."
        ) from None
    except _DAMAGE:
        raise InputError(f"{path} is damaged: a part of the specification is missing. Get a fresh copy.") from None


@dataclass
class _Translator:
    path: Path
    specification: Specification
    cohorts: Cohorts
    folders: ModelFolders
    mappings: Mapping[str, RiskMapping]

    def translated(self) -> Translated:
        given = self.specification
        requests = list(map(self._development, given.designs))
        requests += [self._validation(one, model) for one in given.validations for model in self.folders.listed_in(one)]
        if not requests:
            others = (
                f" Its modules are for other tools: {', '.join(given.other_modules)}." if given.other_modules else ""
            )
            raise InputError(f"{self.path} has no prediction design.{others} Give a prediction study.")
        known = {one.label for one in requests if one.is_validation}
        for name in self.mappings.keys() - known:
            raise InputError(
                f"There is a mapping for '{name}', which {self.path} does not validate. {suggest(name, known)}"
            )
        name_parts(requests)
        skipped = [
            SkippedDesign(one.key, one.label, why, one.is_validation) for one in requests if (why := one.reason_to_skip)
        ]
        if not (kept := [one for one in requests if not one.reason_to_skip]):
            raise none_can_run(skipped)
        origin = Origin(tuple(skipped), tuple(given.other_modules), tuple(dict.fromkeys(self._differences(kept))))
        file = Document(study_file(" ".join(given.name.split())[:200], kept), str(self.path))
        return Translated(self._read(file).model_copy(update={"origin": origin}), file)

    def _development(self, design: Any) -> Request:
        request = Request("unknown", "unknown", "unknown", is_validation=False)
        with self._trying(request), Fields(design, "design") as theirs:
            self._take_cohorts(request, theirs, {})
            request.label = r_name(design.get("modelSettings"))
            self._take_problem(request, theirs, {})
            request.recipe = recipe_of(theirs)
            if request.recipe.learner.name == "coxnet":
                request.of_rows["survival"] = True
                request.rules |= {"leaving": "censored", "death": "censored"}
            if request.target == request.outcome:
                raise Unsupported("its target is also its outcome")
        return request

    def _validation(self, design: Any, model: Any) -> Request:
        request = Request("unknown", "unknown", self.folders.name(model), is_validation=True)
        with self._trying(request):
            # The module's first releases misspelt one key, and nested two others.
            design = {"outcomeId": design.get("oucomeId")} | (design.get("validationSettings") or {}) | design
            with Fields(design, "design") as theirs:
                theirs.ignore(
                    "plpModelList", "modelLocationList", "oucomeId", "validationSettings", "runCovariateSummary"
                )
                request.target, request.outcome = (
                    self.cohorts.name(design.get(key) or 0) for key in ("targetId", "outcomeId")
                )
                folder = self.folders.find(model)
                of_model = parse_json(read_text(folder / "modelDesign.json"), folder / "modelDesign.json")
                self._take_cohorts(request, theirs, of_model)
                self._take_problem(request, theirs, of_model)
                updates = [_UPDATES[one] for one in as_list(theirs.take("recalibrate", []))]
            mapping = self.mappings.get(request.label)
            request.validate = {
                "model": str(folder.absolute()),
                "called": None if request.label == folder.name else request.label,
                "update": updates,
                "mapping": mapping and mapping.model_dump(exclude_none=True),
            }
        return request

    def _take_cohorts(self, request: Request, theirs: Fields, of_model: dict[str, Any]) -> None:
        target = theirs.take("targetId", theirs.take("cohortId", of_model.get("targetId")))
        outcome = theirs.take("outcomeId", of_model.get("outcomeId"))
        request.target, request.outcome = self.cohorts.name(target), self.cohorts.name(outcome)
        request.target_cohort, request.outcome_cohort = map(self.cohorts.definition, (target, outcome))

    def _take_problem(self, request: Request, theirs: Fields, of_model: dict[str, Any]) -> None:
        """A validation has its model's settings wherever it gives none."""
        limits, rules, covariates = (
            theirs.take(key, of_model.get(key))
            for key in ("restrictPlpDataSettings", "populationSettings", "covariateSettings")
        )
        request.of_rows, request.rules = {"entries": entries_of(limits), "survival": False}, population_of(rules)
        request.covariates_id = repr(covariates_of(covariates, in_cohort_table))
        request.covariates = covariates_of(covariates, self.cohorts.definition)

    @contextmanager
    def _trying(self, request: Request) -> Iterator[None]:
        """Skip the design if it cannot be translated, or if its values are not valid in a study of its own."""
        try:
            yield
            name = request.recipe.learner.name if request.recipe else request.label
            self._read(Document(study_file("design", [replace(request, label=name)]), "in a study file's terms"))
            return
        except (Unsupported, InputError) as reason:
            request.reason_to_skip = str(reason).rstrip(".")
        except _DAMAGE:
            request.reason_to_skip = "one of its settings is missing, or has a form that is not known here"
        request.recipe = None
        if request.rules and not all(isinstance(day, int) for day in request.rules["risk_window"]):
            request.rules = None

    def _read(self, file: Document) -> Study:
        # Each cohort was compiled when it was first found.
        return read_study(file, lambda cohort: None)

    def _differences(self, requests: list[Request]) -> Iterator[str]:
        if self.cohorts.are_stored:
            yield _STORED
        for one in requests:
            if "sample_persons" in one.of_rows["entries"]:
                yield _SAMPLE
            if one.validate and one.validate["update"]:
                yield _HELD_OUT
            if one.recipe:
                yield from one.recipe.differences
                if any(family.endswith("_value") for item in one.covariates for family in item):
                    yield _VALUES
