"""Says who enters a cohort, and which of its entries a problem includes."""

from collections.abc import Iterator

from omop_plp.results.report.problems import cohort, conditions, days_around
from omop_plp.results.report.wording import count, in_words, listed
from omop_plp.study.cohort import (
    AtlasCohort,
    Cohort,
    Event,
    FileCohort,
    Requirement,
    RuleCohort,
    SubsetCohort,
    TableCohort,
)
from omop_plp.study.problem import CohortProblem, Problem, TableProblem
from omop_plp.study.settings import PopulationRules

_RECORDS = {"drug": "drug exposure", "device": "device exposure", "condition": "diagnosis"}


def participants(problem: Problem) -> str:
    if isinstance(problem, TableProblem):
        return f"We included every row with a known outcome{' and time' if problem.survival else ''}."
    assert isinstance(problem, CohortProblem)
    rules, entries = problem.rules, problem.entries
    washout, lookback = max(rules.washout_days, entries.washout_days), rules.prior_outcome_lookback_days
    since = (
        "" if lookback >= PopulationRules().prior_outcome_lookback_days else f" (looking back {count(lookback, 'day')})"
    )
    exception = " or the outcome" if rules.keep_events_with_short_follow_up else ""
    limits = {
        f"had at least {count(washout, 'day')} of earlier observation": washout,
        f"had not had the outcome before the risk window{since}": rules.exclude_prior_outcome,
        f"entered on or after {entries.from_date}": entries.from_date,
        f"entered before {entries.before_date}": entries.before_date,
        f"had more than {rules.min_time_at_risk} days at risk{exception}": rules.min_time_at_risk is not None,
    }
    applied = [limit for limit, applies in limits.items() if applies]
    return (
        f"We included people at {'their first' if rules.first_exposure_only or entries.first_only else 'each'} entry "
        f"into {cohort(problem.target_cohort, 'the target cohort')}"
        + (f" who {listed(applied)}" if applied else "")
        + (f", in a random sample of up to {count(size, 'person')}." if (size := entries.sample_persons) else ".")
    )


def outcome(problem: Problem) -> str:
    """Return what counts as the outcome, as a noun phrase."""
    if isinstance(problem, CohortProblem):
        return definition(problem.outcome_cohort) if problem.outcome_cohort else "not read"
    assert isinstance(problem, TableProblem)
    table = problem.table
    if table.event_below is not None:
        return f"a value below {table.event_below:g} in the column “{table.outcome}”"
    return f"the value {f'“{table.event}”' if table.event else '1, yes or true'} in the column “{table.outcome}”"


def competing_events(problem: Problem) -> list[str]:
    """Return what ends the risk in a survival study, as noun phrases."""
    if isinstance(problem, TableProblem) and problem.table.competing:
        return [f"the value “{problem.table.competing}” in the column “{problem.table.outcome}”"]
    if not (isinstance(problem, CohortProblem) and problem.survival):
        return []
    other = problem.survival.competing
    death = ["a recorded death"] if other == "death" or problem.rules.death == "ends_risk" else []
    return death if other is None or other == "death" else [*death, definition(other)]


def definition(given: Cohort) -> str:
    """Return what makes an entry of a cohort, as a noun phrase."""
    match given:
        case SubsetCohort():
            return f"{definition(given.cohort)} ({'; '.join(conditions(given)) or 'all of them'})"
        case RuleCohort():
            return _by_rules(given)
        case AtlasCohort():
            return _by_atlas(given)
        case TableCohort():
            return f"a row of cohort {given.id} in the site\u2019s table “{given.table}”"
        case FileCohort():
            return "a row of a file at the site"
    return "a row that the study\u2019s own SQL selects"


def _by_rules(rules: RuleCohort) -> str:
    needs = [
        f"{count(days, 'day')} of observation {side} it"
        for side, days in (("before", rules.observed_days_before), ("after", rules.observed_days_after))
        if days
    ]
    needs += map(_requirement, rules.require)
    entry = listed((f"{_article(one)} {_event(one)}" for one in rules.entry), "or")
    return f"{entry}, with {'; '.join(needs)}" if needs else entry


def _article(event: Event) -> str:
    article = "the first ever" if event.first_ever else "an" if event.domain == "observation" else "a"
    return f"the end of {article}" if event.at == "end" else article


def _requirement(rule: Requirement) -> str:
    bounds = (("at least", rule.at_least), ("at most", rule.at_most))
    number = "no" if rule.at_most == 0 else listed(f"{side} {bound}" for side, bound in bounds if bound is not None)
    is_plural = (rule.at_most if rule.at_most is not None else rule.at_least or 0) > 1
    record = ("first ever " if rule.first_ever else "") + _event(rule, is_plural)
    when = ("ending " if rule.at == "end" else "") + days_around(rule.days)
    return f"{number} {record} ({when}{', even outside observation' if rule.outside_observation else ''})"


def _event(event: Event, is_plural: bool = False) -> str:
    record = _RECORDS.get(event.domain, in_words(event.domain))
    if is_plural:
        record = "diagnoses" if record == "diagnosis" else f"{record}s"
    return " ".join([record, *_qualities(event)])


def _qualities(event: Event) -> Iterator[str]:
    if event.concept_set:
        yield f"of “{in_words(event.concept_set)}”"
    if event.value_between:
        yield f"with a value from {event.value_between[0]:g} to {event.value_between[1]:g}"
    if event.unit:
        yield f"in the unit of concept {listed(map(str, event.unit), 'or')}"
    if event.min_duration_days:
        yield f"that lasted at least {count(event.min_duration_days, 'day')}"
    if event.during_visit:
        yield f"during a visit of “{in_words(event.during_visit)}”"
    if event.provider_specialty:
        yield f"by a provider of specialty concept {listed(map(str, event.provider_specialty), 'or')}"


def _by_atlas(given: AtlasCohort) -> str:
    rules = given.atlas.get("InclusionRules")
    names = [
        f"“{one.get('name') or 'unnamed'}”"
        for one in (rules if isinstance(rules, list) else [])
        if isinstance(one, dict)
    ]
    called = f"the ATLAS definition “{given.name}”" if given.name else "an ATLAS definition"
    return f"an entry event of {called}" + (
        f", with the inclusion rule{'s' if len(names) > 1 else ''} {listed(names)}" if names else ""
    )
