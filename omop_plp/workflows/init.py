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
    """Write a commented study file to start from.

    Parameters
    ----------
    path : path, default "study.yaml"
        The file to create. It must not exist yet.
    target : path or str, optional
        The target cohort's file, or the name of a bundled cohort.
    outcomes : list of path or str, optional
        The same for each outcome. Give these if and only if you give a target.

    Returns
    -------
    Path
        The new file.

    Examples
    --------
    >>> plp.init("new.yaml", target="treated_depression", outcomes=["nausea"]).name
    'new.yaml'
    """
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
