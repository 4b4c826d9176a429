"""Finds where two studies differ."""

from omop_plp.study.problem import Problem
from omop_plp.study.study import STEPS, Approach, Study


def first_difference(one: Study, other: Study) -> str | None:
    """Return a setting in which two whole studies differ. How they are evaluated does not count."""
    ours, theirs = ({problem.key: problem for problem in study.problems} for study in (one, other))
    if ours.keys() != theirs.keys():
        return "outcomes" if {key.outcome for key in ours} != {key.outcome for key in theirs} else "problems"
    differing = [part for key, problem in ours.items() if (part := differing_part(problem, theirs[key]))]
    differing += filter(None, [_differing_setting(one, other)])
    for key in ours if one.own_approaches or other.own_approaches else ():
        own, their = one.approaches_to(key), other.approaches_to(key)
        differing += ["learners"] if len(own) != len(their) else filter(None, map(_differing_setting, own, their))
    return next(iter(differing), None)


def _differing_setting(one: Approach, other: Approach) -> str | None:
    differing = [name for name, settings in one.method if name != "evaluation" and settings != getattr(other, name)]
    differing += [
        name
        for name in STEPS
        if [step.stored() for step in getattr(one, name)] != [step.stored() for step in getattr(other, name)]
    ]
    return next(iter(differing), None)


def differing_part(one: Problem, other: Problem) -> str | None:
    """Return the first of target, outcome, population and covariate set that two problems define differently."""
    theirs = other.definitions()
    return next((part for part, definition in one.definitions().items() if definition != theirs[part]), None)
