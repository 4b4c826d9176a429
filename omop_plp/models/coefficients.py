"""A model's coefficients as a table from which its risks can be worked out."""

from omop_plp._utils.errors import InputError
from omop_plp._utils.records import Records, Row
from omop_plp.models.assessment.description import strongest
from omop_plp.models.model import Model
from omop_plp.models.predictors import Curved, Hazards, MappedScore, Points, Published

COLUMNS = ("term", "covariate_id", "name", "at", "coefficient", "value_if_missing")


def coefficient_rows(model: Model) -> tuple[str, Records]:
    """Return the link, and a row for the intercept and for each term."""
    predictor, columns = model.predictor, model.columns
    if isinstance(predictor, Published | MappedScore):
        raise InputError("This model's terms are as you stated them. For a table of them, convert it to a .csv file.")
    listed = [] if isinstance(predictor, Points) else strongest(model)
    if model.standardising or not (isinstance(predictor, Points) or (listed and listed[0]["rank"] == 0)):
        raise InputError(
            f"The risk of the model '{model.key.learner}' is not one sum of terms, so it has no coefficients. "
            "Its 'weights' give the importance of each covariate."
        )

    def row(term: str, column: int, coefficient: float, at: float | None = None) -> Row:
        term, at = ("has_value", None) if columns.is_indicator[column] else (term, at)
        cells = (term, int(columns.ids[column]), columns.names[column], at, coefficient, float(columns.medians[column]))
        return dict(zip(COLUMNS, cells, strict=True))

    if isinstance(predictor, Points):
        intercept = model.correction.intercept + model.correction.slope * predictor.intercept
        of_a_point = model.correction.slope * predictor.log_odds_of_a_point
        terms = [
            row("below" if is_below else "at_least", column, of_a_point * points, cut)
            for column, cut, is_below, points in predictor.items
        ]
    else:
        intercept, terms = float(listed[0]["importance"]), []  # type: ignore[arg-type]
        cubes = predictor.cubes(columns.medians, 1.0) if isinstance(predictor, Curved) else {}
        # They are listed by weight, with each spline's cubes after its covariate.
        coefficients = (float(one["importance"]) for one in listed[1:])  # type: ignore[arg-type]
        for column in (-model.weights).argsort(kind="stable").tolist():
            terms.append(row("value", column, next(coefficients)))
            terms += [row("cube", column, next(coefficients), cube.knot) for cube in cubes.get(column, ())]
    link = "cumulative_hazard" if isinstance(Curved.parts(predictor)[0], Hazards) else "logistic"
    first = dict(zip(COLUMNS, ("intercept", 0, "(intercept)", None, intercept, 0.0), strict=True))
    return link if model.gives_risks else "none", [first, *terms]
