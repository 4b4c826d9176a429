"""The names of models that are built from several sites, as `developed_on` gives them."""

from collections.abc import Collection
from typing import Literal, NamedTuple, get_args

Way = Literal["pooled", "combined"]
WAYS: tuple[Way, ...] = get_args(Way)
_WITHOUT = "_without_"


class BuiltFrom(NamedTuple):
    """Whether a model is one site's, pooled or combined, and which site was left out of it."""

    way: Way | Literal["site"]
    left_out: str | None = None

    @classmethod
    def of(cls, developed_on: str, databases: Collection[str] = ()) -> "BuiltFrom":
        """Read a value of `developed_on`. Earlier releases let a database have any name, so `databases` are sites."""
        for way in () if developed_on in databases else WAYS:
            if developed_on == way:
                return cls(way)
            if developed_on.startswith(way + _WITHOUT):
                return cls(way, developed_on.removeprefix(way + _WITHOUT))
        return cls("site")


def name_across_sites(way: Way, left_out: str | None = None) -> str:
    """Return the `developed_on` of a pooled or combined model."""
    return way if left_out is None else f"{way}{_WITHOUT}{left_out}"
