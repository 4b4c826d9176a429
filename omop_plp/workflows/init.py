"""Writes a study file to start from."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from omop_plp._utils import bundled
from omop_plp._utils.errors import InputError
from omop_plp._utils.files import PathLike, path_from
from omop_plp.interop.specifications.writing import write_study
from omop_plp.workflows.load_study import load_study, read_specification
from omop_plp.workflows.mappings import MappingsLike


def init(
    path: PathLike = "study.yaml",
    *,
    target: PathLike | None = None,
    outcomes: Sequence[PathLike] = (),
    specification: PathLike | None = None,
    models: PathLike | None = None,
    mappings: MappingsLike | None = None,
    allow_sql: str | None = None,
) -> Path:
    """Write a commented study file to start from, or the study file of an OHDSI specification.

    Parameters
    ----------
    path : path, default "study.yaml"
        The file to create. It must not exist yet.
    target : path or str, optional
        The target cohort's file, or the name of a bundled cohort.
    outcomes : list of path or str, optional
        The same for each outcome. Give these if and only if you give a target.
    specification : path, optional
        A Strategus specification or an ATLAS prediction export. Its cohorts are written to a folder beside the file.
    models, mappings, allow_sql : optional
        For a specification, as `load_study` takes them.

    Returns
    -------
    Path
        The new file.

    Examples
    --------
    >>> plp.init("new.yaml", target="treated_depression", outcomes=["nausea"]).name
    'new.yaml'
    """
    if specification:
        if target or outcomes:
            raise InputError("A specification has its own cohorts. Give no target and no outcome with it.")
        if not (translated := read_specification(Path(specification), allow_sql, models, mappings)):
            raise InputError(f"{specification} is no Strategus specification or ATLAS prediction export. Give one.")
        write_study(translated, Path(path))
        return Path(path)
    if models or mappings:
        raise InputError("A folder of models and mappings are for an OHDSI specification. Give that too.")
    text = (bundled.STUDIES / "starter.yaml").read_text(encoding="utf-8")
    if bool(target) != bool(outcomes) or len({Path(one).stem for one in outcomes}) < len(outcomes):
        raise InputError("Give a target and at least one outcome, or neither. Each outcome's file needs its own name.")
    if target:
        load_study({"target": str(target), "outcomes": {Path(one).stem: str(one) for one in outcomes}})

        def named(cohort: PathLike) -> str:
            return json.dumps(path_from(Path(path).parent, cohort) if Path(cohort).suffix else str(cohort))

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
