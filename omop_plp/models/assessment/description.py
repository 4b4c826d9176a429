"""Builds the saved model and its rows of the results. A model may leave the site, so its summaries are rounded."""

import json
from typing import Any

import numpy as np

from omop_plp._utils.hashing import digest
from omop_plp._utils.records import Records, Row
from omop_plp._utils.rounding import DEFAULT_MINIMUM, rounded_share, rounded_side, short_settings, significant
from omop_plp.data.dataset import Dataset
from omop_plp.data.moments import Moments, share_spread
from omop_plp.evaluation.thresholds import learn_cutoffs
from omop_plp.models.assessment.population import Assessment
from omop_plp.models.calibration.correction import Correction
from omop_plp.models.learners.penalised import Ridge
from omop_plp.models.model import Columns, Model
from omop_plp.models.predictors import Curved, Hazards, Linear, MappedScore, Published
from omop_plp.models.preprocess.inputs import Inputs
from omop_plp.models.preprocess.standardising import Standardising
from omop_plp.models.rounding.steps import coarse_lower_bound, has_few_levels, on_grid, without_float_error
from omop_plp.models.rounding.trained import rounded_model
from omop_plp.models.summaries import Development
from omop_plp.models.training.recipe import Recipe
from omop_plp.models.training.split import Split, stated_test_fractions
from omop_plp.models.training.trainer import Trained
from omop_plp.study.model_key import ModelKey
from omop_plp.study.study import Design

_STRONGEST = 100
_ROUNDED_AWAY = (
    "The model is empty: its effects rest on so few events that they were rounded to zero. See training.rounding."
)


def model_of(trained: Trained, recipe: Recipe, assessment: Assessment) -> Model:
    """Return the model as it is saved, evaluated and sent."""
    settings, had_covariates = trained.tuned.best.settings, len(trained.inputs.columns) > 0
    can_travel = trained.predictor.is_data and not trained.predictor.holds_rows
    if is_rounded := trained.trainer.method.training.rounding and can_travel:
        trained = rounded_model(trained, _ridge_penalty(recipe, settings), recipe.learner.forced_columns)
        settings = _with_coarse_penalty(settings)
    trainer, split, data, columns = trained.trainer, trained.split, assessment.data, trained.inputs.columns
    labels, covariates = split.training_labels, data.design.covariate[columns]
    rows, log_odds = split.held_out_order[0], trained.held_out_corrected[0]
    case_mix: dict[str, float | None] = {
        item: float(significant(value if count is None else rounded_share(count, len(labels)), 3))
        for item, (value, count) in assessment.case_mix(split.is_training, log_odds).items()
    }
    training_rows, training_events = rounded_training_counts(split)
    case_mix["event rate"] = (
        float(significant(training_events / training_rows, 3)) if training_rows and training_events else None
    )
    # With few distinct risks, their spread is close to a count.
    digits = 1 if has_few_levels(log_odds) else 2
    case_mix["spread of the log-odds"] = float(significant(log_odds.std().round(9), digits))
    development = Development(
        sampling="applied" if recipe.sampler.is_needed(int(labels.sum()), len(labels)) else "none",
        settings=short_settings(settings),
        training_rows=training_rows,
        training_events=training_events,
        fewest_people=coarse_lower_bound(trained.fewest_people),
        rounded=is_rounded,
        note=trained.note or (_ROUNDED_AWAY if had_covariates and not len(columns) else ""),
        holds_rows=trained.predictor.holds_rows,
        case_mix=case_mix,
        cutoffs=learn_cutoffs(assessment.predictions(rows, log_odds), split.fold[rows]),
    )
    unit, days = recipe.remedy.standardising_period, split.population.index_day[split.is_training]
    return Model(
        trained.predictor,
        described_columns(data, trained.inputs, trainer.moments, len(labels)),
        trained.correction,
        ModelKey(assessment.database, **assessment.problem.key._asdict(), **recipe.labels),
        Design.of(trainer.method, data.problem_reading(assessment.problem, covariates), recipe),
        development,
        standardising=Standardising.of(unit, days, data.design, trainer.moments, columns) if unit else None,
    )


def described_columns(data: Dataset, inputs: Inputs, moments: Moments, rows: int) -> Columns:
    """Return the columns that a model reads, with their rounded moments over this many training rows."""
    columns = inputs.columns
    having, mean, spread, _, behind = (part[columns] for part in moments)
    counted = np.maximum(np.where(data.design.is_imputed[columns], having, rows), 1)
    # The mean and the spread of a column of 0 and 1 follow from its rounded count.
    is_binary = np.isclose(spread**2, mean * (1 - mean), rtol=1e-9)
    shares = rounded_share(np.round(mean * counted), counted)
    # One person moves a mean by about this much, and most where few differ from the rest.
    one_person = spread / np.sqrt(counted * np.maximum(behind, 1))
    return Columns(
        ids=data.covariate_ids[data.design.covariate[columns]],
        names=[data.design_name(column) for column in columns.tolist()],
        is_indicator=data.design.is_indicator[columns],
        medians=inputs.medians,
        scales=np.ones(len(columns)),
        means=np.where(
            is_binary,
            significant(shares, 3),
            on_grid(mean, np.maximum(DEFAULT_MINIMUM * one_person, np.abs(mean) / 1e9)),
        ),
        spreads=np.where(is_binary, significant(share_spread(shares), 3), significant(spread, 2)),
    )


def rounded_training_counts(split: Split) -> list[int | None]:
    """Return the training rows and events as an export shows them. A second rounding would narrow the counts down."""
    fractions, (events, rows), step = stated_test_fractions(split.method.split), split.training_counts, DEFAULT_MINIMUM
    shown = [
        rounded_side(rows, len(split.labels), fractions["rows"], False, step, step),
        rounded_side(events, split.labels.sum(), fractions["events"], False, step, step),
    ]
    return [None if np.isnan(count) else int(count) for count in shown]


def _ridge_penalty(recipe: Recipe, settings: dict[str, Any]) -> float:
    l1_ratio = 0 if isinstance(recipe.learner, Ridge) else settings.get("l1_ratio", 1)
    return float(settings.get("lambda", 0) * (1 - l1_ratio))


def _with_coarse_penalty(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the settings with lambda as 1 or 3 times a power of ten. The path starts from a covariate's counts."""
    if not settings.get("lambda"):
        return settings
    return settings | {"lambda": float(significant(10 ** (np.round(2 * np.log10(settings["lambda"])) / 2), 1))}


def model_row(model: Model) -> Row:
    """Return a model's row of the table `models`, but for what only its folder knows."""
    return (
        model.key._asdict()
        | model.development.model_dump(exclude={"case_mix", "cutoffs"})
        | {
            "settings": json.dumps(model.development.settings),
            "covariates": len(model.covariate_ids),
            # Tells two models of one name apart.
            "fit": digest(*_parameters(model))[:12],
            "correction_intercept": model.correction.intercept,
            "correction_slope": model.correction.slope,
        }
    )


def _parameters(model: Model) -> list[object]:
    predictor = model.predictor
    mapping = [predictor.mapping.model_dump_json()] if isinstance(predictor, MappedScore) else []
    mapping += [predictor.formula.model_dump_json()] if isinstance(predictor, Published) else []
    return [predictor.importance.round(9).tolist(), model.covariate_ids.tolist(), model.correction, *mapping]


def strongest(model: Model) -> Records:
    """Return a model's rows of the table `importance`.

    A linear or Cox model has every coefficient, on its covariate's own scale. Where a sum of terms gives the risk,
    a row of rank 0 holds the intercept. Any other model has its strongest covariates.
    """
    predictor, columns, weights = Curved.parts(model.predictor)[0], model.columns, model.weights
    importance, listed = model.predictor.importance, np.argsort(-weights, kind="stable")
    if predictor.measure.endswith("coefficient"):
        importance = importance / columns.scales
    if isinstance(predictor, Linear):
        importance = model.correction.slope * importance
    if not isinstance(predictor, Linear | Hazards):
        listed = listed[:_STRONGEST]
        importance = significant(importance, 2) if model.development.rounded else importance
    rows: Records = [
        {
            "rank": rank,
            "covariate_id": int(columns.ids[column]),
            "name": columns.names[column],
            "measure": predictor.measure,
            "importance": float(without_float_error(importance[column])),
            "weight": float(weights[column]),
            "value_if_missing": float(columns.medians[column]) or None,
        }
        for rank, column in enumerate(listed, start=1)
    ]
    rows, cubes_at_medians = _with_cubes(model, rows, listed)
    if (at_medians := _score_at_medians(model)) is None:
        return rows
    # Rounded to a fixed place, since the terms may cancel.
    intercept = round(at_medians - float(importance @ columns.medians) - cubes_at_medians, 11) + 0.0
    first: Row = {
        "rank": 0,
        "covariate_id": 0,
        "name": "(intercept)",
        "measure": predictor.measure,
        "importance": intercept,
    }
    return [first | {"weight": None, "value_if_missing": None}, *rows]


def _with_cubes(model: Model, rows: Records, listed: np.ndarray) -> tuple[Records, float]:
    """Return the rows with each spline's cubes after its covariate, and what all cubes add at the medians."""
    if not isinstance(curved := model.predictor, Curved):
        return rows, 0.0
    factor = model.correction.slope if isinstance(curved.members[0], Linear) else 1.0
    cubes, found, at_medians = curved.cubes(model.columns.medians, factor), list[Row](), 0.0
    for row, column in zip(rows, listed.tolist(), strict=True):
        found.append(row)
        median = float(model.columns.medians[column])
        for cube in cubes.get(column, ()):
            at_medians += cube.at(median)
            of_cube: Row = {
                "name": f"max({row['name']} {'+' if cube.knot < 0 else '-'} {abs(cube.knot):.11g}, 0)^3",
                "importance": float(without_float_error(cube.coefficient)),
                "weight": None,
                "value_if_missing": float(without_float_error(max(median - cube.knot, 0) ** 3)) or None,
            }
            found.append(row | of_cube)
    return [row | {"rank": rank} for rank, row in enumerate(found, start=1)], at_medians


def _score_at_medians(model: Model) -> float | None:
    """Return the log-odds, or the log cumulative hazard, of a row with no covariate and every value at its median.
    Return None if the risk does not follow from one sum of terms."""
    predictor, correction = Curved.parts(model.predictor)[0], model.correction
    if isinstance(predictor, Linear):
        return float(correction.intercept + correction.slope * predictor.intercept)
    if isinstance(predictor, Hazards) and len(predictor.intercepts) == 1 and correction == Correction():
        return float(predictor.intercepts[0] + np.log(max(predictor.baselines.sum(), 1e-300)))
    return None
