"""The names by which a problem and a model are known, in tables and in file names."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from omop_plp._utils.hashing import digest

# The name of a study's only target, population or covariate set, unless it gives one.
DEFAULT_NAME = "default"


class ProblemKey(NamedTuple):
    outcome: str
    target: str = DEFAULT_NAME
    population: str = DEFAULT_NAME
    covariate_set: str = DEFAULT_NAME

    def __str__(self) -> str:
        return described(self._asdict(), self._fields)


class ModelKey(NamedTuple):
    developed_on: str
    outcome: str
    learner: str
    sampler: str
    selector: str = "none"
    remedy: str = "none"
    target: str = DEFAULT_NAME
    population: str = DEFAULT_NAME
    covariate_set: str = DEFAULT_NAME

    @classmethod
    def of(cls, row: Mapping[str, object]) -> "ModelKey":
        """Return the key of a row of any table that is about models."""
        return cls(*(str(row[name]) for name in cls._fields))

    @property
    def problem(self) -> ProblemKey:
        return ProblemKey(*(getattr(self, name) for name in ProblemKey._fields))

    def __str__(self) -> str:
        return described(self._asdict())

    def without_steps(self) -> "ModelKey":
        """Return the key with no sampler, selector or remedy, as an existing model has it."""
        return self._replace(sampler="none", selector="none", remedy="none")

    def file_name(self, varying: Collection[str], updated_on: str | None = None) -> str:
        """Return a readable name that is distinct even where keys differ only in case or punctuation.

        It holds the target, population and covariate set only if they are among the `varying` parts of a study.
        """
        problem = [getattr(self, name) for name in _PROBLEM_IN_WORDS if name == "outcome" or name in varying]
        steps = [self.sampler, *(step for step in (self.selector, self.remedy) if step != "none")]
        given = [self.developed_on, *problem, self.learner, *([updated_on] if updated_on else [])]
        given += [step.translate(str.maketrans(":.", "-_", "=")) for step in steps]
        plain = [re.sub(r"[^a-z0-9_-]+", "-", name.lower())[:40].strip("-") or "x" for name in given]
        plain[0] = re.sub(_WINDOWS_DEVICE, r"\g<0>_", plain[0])
        name = ".".join(plain)
        is_faithful = plain == given and len(name) <= _LONGEST_NAME
        return f"{name}.zip" if is_faithful else f"{name[:_LONGEST_NAME]}.{digest(given)[:8]}.zip"


# File systems allow 255 bytes.
_LONGEST_NAME = 230
# Windows takes a file whose name starts with one of these and a point for a device.
_WINDOWS_DEVICE = r"^(con|prn|aux|nul|com\d|lpt\d)$"
_PROBLEM_IN_WORDS = ("target", "outcome", "population", "covariate_set")
_MODEL_IN_WORDS = ("developed_on", *_PROBLEM_IN_WORDS, "learner", "sampler", "selector", "remedy")

# The columns by which tables name a problem and a model.
PROBLEM = dict.fromkeys(ProblemKey._fields, str)
MODEL = dict.fromkeys(ModelKey._fields, str)
# A problem at the database where its models were developed.
DEVELOPMENT = {"developed_on": str, **PROBLEM}
# What sets two models of one problem and sampler apart.
METHOD = ("learner", "selector", "remedy")


def described(names: Mapping[str, object], parts: Iterable[str] = MODEL) -> str:
    """Return these parts of a key as text, without those that have their default name."""
    shown = set(parts)
    return ", ".join(
        str(names[part])
        for part in _MODEL_IN_WORDS
        if part in shown and names[part] != ModelKey._field_defaults.get(part)
    )


def varying_parts(keys: Collection[ProblemKey]) -> list[str]:
    """Return the parts in which some of these problems differ."""
    return [part for part in _PROBLEM_IN_WORDS if len({getattr(key, part) for key in keys}) > 1]


def days_trained_on(remedy: str) -> float:
    """Return the days of rows that the remedy with this label keeps. Only equal days give cross-validated scores on the
    same rows."""
    name, _, days = remedy.partition(":")
    return float(days) if name == "recent_window" and days.isdecimal() else math.inf
