"""A linear model as one SELECT that scores people inside the database."""

import numpy as np

from omop_plp.interop.entry_rules import EntryRules
from omop_plp.interop.linear import Terms
from omop_plp.models.drift.applicability import Applicability
from omop_plp.models.model import Model
from omop_plp.omop.database.engines.transcript import Transcript
from omop_plp.omop.database.site import Site
from omop_plp.omop.extraction import covariates_of
from omop_plp.omop.scoring.script import Weight, entries_table, risks_script
from omop_plp.study.problem import CohortProblem

OPENING = "-- Written by omop-plp."
DIALECTS = ("postgresql", "duckdb")


def scoring_script(model: Model, problem: CohortProblem, site: Site, dialect: str) -> str:
    """Return a script that gives the same rows, risks and reasons as `predict`."""
    terms, db, applicability = Terms.of(model), Transcript(site, dialect), Applicability(model)
    rules = EntryRules(problem, applicability)
    entries = entries_table(db, rules.eligibility, problem.target_cohort, problem.outcome_cohort)
    reasons = rules.reasons
    weights = {
        one: Weight(slope, terms.offsets[one], terms.cubes.get(one, ()), terms.steps.get(one, ()))
        for one, slope in terms.slopes.items()
    }
    for column in np.flatnonzero(np.isfinite(applicability.bounds).all(axis=1)).tolist():
        covariate_id, (lowest, highest) = int(model.covariate_ids[column]), applicability.bounds[column]
        weights[covariate_id] = weights[covariate_id]._replace(lowest=lowest, highest=highest, reason=len(reasons))
        reasons.append(applicability.reason_for(column))
    about = f"{OPENING} It reads only, and gives each entry of the target cohort a risk, or the reason for none.\n"
    return about + risks_script(db, entries, covariates_of(problem), terms.intercept, weights, reasons)
