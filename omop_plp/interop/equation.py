"""A linear, Cox or points model as a list of terms that a reader can add up, and that list as CSV."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from omop_plp._utils.errors import InputError
from omop_plp._utils.rounding import significant
from omop_plp._utils.spreadsheets import rows_to_csv
from omop_plp.evaluation.calibration import expit, logit
from omop_plp.interop.covariate_kinds import definitions_of, flag_columns
from omop_plp.interop.intended_use import intended_use
from omop_plp.interop.linear import Terms
from omop_plp.models.calibration.correction import Correction
from omop_plp.models.drift.applicability import Applicability
from omop_plp.models.model import Model
from omop_plp.models.predictors import Curved, Hazards, Linear, MappedScore, Points, Published
from omop_plp.models.predictors.mapped import is_below_table, mapped_log_odds
from omop_plp.models.predictors.published import outside_range

Kind = Literal["value", "has_value", "cube", "at_least", "below", "log", "power"]
Link = Literal["logistic", "cumulative_hazard", "table"]

_MOST_TOTALS = 1000
OPENING = "term,covariate_id,"
_COLUMNS = (
    *("term", "covariate_id", "name", "at", "coefficient", "points"),
    *("value_if_missing", "lowest", "highest", "link", "risk", "meaning"),
)
_OF_TRANSFORMATIONS = ("power", "floor", "ceiling")
FORMULAS: dict[Link, str] = {
    "logistic": "1 / (1 + exp(-sum))",
    "cumulative_hazard": "1 - exp(-exp(sum))",
    "table": "the one listed for the highest threshold that the sum reaches",
}
_MEANINGS: dict[Kind, str] = {
    "value": "Add the coefficient times the value.",
    "has_value": "Add the coefficient if there is a value.",
    "cube": "Add the coefficient times max(value - at, 0)^3.",
    "at_least": "Add the coefficient if value >= at.",
    "below": "Add the coefficient if value < at.",
    "log": "Add the coefficient times ln(value - at).",
    "power": "Add the coefficient times (value - at)^power.",
}


class Term(NamedTuple):
    kind: Kind
    covariate_id: int
    coefficient: float
    at: float | None = None  # a knot or a cut-point
    points: int | None = None
    power: float | None = None
    # The value is first held between these.
    floor: float | None = None
    ceiling: float | None = None


class Covariate(NamedTuple):
    name: str
    is_flag: bool  # it is 1 or absent, or the model reads only whether it has a value
    value_if_missing: float = 0.0
    # A value outside these gets no risk, for this reason.
    lowest: float | None = None
    highest: float | None = None
    reason: str = ""
    is_required: bool = False  # a person without a value gets no risk


class Equation(NamedTuple):
    """The link turns the sum of the intercept and the terms into the risk."""

    link: Link
    intercept: float
    terms: list[Term]
    covariates: dict[int, Covariate]
    risk_by_total: dict[int, float]  # of a score whose terms have points
    risk_from: dict[float, float]  # for the link "table": the risk from each sum up to the next, in order

    @classmethod
    def of(cls, model: Model) -> "Equation":
        if model.standardising:
            raise InputError("A model that standardises each period has no fixed equation. Use it through 'predict'.")
        if isinstance(model.predictor, Published):
            return _of_published(model, model.predictor)
        risk_from, (link, model) = _risk_table(model), _as_linear(model)
        sums, covariates = Terms.of(model), _covariates(model)
        if isinstance(score := model.predictor, Points):
            risks = score.risk_by_total(model.correction)
            return cls(link, sums.intercept, _items(model, score), covariates, risks, risk_from)
        intercept, terms = sums.intercept, []
        for own, covariate in covariates.items():
            cubes, missing = sums.cubes.get(own, []), covariate.value_if_missing
            if_missing = sums.slopes[own] * missing + sum(cube.at(missing) for cube in cubes)
            intercept -= if_missing
            is_indicator = model.columns.is_indicator[model.covariate_ids == own]
            if not is_indicator.all():
                terms.append(Term("value", own, _short(sums.slopes[own])))
            terms += [Term("cube", own, _short(cube.coefficient), cube.knot) for cube in cubes]
            if is_indicator.any():
                terms.append(Term("has_value", own, round(sums.offsets[own] + if_missing, 12)))
        return cls(link, round(intercept, 12), terms, covariates, {}, risk_from)


def equation_csv(model: Model) -> bytes:
    """Return a row for the intercept and for each term. The first row also says what the model is for."""
    equation, about = Equation.of(model), " ".join(f"{title}: {text}" for title, text in intended_use(model).items())
    first = {
        "term": "intercept",
        "name": "(intercept)",
        "coefficient": _short(equation.intercept),
        "link": equation.link,
        "meaning": f"The risk is {FORMULAS[equation.link]}, where the sum is of this coefficient and the terms. "
        f"An absent value counts as value_if_missing. If that is blank, or if a value is outside lowest to highest, "
        f"there is no risk. {about}",
    }
    rows = [
        {"term": term.kind, "link": equation.link, "meaning": _MEANINGS[term.kind]}
        | term._asdict()
        | (covariate := equation.covariates[term.covariate_id])._asdict()
        | ({"value_if_missing": None} if covariate.is_required else {})
        for term in equation.terms
    ]
    rows += [
        {"term": "risk", "at": start, "link": equation.link, "risk": risk, "meaning": "The risk if sum >= at."}
        for start, risk in equation.risk_from.items()
    ]
    if not isinstance(model.predictor, Published):
        return rows_to_csv(_COLUMNS, [first, *rows])
    rules = "A value is first held between any floor and ceiling."
    return rows_to_csv((*_COLUMNS, *_OF_TRANSFORMATIONS), [first | {"meaning": f"{first['meaning']} {rules}"}, *rows])


def _of_published(model: Model, published: Published) -> Equation:
    formula, ids, covariates = published.formula, model.covariate_ids.tolist(), {}
    (link, intercept, factor), totals, is_score = published.linked(model.correction), {0}, not formula.constant
    for one in formula.inputs:
        own = [part for part in formula.parts if part.column in one.columns]
        is_score &= all(
            part.coefficient.is_integer() and (one.kind != "number" or part.kind in ("at_least", "below"))
            for part in own
        )
        if is_score:
            weights = [part.coefficient for part in own]
            options = (
                published.options(one.columns[0])
                if one.kind == "number"
                else weights
                if one.levels
                else [0, sum(weights)]
            )
            totals = {total + int(points) for total in totals for points in options}
            is_score = len(totals) <= _MOST_TOTALS
        for place, column in enumerate(one.columns):
            if_missing = float(place == one.if_missing) if one.levels else one.if_missing or 0.0
            is_required = one.presence is not None and one.if_missing is None
            lowest, highest = one.range or (None, None)
            name, reason = model.covariate_names[column], outside_range(one.name)
            covariates[ids[column]] = Covariate(
                name, one.kind != "number", if_missing, lowest, highest, reason, is_required
            )
    terms = [
        Term(
            covariate_id=ids[part.column],
            coefficient=_short(factor * part.coefficient),
            points=int(part.coefficient) if is_score else None,
            **part.model_dump(exclude={"column", "coefficient"}),
        )
        for part in formula.parts
    ]

    def risks(sums: np.ndarray) -> list[float]:
        return list(map(_short, expit(model.correction.apply(mapped_log_odds(formula.risk, sums)))))

    listed, starts = np.array(sorted(totals) if is_score else [], int), sorted(formula.risk.table or ())
    listed = listed[~is_below_table(formula.risk, listed)]
    by_total = dict(zip(listed.tolist(), risks(listed), strict=True))
    return Equation(
        link, _short(intercept), terms, covariates, by_total, dict(zip(starts, risks(np.array(starts)), strict=True))
    )


def _as_linear(model: Model) -> tuple[Link, Model]:
    """Return the link, and the model with the sum that the link takes as its log-odds."""
    predictor, splines = Curved.parts(model.predictor)
    if not isinstance(predictor, Hazards | MappedScore):
        return "logistic", model
    if isinstance(predictor, MappedScore) and predictor.mapping.table:
        linear = Linear(predictor.intercept, predictor.coefficients)
        return "table", replace(model, predictor=linear, correction=Correction())
    if model.correction != Correction() or (isinstance(predictor, Hazards) and len(predictor.intercepts) > 1):
        raise InputError(
            "The risk of a Cox model with a competing event, or of one that was recalibrated, is not one sum of terms. "
            "Use it through 'predict'."
        )
    if isinstance(predictor, Hazards):
        level, slope = float(predictor.intercepts[0] + np.log(max(predictor.baselines.sum(), 1e-300))), 1.0
    else:
        mapping = predictor.mapping
        assert mapping.baseline_survival and mapping.slope and mapping.intercept is not None
        slope = mapping.slope
        level = float(np.log(-np.log(mapping.baseline_survival)) + mapping.intercept + slope * predictor.intercept)
    return "cumulative_hazard", replace(
        model, predictor=Curved.of(Linear(level, slope * predictor.importance), splines)
    )


def _risk_table(model: Model) -> dict[float, float]:
    table = model.predictor.mapping.table if isinstance(model.predictor, MappedScore) else None
    log_odds = model.correction.apply(np.array([logit(risk) for risk in (table or {}).values()]))
    return dict(sorted(zip(table or {}, map(_short, expit(log_odds)), strict=True)))


def _covariates(model: Model) -> dict[int, Covariate]:
    applicability, is_flag, columns = Applicability(model), flag_columns(model), model.columns
    covariates: dict[int, Covariate] = {}
    ages = [one for one, definition in definitions_of(model).items() if definition.name == "age"]
    for column, covariate_id in enumerate(columns.ids.tolist()):
        if columns.is_indicator[column]:
            covariates.setdefault(covariate_id, Covariate(columns.names[column], True))
            continue
        covariate = Covariate(columns.names[column], bool(is_flag[column]), float(columns.medians[column]))
        if np.isfinite(bounds := applicability.bounds[column]).all() and not covariate.is_flag:
            lowest, highest = map(_short, bounds)
            covariate = covariate._replace(lowest=lowest, highest=highest, reason=applicability.reason_for(column))
        if covariate_id in ages:
            youngest, oldest = applicability.ages
            covariate = covariate._replace(
                lowest=max(youngest, covariate.lowest or 0),
                highest=min(oldest, covariate.highest or oldest),
                reason=applicability.reason_for(column),
                is_required=applicability.needs_birth_year,
            )
        covariates[covariate_id] = covariate
    return covariates


def _items(model: Model, score: Points) -> list[Term]:
    of_a_point, terms = model.correction.slope * score.log_odds_of_a_point, []
    for column, cut, is_below, points in score.items:
        term = Term("at_least", int(model.covariate_ids[column]), _short(of_a_point * points), cut, points)
        if model.columns.is_indicator[column]:
            term = term._replace(kind="has_value", at=None)
        terms.append(term._replace(kind="below") if is_below else term)
    return terms


def _short(number: float) -> float:
    """Return the number without the error of floating-point arithmetic."""
    return float(significant(number, 14)) + 0.0
