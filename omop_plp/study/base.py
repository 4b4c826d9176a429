"""What all settings have in common."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from itertools import product
from math import prod
from pkgutil import iter_modules
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue

T = TypeVar("T")

MOST_COMBINATIONS = 10_000


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True
    )


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _in_order(window: tuple[int | None, int | None]) -> tuple[int | None, int | None]:
    first, last = window
    if first is not None and last is not None and first > last:
        raise ValueError(f"the window starts on day {first}, after it ends on day {last}. Write [first day, last day]")
    return window


Day = Annotated[int, Field(ge=-999_999, le=999_999)]
Days = Annotated[int, Field(ge=0, le=999_999)]
DayOrAny = Annotated[Day | None, BeforeValidator(lambda day: None if day == "any" else day)]
LookBack = Annotated[tuple[DayOrAny, Day], AfterValidator(_in_order)]
OpenWindow = Annotated[tuple[DayOrAny, DayOrAny], AfterValidator(_in_order)]
Id = Annotated[int, Field(ge=0, lt=2**63)]
Text = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]+$")]
OneOrMore = Annotated[tuple[T, ...], BeforeValidator(as_list), Field(min_length=1)]


class Component(Settings):
    """One item of one of a study's lists. The package that implements it declares it."""

    name: str
    # The setting meant by a bare value, as in `undersample: 10`.
    shorthand: ClassVar[str | None] = None
    # Heavy modules that it imports when used.
    libraries: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def from_entry(cls, name: str, options: dict[str, Any]) -> Sequence["Component"]:
        return [cls.model_validate({**options, "name": name})]

    @property
    def label(self) -> str:
        """What results call it; no two items of one list share a label."""
        return self.name

    def check_usable(self) -> None:
        """Raise InputError if it cannot be fitted here, as when an extra is missing."""

    def as_entry(self) -> dict[str, JsonValue]:
        return {self.name: self.model_dump(mode="json", exclude={"name"})}

    def stored(self) -> "StoredComponent":
        return StoredComponent(name=self.name, settings=self.as_entry()[self.name])


class StoredComponent(Component):
    """An item as a model or results hold it. It can be read about and compared, but not run."""

    settings: dict[str, JsonValue]

    @property
    def label(self) -> str:
        return str(self.settings.get("called") or self.name)

    def as_entry(self) -> dict[str, JsonValue]:
        return {self.name: self.settings}


class Step(Component):
    """A part of a model's recipe. Each of its settings that is a tuple holds the values that tuning may choose."""

    # What the report's methods paragraph calls it.
    wording: ClassVar[str] = ""

    @property
    def space(self) -> dict[str, tuple]:
        return {name: values for name, values in self if isinstance(values, tuple)}

    def pinned(self, settings: Mapping[str, Any]) -> Self:
        return self.model_copy(update={name: (value,) for name, value in settings.items()})


class ListedStep(Step):
    """A list of values gives one item for each."""

    @classmethod
    def from_entry(cls, name: str, options: dict[str, Any]) -> list[Self]:
        if empty := [key for key, values in options.items() if values == []]:
            raise ValueError(f"the list for '{empty[0]}' is empty. Add a value")
        every = combinations_of({key: as_list(values) for key, values in options.items()})
        return [cls.model_validate({**one, "name": name}) for one in every]


def combinations_of(space: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    if prod(map(len, space.values())) > MOST_COMBINATIONS:
        raise ValueError(f"these lists make more than {MOST_COMBINATIONS:,} combinations, the limit. Shorten them")
    return [dict(zip(space, values, strict=True)) for values in product(*space.values())]


def kinds_in(place: str, base: type[Component]) -> dict[str, type[Component]]:
    """Return the classes of a module, or of a package's modules, that have a `known_as` of their own, by that name."""
    inner = (f"{place}.{one.name}" for one in iter_modules(getattr(import_module(place), "__path__", ())))
    classes = (one for name in (place, *inner) for one in vars(import_module(name)).values() if isinstance(one, type))
    return {vars(kind)["known_as"]: kind for kind in classes if "known_as" in vars(kind) and issubclass(kind, base)}


@dataclass(frozen=True)
class Registry:
    """What one of a study's lists may hold."""

    kinds: Mapping[str, type[Component]]
    default: Sequence[Any]
    # Decides what depends on all of a study's lists of this kind. May raise ValueError.
    settle: Callable[[list[list[Any]]], list[list[Any]]] = list
    # The kind that wraps an object of the user's, given through the API.
    own: str | None = None
