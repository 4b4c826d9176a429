"""Writes the methods. A topic is empty if the work had no such part."""

from collections.abc import Iterator
from typing import NamedTuple

from omop_plp._utils.grouping import grouped
from omop_plp.results.report import across_sites, criteria, development, evaluating
from omop_plp.results.report.problems import covariates, for_each, risk_window
from omop_plp.results.report.wording import count, listed, sentences
from omop_plp.results.report.work import Work
from omop_plp.study.cohort import SubsetCohort
from omop_plp.study.model_key import PROBLEM
from omop_plp.study.problem import CohortProblem, Problem

_CENSORED = "were censored, and metrics were weighted by the inverse of the chance of remaining."


class Methods(NamedTuple):
    data: str
    models: str
    participants: str
    outcome: str
    follow_up: str
    predictors: str
    missing: str
    split: str
    preparation: str
    selection: str
    imbalance: str
    tuning: str
    calibration: str
    remedies: str
    across_sites: str
    validation: str
    measures: str
    pooling: str
    updating: str
    monitoring: str
    software: str

    @property
    def paragraphs(self) -> dict[str, str]:
        """The text under each heading that has any."""
        developed = self.split, self.preparation, self.selection, self.imbalance, self.tuning, self.calibration
        texts = {
            "Design": sentences(self.data, self.models, self.software),
            "Participants": self.participants,
            "Outcome": sentences(self.outcome, self.follow_up),
            "Predictors": sentences(self.predictors, self.missing),
            "Development": sentences(*developed, self.remedies, self.across_sites),
            "Evaluation": sentences(self.validation, self.measures, self.pooling, self.updating),
            "Monitoring": self.monitoring,
        }
        return {heading: text for heading, text in texts.items() if text}


def methods_of(work: Work) -> Methods:
    about = work.shared.about
    sources = count(len(about.databases), "database" if work.is_omop else "table")
    sources += " in the OMOP Common Data Model" if work.is_omop else ""
    return Methods(
        data=f"We used {sources} ({listed(about.databases)}).",
        models=sentences(*_models(work)),
        participants=_participants(work),
        outcome=_outcome(work),
        follow_up=_follow_up(work),
        predictors=_predictors(work),
        missing=_missing(work),
        split=development.by_approach(work, development.split),
        preparation=development.by_approach(work, development.preparation),
        selection=development.by_approach(work, development.selection),
        imbalance=development.by_approach(work, development.imbalance),
        tuning=development.by_approach(work, development.tuning),
        calibration=development.by_approach(work, development.calibration),
        remedies=development.by_approach(work, development.remedies),
        across_sites=sentences(*across_sites.methods(work)),
        validation=sentences(*evaluating.validation(work)),
        measures=sentences(*evaluating.measures(work)) if work.has("metrics") else "",
        pooling=evaluating.pooling(work),
        updating=evaluating.updating(work),
        monitoring=sentences(*evaluating.monitoring(work)) if work.monitored_on else "",
        software=f"The software was omop-plp {about.versions.get('omop-plp')}.",
    )


def _models(work: Work) -> Iterator[str]:
    if work.developed_on:
        own = sum(not work.is_across_sites(one.key) for one in work.developed)
        each = ", each on one of them" if len(work.developed_on) > 1 else ""
        yield f"We developed {count(own, 'model')} on {listed(work.developed_on)}{each}."
    published = {one.key.learner: one.source for one in work.received if one.origin == "published"}
    for name, source in published.items():
        yield f"“{name}” is a published model{f' ({source})' if source else ''}."
    # An existing model is listed once for each database whose test rows it shared.
    if others := {one.key._replace(developed_on=one.origin): one for one in work.received if one.origin != "published"}:
        were, origins = "was" if len(others) == 1 else "were", dict.fromkeys(one.origin for one in others.values())
        yield f"{count(len(others), 'model')} {were} developed earlier, on {listed(origins)}."
        if updated := sum(one.is_updated for one in others.values()):
            yield f"{'It' if len(others) == 1 else f'{updated} of them'} had since been updated at another site."
    if work.received:
        is_one = len(published) + len(others) == 1
        yield f"{'Its' if is_one else 'Their'} development is not part of these results."
    if work.has("skipped"):
        yield "Tasks that were skipped or failed are listed in the summary, and are not described here."


def _participants(work: Work) -> str:
    if not (work.is_omop or work.is_evaluated):
        return "We followed the table\u2019s rows by their date, whether or not their outcome was known yet."

    def of(problem: Problem) -> str:
        if not isinstance(problem, CohortProblem):
            return ""
        base = problem.target_cohort
        while isinstance(base, SubsetCohort):
            base = base.cohort
        return f"An entry was {criteria.definition(base)}."

    return sentences(for_each(work.problems, criteria.participants), for_each(work.problems, of))


def _outcome(work: Work) -> str:
    windows = grouped(work.problems, risk_window)
    outcomes = {window: dict.fromkeys(one.outcome for one in own) for window, own in windows.items()}
    predicted = [f"{listed(names)} {window}" for window, names in outcomes.items()]
    if len({frozenset(names) for names in outcomes.values()}) == 1:
        predicted = [predicted[0], *list(outcomes)[1:]]
    meanings = dict.fromkeys(f"The outcome “{one.outcome}” was {criteria.outcome(one)}." for one in work.problems)
    return sentences(f"Models predicted {listed(predicted)}.", *meanings)


def _follow_up(work: Work) -> str:
    populations = work.shared.tables["populations"]
    places, readings = populations.groupby(list(PROBLEM)).indices, populations[["database", "leaving"]].to_numpy()

    def of(problem: Problem) -> str:
        if not isinstance(problem, CohortProblem):
            lost = f"People who were lost before the horizon {_CENSORED}"
            return sentences(lost, _competing(problem)) if problem.survival else ""
        rules, found = problem.rules, []
        read = {database: leaving or rules.leaving for database, leaving in readings[places.get(problem.key, [])]}
        if censored := [database for database, leaving in read.items() if leaving == "censored"]:
            found.append(f"In {listed(censored)}, people who left observation early {_CENSORED}")
        if others := [database for database in read if database not in censored]:
            why = "observation periods only span a person\u2019s encounters, so " if rules.leaving == "auto" else ""
            found.append(
                f"In {listed(others)}, {why}people who left observation early without the outcome were non-events."
            )
        if censored and not problem.survival and rules.death == "ends_risk":
            found.append("A recorded death ended the risk, and was not censoring.")
        return sentences(*found, _competing(problem))

    return for_each(work.problems, of)


def _competing(problem: Problem) -> str:
    if not (events := criteria.competing_events(problem)):
        return ""
    return f"A competing event was {listed(events, 'or')}. It ended the risk, so risks are cumulative incidences."


def _predictors(work: Work) -> str:
    developed = {one.key.problem for one in work.developed}
    applied = {one.key.problem for one in work.received if not one.is_existing}
    applied |= {key.problem for key in work.built_across_sites}

    def of(problem: Problem) -> str:
        if problem.key in developed:
            return f"Candidate predictors were {covariates(problem)}."
        return f"Predictors were read from {covariates(problem)}."

    return sentences(
        for_each([one for one in work.problems if one.key in developed | applied], of),
        "An existing model read the predictors that it defines."
        if any(one.is_existing for one in work.received)
        else "",
    )


def _missing(work: Work) -> str:
    imputed = "A missing value was replaced by the training median, with an indicator."
    is_applied = work.received or (work.built_across_sites and not work.developed)
    return sentences(
        "Where a predictor is a kind of record, a person without that record had the value 0." if work.is_omop else "",
        imputed if work.developed else "",
        "A model that was developed earlier treated a missing value by its own saved rule." if is_applied else "",
    )
