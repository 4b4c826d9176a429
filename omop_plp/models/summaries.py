"""What a model says of its development and of its development data. Both travel with it, so counts are rounded."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from omop_plp.study.base import Day, Settings

_Count = Annotated[int, Field(ge=0, lt=2**40)]
_Number = Annotated[float, Field(gt=-1e100, lt=1e100)]
Bins = tuple[list[_Number], list[Annotated[float, Field(ge=0, le=1)]]]  # cuts, and the share at or below each


class Development(BaseModel):
    """What a model says of its development. Counts are rounded. A model from R says none of it."""

    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False, defer_build=True)

    sampling: str = "none"  # or applied, not needed, or updated
    settings: dict[str, JsonValue] = {}  # that tuning chose
    training_rows: _Count | None = None
    training_events: _Count | None = None
    fewest_people: _Count | None = None  # behind any covariate, leaf or class
    rounded: bool | None = None  # whether its parameters are; None where the model does not say
    holds_rows: bool = False
    note: str = ""
    case_mix: dict[str, float | None] = {}
    cutoffs: dict[str, Annotated[float, Field(ge=0, lt=1)]] | None = None
    updated_on: str | None = None
    # Of a study's existing model: its own `developed_on`. Its key names the database whose test rows it shared.
    existing_from: str | None = None
    source: str = ""  # of a published model
    # Of a pooled model: what each site's own intercept adds to the log-odds.
    site_intercepts: dict[str, _Number] = {}
    # Of a pooled model without one site. Its difference from the whole could reveal that site's counts.
    only_for_evaluation: bool = False


class Profile(Settings):
    """What the development data were like, in coarse bins and rounded counts. It is the baseline for monitoring."""

    rows: _Count
    persons: _Count
    until: Day  # the first day after the development rows' last month
    # For each of the model's columns, as it reads them. A flag has no bins, and only the sign of its mean.
    having: list[_Count]
    means: list[_Number]
    bins: list[Bins | None]
    # Of rows that were not fitted. Each metric has its standard error.
    unseen_persons: _Count
    risk_bins: Bins | None
    metrics: dict[str, tuple[_Number, Annotated[_Number, Field(gt=0)]]]
    # Where the model applies. Models of format 2 have none of these.
    ranges: list[tuple[_Number, _Number] | None] = Field(default_factory=list)  # of each column, in its own unit
    # For each column of categories, the ids of the common ones, and whether there was no other.
    categories: dict[str, tuple[list[int], bool]] = Field(default_factory=dict)
    category_names: dict[str, list[str]] = Field(default_factory=dict)  # of the same common ones
    ages: tuple[int, int] | None = None
    genders: list[int] | None = None

    @property
    def is_baseline(self) -> bool:
        """A model from several sites says only where it applies, since no one site should look like their mixture."""
        return self.rows > 0

    def is_sound(self, width: int) -> bool:
        """Return whether the parts agree with each other and with a model of this many columns."""
        lengths = {len(self.having), len(self.means), len(self.bins), len(self.ranges or self.having)}
        are_paired = all(len(bins[0]) == len(bins[1]) for bins in (self.risk_bins, *self.bins) if bins)
        are_positive = all(value > 0 for name, (value, _) in self.metrics.items() if name != "calibration_slope")
        return lengths == {width} and are_paired and are_positive and max([0, *self.having]) <= self.rows
