"""What a study asks to know of each entry, for its subgroups and its Table 1. None of it enters a model."""

from collections import Counter
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from omop_plp._utils.names import key_of
from omop_plp.study.base import LookBack, Settings, Text, as_list
from omop_plp.study.cohort import Cohort

# The keys of the section `evaluation` that list characteristics.
LISTS = ("subgroups", "table_one")


class Characteristic(Settings):
    """One way to describe or to group the entries. A bare word is its `name`."""

    name: Text = Field(description="A covariate family, a covariate's name or id, a column, or a name for the cohort.")
    called: Text | None = Field(None, description="What the results call it.")
    cohort: Cohort | None = Field(None, description="Whether the person is in this cohort during the window.")
    window: LookBack | None = Field(None, description="For a cohort or a family. A cohort's is [any, 0] by default.")
    cuts: Annotated[tuple[float, ...], BeforeValidator(as_list)] = Field(
        (), max_length=50, description="For a number, the value at which each band after the first begins."
    )

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, given: object) -> object:
        return {"name": given} if isinstance(given, str | int) and not isinstance(given, bool) else given

    @model_validator(mode="after")
    def _usable_cuts(self) -> Self:
        if list(self.cuts) != sorted(set(self.cuts)):
            raise ValueError("each cut must be above the one before it. Sort them, and remove repeats")
        if self.cuts and self.cohort:
            raise ValueError("a person is in a cohort or is not, so it has no cuts. Remove them")
        return self

    @model_serializer(mode="wrap")
    def _as_written(self, fields_of: SerializerFunctionWrapHandler) -> Any:
        given = {key: value for key, value in fields_of(self).items() if value}
        return self.name if given.keys() == {"name"} else given

    def __hash__(self) -> int:
        """A cohort's definition holds dictionaries, which have no hash."""
        return hash((self.name, self.called, self.window, self.cuts))


def _distinct(listed: tuple[Characteristic, ...]) -> tuple[Characteristic, ...]:
    for label, count in Counter(key_of(one.called or one.name) for one in listed).most_common(1):
        if count > 1:
            raise ValueError(f"'{label}' is listed twice. Remove one, or give one another name with 'called'")
    return listed


Characteristics = Annotated[
    tuple[Characteristic, ...], BeforeValidator(as_list), Field(max_length=200), AfterValidator(_distinct)
]
