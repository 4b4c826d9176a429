"""Why a task was not done.

A site's own results give the reason in full. Only the cause leaves the site, with the fixed sentence below, so no
wording of a reason can reveal a count.
"""

from typing import Literal, NamedTuple

Cause = Literal[
    "few_training_events",
    "few_test_events",
    "few_external_events",
    "no_test_rows",
    "short_follow_up",
    "unfilled_folds",
    "few_sites",
    "trained_here",
    "other_covariates",
    "not_scored",
    "not_updated",
    "not_possible",
    "no_entries",
    "not_honoured",
    "out_of_memory",
    "error",
]

SHARED_REASONS: dict[Cause, str] = {
    "few_training_events": "the training rows have too few events or non-events for minimum_events.training",
    "few_test_events": "the test rows have too few events for minimum_events.test",
    "few_external_events": "it has too few events for minimum_events.external",
    "no_test_rows": "no row is in the test period",
    "short_follow_up": "nobody was followed to the end of the risk window",
    "unfilled_folds": "too few persons have the rarer class to fill the folds",
    "few_sites": "too few sites have rows to pool, or a model that may be sent and ranks people better than chance",
    "trained_here": "the model was developed on these rows, so its test set is the honest estimate",
    "other_covariates": "the data lack one of the model's covariate families, or define it differently",
    "not_scored": "a term of the model matches nothing in these data, or refuses some of their values",
    "not_updated": "the model could not be updated on these data",
    "not_possible": "this learner, sampler or remedy cannot be used on these data; the site's own results say why",
    "no_entries": "the target cohort has no entry here within the problem's limits",
    "not_honoured": "the design has a setting that cannot be honoured; the site's own results say which",
    "out_of_memory": "it ran out of memory",
    "error": "it ended with an error; the site's own log has the details",
}


class Skip(NamedTuple):
    cause: Cause
    reason: str  # It may hold counts, so it stays at the site.

    @classmethod
    def because(cls, cause: Cause) -> "Skip":
        return cls(cause, SHARED_REASONS[cause])


def too_few_external_events(events: int, least: int) -> Skip | None:
    reason = f"it has {events} events, and minimum_events.external is {least}"
    return Skip("few_external_events", reason) if events < least else None
