"""Comparisons that need a site's rows: between its models of one outcome, and within an automatic search."""

from collections.abc import Iterable
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from omop_plp._utils.grouping import grouped
from omop_plp._utils.records import Records
from omop_plp.evaluation.comparisons import agreement, paired_tests
from omop_plp.evaluation.estimate import NotEstimable
from omop_plp.models.assessment.population import Assessment
from omop_plp.models.model import Model
from omop_plp.models.preprocess.inputs import Inputs
from omop_plp.models.training.trainer import Trainer
from omop_plp.study.model_key import ModelKey

_MOST_SHUFFLED, _MOST_ROWS = 20, 5_000


# The parts of a key in which two models may differ and still have the same test rows.
COMPARED = ("covariate_set", "learner", "sampler")


class ComparedModel(NamedTuple):
    key: ModelKey
    scores: bytes  # of the tested rows, as float32
    tuning_score: float
    selected: list[list[int]]  # by fold
    is_existing: bool = False


def pair_table(models: list[ComparedModel], assessment: Assessment, tested: np.ndarray) -> Records:
    """Return paired tests between models that differ only in their covariate set, their learner or their sampler.

    An existing model is set against every learner, whatever its sampler.
    """
    predictions = {one.key: assessment.predictions(tested, np.frombuffer(one.scores, "<f4")) for one in models}
    table, existing = [], [one.key for one in models if one.is_existing]
    for part in COMPARED:
        for others, keys in _differing_in(part, (one.key for one in models if not one.is_existing)).items():
            if part == "learner":
                keys = [*(key for key in existing if key.problem == others.problem), *keys]
            try:
                found = paired_tests({getattr(key, part): predictions[key] for key in keys}) if len(keys) > 1 else []
            except NotEstimable:
                return []
            if others != others.without_steps():
                # Two existing models have no sampler, so their pair is listed only without one.
                found = [
                    row for row in found if part != "learner" or row["sampler"] not in {key.learner for key in existing}
                ]
            table += [row | others._asdict() | {part: row["sampler"], "differs_in": part} for row in found]
    return table


def _differing_in(part: str, keys: Iterable[ModelKey]) -> dict[ModelKey, list[ModelKey]]:
    return grouped(keys, lambda key: key._replace(**{part: ""}))


def agreement_table(models: list[ComparedModel], trainer: Trainer) -> Records:
    """Return how far the selections of each sampler's best model agree, by fold, as in Demircioğlu (2024)."""
    best: dict[str, ComparedModel] = {}
    for one in (one for one in models if one.selected and all(one.selected)):
        name = one.key.sampler
        best[name] = max(best.get(name, one), one, key=lambda model: model.tuning_score)
    if len(best) < 2:
        return []
    columns = np.unique([column for one in best.values() for fold in one.selected for column in fold])
    correlations = np.abs(_correlations(trainer, columns))
    table: Records = []
    for (name, one), (other_name, other) in combinations(best.items(), 2):
        by_fold = [
            agreement(np.searchsorted(columns, ours), np.searchsorted(columns, theirs), correlations)
            for ours, theirs in zip(one.selected, other.selected, strict=True)
        ]
        means = {measure: float(np.mean([fold[measure] for fold in by_fold])) for measure in by_fold[0]}
        table.append({"sampler": other_name, "against": name, **means})
    return table


def overlap_table(strongest: dict[str, np.ndarray]) -> Records:
    sets = {family: set(columns.tolist()) for family, columns in strongest.items()}
    others = sets | {"all": set.intersection(*sets.values())}
    return [
        {
            "family": family,
            "against": against,
            "shared": len(sets[family] & others[against]),
            "listed": len(sets[family]),
        }
        for family, against in product(sets, others)
    ]


def permutation_table(model: Model, assessment: Assessment, tested: np.ndarray) -> Records:
    """Return the AUROC that is lost when each of the strongest covariates is shuffled among tested rows."""
    rng, rows = np.random.default_rng(assessment.method.seed), np.flatnonzero(tested)
    # Events are scarce, so they are the last to be left out.
    labels = assessment.population.labels[rows]
    rank_in_class = rng.random(len(rows)) * np.bincount(labels, minlength=2)[1 * labels]
    rows = np.sort(rows[np.argsort(rank_in_class)[:_MOST_ROWS]])
    cells = model.cells_in(assessment.data, assessment.population.rows[rows])

    def auroc(shuffled: int) -> float:
        return assessment.predictions(rows, model.predictor.log_odds(cells.shuffled(shuffled, rng))).ranking.auroc()

    try:
        whole = assessment.predictions(rows, model.predictor.log_odds(cells)).ranking.auroc()
    except NotEstimable:
        return []
    table = [
        {
            "covariate_id": int(model.covariate_ids[one]),
            "name": model.covariate_names[one],
            "auroc_lost": whole - auroc(one),
        }
        for one in np.argsort(-model.weights, kind="stable")[:_MOST_SHUFFLED].tolist()
    ]
    return sorted(table, key=lambda row: -row["auroc_lost"])


def _correlations(trainer: Trainer, columns: np.ndarray) -> np.ndarray:
    """Return the columns' correlations over the training rows, with each missing value at the mean."""
    centres = (trainer.moments.mean * trainer.design.is_imputed)[columns]
    rows = trainer.split.population.rows[trainer.split.is_training]
    cells = Inputs(columns, centres).read(trainer.design.cells, rows)
    matrix = cells.to_scipy(np.float64)
    means = np.asarray(matrix.mean(axis=0)).ravel()
    covariance = (matrix.T @ matrix).toarray() / cells.height - np.outer(means, means)
    spreads = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    return np.clip(covariance / np.outer(spreads, spreads), -1, 1)
