"""What a results folder and an export say of themselves."""

import json
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from omop_plp._utils.errors import InputError
from omop_plp._utils.hashing import digest
from omop_plp.study.stored_formats import FORMAT_VERSION, has_checksums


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


def read_about(folder: Path) -> About:
    """Return a results folder's `run.json`, after checking that it has not been changed."""
    try:
        written = json.loads((folder / "run.json").read_bytes())
        if written["version"] > FORMAT_VERSION:
            raise InputError(f"{folder} was written by a newer release. Upgrade omop-plp.")
        has_checksum = has_checksums(written["version"]) or "checksums" in written
        if written.pop("checksum", None) != (digest(written) if has_checksum else None):
            raise InputError(f"{folder / 'run.json'} was changed. Run the command that wrote it again.")
        return About.model_validate(written)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError):
        raise InputError(f"{folder} holds no finished results. Run the study into it first.") from None
