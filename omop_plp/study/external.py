"""What a study holds from elsewhere: models to validate, and an account of the specification that it was read from."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from omop_plp._utils.errors import InputError
from omop_plp._utils.grouping import grouped
from omop_plp.study.base import Settings, Text, as_list
from omop_plp.study.mapping import RiskMapping
from omop_plp.study.model_key import ProblemKey

_MOST_REASONS = 30

Update = Literal["intercept", "slope", "refit"]
# In the table `updates`: the `update` of the model before a refit, and the `metric` of the paired difference from it.
AS_RECEIVED, AUROC_GAIN = "none", "auroc_gain"
_Names = Annotated[tuple[Text, ...], BeforeValidator(as_list)]


class ExternalModel(Settings):
    """A model from R that is validated on one of the study's problems."""

    model: Path = Field(description="Its folder, relative to the study file.")
    called: Text | None = Field(None, description="Its `learner` in the results. By default, the folder's name.")
    update: Annotated[tuple[Update, ...], BeforeValidator(as_list)] = ()
    mapping: RiskMapping | None = None

    @property
    def label(self) -> str:
        return self.called or self.model.name


class ExistingModel(Settings):
    """A model that is scored on the same rows as the study's own."""

    called: Text = Field(description="Its `learner` in the results.")
    model: Path = Field(description="A published model's file, one of ours, or a folder from R.")
    pick: str | None = Field(None, description="The model's file name, in a package or a results folder.")
    target: _Names = ()
    outcome: _Names = ()
    population: _Names = ()
    mapping: RiskMapping | None = None
    allow_sql: Text | None = None


class SkippedDesign(NamedTuple):
    """A design that was asked for and cannot be run on any database."""

    problem: ProblemKey
    learner: str
    reason: str
    is_validation: bool = False

    def __str__(self) -> str:
        return f"{self.problem}, {self.learner}"


class Origin(NamedTuple):
    """What became of an OHDSI specification."""

    skipped: tuple[SkippedDesign, ...] = ()
    other_modules: tuple[str, ...] = ()
    # Where the models that are run differ from those that R would fit.
    differences: tuple[str, ...] = ()

    def account(self) -> Iterator[tuple[str, str]]:
        """Yield a topic and a text for each thing that the user should know."""
        if self.other_modules:
            yield "other modules", f"These are for other tools, and are not run: {', '.join(self.other_modules)}."
        yield from (("skipped", text) for text in _by_reason(self.skipped))
        yield from (("unlike R", text) for text in self.differences)


def none_can_run(skipped: Sequence[SkippedDesign]) -> InputError:
    return InputError("\n".join(["None of the study's designs can be run.", *_by_reason(skipped)]))


def _by_reason(skipped: Sequence[SkippedDesign]) -> Iterator[str]:
    by_reason = list(grouped(skipped, lambda one: one.reason).items())
    for reason, (first, *others) in by_reason[:_MOST_REASONS]:
        yield f"The design '{first}'{f' and {len(others):,} more' if others else ''}: {reason}."
    if rest := sum(len(own) for _, own in by_reason[_MOST_REASONS:]):
        yield f"Designs that are skipped for other reasons: {rest:,}."
