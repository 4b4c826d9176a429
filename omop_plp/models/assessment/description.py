"""A trained model with what it says of itself. It travels, so whatever it says of its development data is rounded."""

import json
from typing import Any

import numpy as np

from omop_plp._utils.hashing import digest
from omop_plp._utils.records import Records
from omop_plp._utils.rounding import rounded, rounded_share, short_settings, significant
from omop_plp.data.moments import share_spread
from omop_plp.evaluation.thresholds import learn_cutoffs
from omop_plp.models.assessment.population import Assessment
from omop_plp.models.model import Columns, Model
from omop_plp.models.preprocess.standardising import Standardising
from omop_plp.models.training.recipe import Recipe
from omop_plp.models.training.trainer import Trained
from omop_plp.study.document import Received
from omop_plp.study.settings import STEPS

_STRONGEST = 100


def steps_of(recipe: Recipe) -> dict[str, Any]:
    """The lists of a study of this one recipe."""
    return {name: [entry] for name, entry in zip(STEPS, recipe.entries, strict=True)}


def model_of(trained: Trained, recipe: Recipe, assessment: Assessment, database: str, outcome: str) -> Model:
    trainer, data, columns = trained.trainer, assessment.data, trained.inputs.columns
    labels, (having, mean, spread, is_binary, _) = trainer.training_labels, (part[columns] for part in trainer.moments)
    shares, covariates = rounded_share(having, len(labels)), data.design.covariate[columns]
    described = Columns(
        ids=data.covariate_ids[covariates],
        names=[data.design_name(column) for column in columns.tolist()],
        is_indicator=data.design.is_indicator[columns],
        medians=trained.inputs.medians,
        scales=np.ones(len(columns)),
        means=significant(np.where(is_binary, shares, mean), 3),
        spreads=significant(np.where(is_binary, share_spread(shares), spread), 3),
    )
    rows, log_odds = trainer.held_out_order[0], trained.held_out_corrected[0]
    development = {
        "developed_on": database,
        "outcome": outcome,
        **recipe.labels,
        "sampling": "applied" if recipe.sampler.is_needed(int(labels.sum()), len(labels)) else "none",
        "settings": short_settings(trained.tuned.best.settings),
        "training_rows": rounded(len(labels)),
        "training_events": rounded(int(labels.sum())),
        "fewest_people": trained.fewest_people,
        "holds_rows": trained.predictor.holds_rows,
        "case_mix": {
            item: float(significant(value if count is None else rounded_share(count, len(labels)), 3))
            for item, (value, count) in assessment.case_mix(trainer.is_training, log_odds).items()
        },
        "cutoffs": learn_cutoffs(assessment.predictions(rows, log_odds), trainer.fold[rows]),
    }
    others = set(trainer.study.outcomes) - {outcome}
    study = trainer.study.model_dump(mode="json", exclude={"name": True, "outcomes": others}) | steps_of(recipe)
    unit, days = recipe.remedy.standardising_period, trainer.population.index_day[trainer.is_training]
    return Model(
        trained.predictor,
        described,
        trained.correction,
        Received(data.study_reading(study, covariates)),
        development,
        standardising=Standardising.of(unit, days, data.design, trainer.moments, columns) if unit else None,
    )


def model_row(model: Model) -> dict[str, Any]:
    """A model's row of the table `models`, but for what only its folder knows."""
    return model.development | {
        "settings": json.dumps(model.development.get("settings", {})),
        "covariates": len(model.covariate_ids),
        # Tells two models of one name apart.
        "fit": digest(model.predictor.importance.round(9).tolist(), model.covariate_ids.tolist(), model.correction)[
            :12
        ],
        "correction_intercept": model.correction.intercept,
        "correction_slope": model.correction.slope,
    }


def strongest(model: Model) -> Records:
    importance, weights = model.predictor.importance, model.weights
    if model.predictor.measure.endswith("coefficient"):
        importance = importance / model.columns.scales
    return [
        {
            "rank": rank,
            "covariate_id": int(model.covariate_ids[column]),
            "name": model.covariate_names[column],
            "measure": model.predictor.measure,
            "importance": float(importance[column]),
            "weight": float(weights[column]),
        }
        for rank, column in enumerate(np.argsort(-weights, kind="stable")[:_STRONGEST], start=1)
    ]
