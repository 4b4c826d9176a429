"""Summarises the paired tests between models that differ in one part of their key."""

import pandas as pd

from omop_plp.evaluation.across_models.sampling import UNSAMPLED
from omop_plp.evaluation.comparisons import compare
from omop_plp.evaluation.metrics import METRICS
from omop_plp.evaluation.predictions import Predictions

# A paired test with a lower q shows a clear difference.
CLEAR_Q = 0.05
_PAIR = ["differs_in", "compared", "against"]


def differences_table(one: Predictions, other: Predictions, are_risks: bool) -> pd.DataFrame:
    """Return each metric of the first predictions minus that of the second. Points have only the metrics of rank."""
    rows = [
        {"metric": name, **difference._asdict()}
        for name, difference in compare(one, other).items()
        if are_risks or not METRICS[name].needs_risks
    ]
    return pd.DataFrame(rows).drop(columns="note")


def both_ways(pairs: pd.DataFrame) -> pd.DataFrame:
    """Return each test once for each of its two models. The column `compared` names that model's side."""
    halves = [pairs.assign(compared=pairs.against)[:0]]
    for part, own in pairs.groupby("differs_in", sort=False):
        mirrored = own.assign(**{part: own.against}, against=own[part], value=0 - own.value)
        mirrored = mirrored.assign(lower=0 - own.upper, upper=0 - own.lower)
        halves += [half.assign(compared=half[part]) for half in (own, mirrored)]
    return pd.concat(halves, ignore_index=True)


def paired_tables(pairs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the tests of the AUROC, counted for each pair of samplers, covariate sets and learners.

    A pair of covariate sets or learners is listed once, with the one that has the higher median first. Its tests are
    those of the unsampled models, if there are any.
    """
    every = both_ways(pairs)
    tests = every.query("metric == 'auroc'").dropna(subset="value")
    is_clear = tests.q_value < CLEAR_Q
    tests = tests.assign(higher=is_clear & (tests.value > 0), lower_clearly=is_clear & (tests.value < 0))
    samplers = tests.query("differs_in == 'sampler'").groupby(["sampler", "against"], sort=False)

    tests = tests.query("differs_in != 'sampler'")
    is_unsampled = tests.sampler == UNSAMPLED
    tests = tests[is_unsampled | ~is_unsampled.groupby(tests.differs_in).transform("any")]
    median = tests.groupby(_PAIR).value.transform("median")
    tests = tests[(median > 0) | ((median == 0) & (tests.compared < tests.against))]
    groups = tests.groupby(_PAIR, sort=False)
    summary = groups.agg(
        tests=("value", "size"),
        median=("value", "median"),
        smallest=("value", "min"),
        largest=("value", "max"),
        clearly_higher=("higher", "sum"),
        clearly_lower=("lower_clearly", "sum"),
    )
    return {
        "paired_tests": every,
        "sampling_pairs": samplers.agg(tests=("higher", "size"), wins=("higher", "sum")).reset_index(),
        "comparisons": tests.drop(columns=["higher", "lower_clearly"]),
        "comparison_summary": summary.reset_index().sort_values(["differs_in", "median"], ascending=[True, False]),
    }
