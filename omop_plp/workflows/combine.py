"""Makes one model for each problem from several sites' models."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from omop_plp._utils.errors import InputError, Unworkable
from omop_plp._utils.files import PathLike, require_ending, require_replaceable
from omop_plp._utils.grouping import grouped
from omop_plp._utils.progress import narrating
from omop_plp._utils.rounding import DEFAULT_MINIMUM
from omop_plp.models.across_sites.combining import (
    combined_model,
    common_problem,
    parts_without_each,
    reason_to_leave_out,
)
from omop_plp.models.assessment.description import model_row
from omop_plp.models.model import Model
from omop_plp.models.model_file import model_from_bytes, model_to_bytes
from omop_plp.results.folder import Results
from omop_plp.results.sharing.archive import format_of
from omop_plp.results.sharing.package import Packed, open_package, reason_to_withhold, write_package
from omop_plp.study.across_sites import BuiltFrom
from omop_plp.study.comparison import differing_part
from omop_plp.study.model_key import MODEL, ModelKey, described, varying_parts
from omop_plp.study.problem import Problem
from omop_plp.study.study import Study
from omop_plp.workflows.gathering import Source, paths_of
from omop_plp.workflows.receiving import receive

if TYPE_CHECKING:
    from omop_plp.results.sharing.aggregates import Aggregates

log = logging.getLogger(__name__)


def combine(sources: Source | Sequence[Source], to: PathLike, *, quiet: bool = False) -> Packed:
    """Combine several sites' models into one for each problem and learner, and write a package of them.

    Linear models give one linear model, and others give an ensemble. Beside each model `combined`, the package has
    `combined_without_NAME` for each site to validate. Those depend only on the other sites' models.

    Parameters
    ----------
    sources : list of path or Results
        The sites' packages, results folders or models' files. Any exports and results of validations among them set
        the slope and the intercept of `combined`, which are otherwise estimated from the models alone.
    to : path
        The zip file to write.
    quiet : bool, default False
        Whether to show only warnings, and no progress.

    Returns
    -------
    Packed
        It has the package's `path` and the file names of its `models`.

    Examples
    --------
    >>> south = plp.run("study.yaml", {"south": "south.duckdb"}, "south", report=False)
    >>> plp.combine(["results", south], "combined.zip").models[0]
    'combined.nausea.lasso.none.zip'
    """
    paths, received = paths_of(sources), _Received()
    require_ending(Path(to), (".zip", ""), "Give FILE.zip.")
    require_replaceable(Path(to), paths)
    with narrating(quiet), TemporaryDirectory() as folder:
        for path in paths:
            received.add(path)
        groups = received.groups()
        study, minimum = _study_of(received.study_of(groups[0]), groups), min(received.minimums)
        varying, files, approved = varying_parts([one.key for one in study.problems]), [], []
        for model in _combined(groups, received.sent):
            files.append(file := Path(folder, model.key.file_name(varying)))
            file.write_bytes(model_to_bytes(model))
            # Only a model that its site approved can have brought such a reason.
            approved += [file.name] if reason_to_withhold(model.development, minimum) else []
        if not files:
            raise InputError(
                "No model can be combined: none ranks people better than chance. The sites need more events."
            )
        return write_package(study, files, Path(to), minimum, approved)


@dataclass
class _Received:
    models: dict[ModelKey, tuple[Model, Path]] = field(default_factory=dict)
    studies: dict[Path, Study] = field(default_factory=dict)
    minimums: list[int] = field(default_factory=list)
    sent: list["Aggregates"] = field(default_factory=list)

    def add(self, path: Path) -> None:
        from omop_plp.results.sharing import export
        from omop_plp.results.sharing.disclosure import release

        if (kind := format_of(path)) == f"omop-plp {export.KIND}":
            self.sent.append(export.read_export(path))
            return
        results = Results(path) if (path / "run.json").is_file() else None
        if results and any(row["split"] == "external" for row in results.records("metrics")):
            self.sent.append(release(results))
        if results and results.about.command != "run":
            return
        source, minimum = receive(path), results.minimum() if results else DEFAULT_MINIMUM
        if kind:
            with (package := open_package(path)).faults():
                minimum = int(package.manifest["min_cell_count"])
                for name in package.manifest["withheld"]:
                    log.warning(f"{path} withheld {name!r}, so it is left out.")
        self.studies |= {path: source.study} if source.study else {}
        self.minimums.append(minimum)
        for name, read in source.models.items():
            model = model_from_bytes(read(), f"{name} in {path}" if source.study else str(path))
            # What is in a package has been let out already. Two combined models would give back any other part.
            reason = reason_to_leave_out(model) or (None if kind else reason_to_withhold(model.development, minimum))
            if not reason:
                self._keep(model, path)
            elif model.development.updated_on or not model.parts:
                log.warning(f"'{model.key}' is left out: {reason}.")

    def groups(self) -> list[list[Model]]:
        """Return the models of each problem and recipe that at least two sites have."""
        groups = grouped((model for model, _ in self.models.values()), lambda one: one.key._replace(developed_on=""))
        if not any(len(own) > 1 for own in groups.values()):
            raise InputError(f"No problem and learner has a model from two sites. {self._what_is_missing()}")
        for own in groups.values():
            if len(own) == 1:
                log.warning(f"'{own[0].key}' is left out: no other site has such a model.")
            for first, *others in grouped(own, lambda one: model_row(one)["fit"]).values():
                if others and len(first.covariate_ids):
                    names = f"'{first.key.developed_on}' and '{others[0].key.developed_on}'"
                    raise InputError(f"{names} have the same model, so they are one site under two names. Keep one.")
        return [own for own in groups.values() if len(own) > 1]

    def study_of(self, group: Sequence[Model]) -> Study:
        """Return the study that came with one of these models. Another source may be of an unrelated study."""
        paths = (self.models[one.key][1] for one in group)
        return next((self.studies[path] for path in paths if path in self.studies), group[0].study)

    def _what_is_missing(self) -> str:
        by_site = grouped(self.models, lambda key: key.developed_on)
        if len(by_site) > 1:
            first, second, *_ = (keys[0] for keys in by_site.values())
            return f"The sites' models differ, such as '{first}' and '{second}'. Run one study at every site."
        found = f"Every model is from '{next(iter(by_site))}'" if by_site else "No model is left to combine"
        return f"{found}. Give the packages or results of at least two sites, each with its own name after --db."

    def _keep(self, model: Model, path: Path) -> None:
        if BuiltFrom.of(site := model.key.developed_on).way != "site":
            raise InputError(f"{path} is from a database called '{site}'. Ask its site to run again with another name.")
        known, earlier = self.models.setdefault(model.key, (model, path))
        if known is not model and model_row(known) != model_row(model):
            raise InputError(
                f"{earlier} and {path} hold different models called '{model.key}'. Keep the later one or, if they are "
                "from two sites, ask one to run again with another name after --db."
            )


def _study_of(study: Study, groups: Sequence[list[Model]]) -> Study:
    """Return the sites' study, with every problem as the combined models define it."""
    problems: dict[object, Problem] = {one.key: one for one in study.problems}
    for key, own in grouped((one for group in groups for one in group), lambda one: one.key.problem).items():
        try:
            problem = common_problem([one.design.problem for one in own])
        except Unworkable as reason:
            raise InputError(
                f"The models of '{key}' cannot be combined: {reason}. Run one study at every site."
            ) from None
        if key not in problems or differing_part(problems[key], problem):
            problems[key] = problem
    return study.of_problems(list(problems.values()))


def _combined(groups: Sequence[list[Model]], sent: Sequence["Aggregates"]) -> Iterator[Model]:
    from omop_plp.results.sharing.validations import SentValidations

    validations = SentValidations(sent)
    for group in groups:
        of_each, name = parts_without_each(group), described(group[0].key._asdict(), MODEL.keys() - {"developed_on"})
        if not (parts := of_each[None]):
            log.warning(f"'{name}' is left out: no site's model ranks people better than chance.")
            continue
        without = {site: combined_model(own, site) for site, own in of_each.items() if site and own}
        found = validations.of(parts, without)
        if sent and not found.slopes:
            log.warning(f"None of the validations is of '{name}' at one of its sites.")
        basis = f"the validations of {len(found.slopes)}" if found.slopes else "their models alone"
        log.info(f"Combined '{name}' from {len(parts)} of {len(group)} sites, with a slope from {basis}")
        yield combined_model(parts, None, found)
        yield from without.values()
