"""What a results folder and an export say of themselves."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt


class _About(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    study: str
    seed: int
    databases: list[str] = Field(min_length=1)
    # If not, the study holds only the problems of some models, and does not say how they were developed.
    is_whole_study: bool
    versions: dict[str, str]


class About(_About):
    """The contents of a results folder's `run.json`."""

    format: Literal["omop-plp results"] = "omop-plp results"
    version: PositiveInt
    command: str
    failures: int
    min_cell_count: PositiveInt
    work: str | None = None  # a checksum of the models and data that were given
    checksums: dict[str, str] = {}  # by file name


class SharedAbout(_About):
    """What aggregates say of themselves, in an export's manifest and in a report."""

    min_cell_count: dict[str, PositiveInt] = Field(min_length=1)  # by database
    withheld: list[str]
