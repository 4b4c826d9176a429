"""What all settings have in common."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

T = TypeVar("T")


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
Window = Annotated[tuple[Day, Day], AfterValidator(_in_order)]
LookBack = Annotated[tuple[DayOrAny, Day], AfterValidator(_in_order)]
OpenWindow = Annotated[tuple[DayOrAny, DayOrAny], AfterValidator(_in_order)]
Id = Annotated[int, Field(ge=0, lt=2**63)]
Text = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]+$")]
OneOrMore = Annotated[tuple[T, ...], BeforeValidator(as_list), Field(min_length=1)]


class Component(Settings):
    """One item of a study's covariates, learners or samplers. The room that implements it declares it."""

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

    def as_entry(self) -> dict[str, Any]:
        return {self.name: self.model_dump(mode="json", exclude={"name"})}


@dataclass(frozen=True)
class Menu:
    """What one of a study's lists may hold."""

    kinds: Mapping[str, type[Component]]
    default: Sequence[Any]
    # Decides what depends on the whole list. May raise ValueError.
    settle: Callable[[list[Any]], list[Any]] = list
