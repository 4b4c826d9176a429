"""Writes a study file to start from."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from omop_plp._utils import bundled
from omop_plp._utils.errors import InputError
from omop_plp._utils.files import PathLike
from omop_plp.workflows.load_study import load_study


def init(path: PathLike = "study.yaml", *, target: PathLike | None = None, outcomes: Sequence[PathLike] = ()) -> Path:
    """Write a commented study file to start from, with these cohort files if they are given."""
    text = (bundled.STUDIES / "starter.yaml").read_text(encoding="utf-8")
    if bool(target) != bool(outcomes) or len({Path(one).stem for one in outcomes}) < len(outcomes):
        raise InputError("Give a target and at least one outcome, or neither. Each outcome's file needs its own name.")
    if target:
        load_study({"target": str(target), "outcomes": {Path(one).stem: str(one) for one in outcomes}})

        def named(cohort: PathLike) -> str:
            return json.dumps(
                Path(os.path.relpath(cohort, Path(path).parent)).as_posix() if Path(cohort).suffix else str(cohort)
            )

        lines = [
            f"target: {named(target)}",
            "outcomes:",
            *(f"  {json.dumps(Path(one).stem)}: {named(one)}" for one in outcomes),
        ]
        text = re.sub(r"target: .*\noutcomes:\n.*", lambda _: "\n".join(lines), text)
    try:
        with Path(path).open("x", encoding="utf-8") as new:
            new.write(text)
    except OSError as error:
        raise InputError(f"Cannot create {path}: {error.strerror}. Give another name.") from None
    return Path(path)
