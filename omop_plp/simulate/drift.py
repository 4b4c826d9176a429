"""How a site changes over calendar time."""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from omop_plp._utils.errors import InputError, suggest
from omop_plp._utils.periods import day_number
from omop_plp.simulate.population import LAST_INDEX, People

_SHAPES, _KINDS = ("sudden", "gradual"), ("case_mix", "event_rate", "relationship")
# These are the amounts of a drift whose size is 1.
_YEARS_OLDER, _MORE_CARE, _MORE_EVENTS, _SIGNAL_LOST = 5, 0.35, 0.25, 0.35


@dataclass(frozen=True)
class Drift:
    """A sudden or gradual change, which uses no random numbers. A gradual one is complete on the last day of entry."""

    shape: str | None = None
    kind: str = "case_mix"
    start: date = date(2018, 1, 1)
    size: float = 1.0

    def __post_init__(self) -> None:
        for given, known in ((self.shape or "sudden", _SHAPES), (self.kind, _KINDS)):
            if given not in known:
                raise InputError(f"simulate: there is no drift '{given}'. {suggest(given, known)}")
        if not 0 < self.size <= 2.5:
            raise InputError(f"simulate: drift_size must be above 0 and at most 2.5, but got {self.size!r}.")

    def people(self, people: People) -> People:
        """Return the people made older and in need of more care, as far as the case mix has drifted."""
        strength = self.strength(people.index_date, "case_mix")
        age = np.minimum(people.age + np.round(_YEARS_OLDER * strength).astype(int), 95)
        return replace(people, age=age, burden=people.burden * np.exp(_MORE_CARE * strength))

    def risks(self, days: np.ndarray, risks: np.ndarray) -> np.ndarray:
        """Return the risks raised for everyone, or moved towards their mean so that the records predict them less."""
        more, blurred = (self.strength(days, kind)[:, None] for kind in ("event_rate", "relationship"))
        risks = risks + _SIGNAL_LOST * blurred * (risks.mean(axis=0) - risks)
        return np.minimum(risks * (1 + _MORE_EVENTS * more), 1)

    def strength(self, days: np.ndarray, kind: str) -> np.ndarray:
        """Return the size that this kind of drift has reached on each day."""
        since = days - day_number(self.start)
        grown = (
            since >= 0 if self.shape == "sudden" else np.clip(since / max(LAST_INDEX - day_number(self.start), 1), 0, 1)
        )
        return self.size * grown if self.shape is not None and kind == self.kind else np.zeros(len(days))
