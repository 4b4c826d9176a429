"""Writes the page. It holds nothing that the model's own file does not."""

from dataclasses import asdict
from pathlib import Path

from omop_plp._utils.html import html_templates
from omop_plp.interop.calculator import chart
from omop_plp.interop.calculator.questions import questions_of
from omop_plp.interop.equation import FORMULAS, Equation
from omop_plp.interop.intended_use import intended_use
from omop_plp.models.model import Model

OPENING = "<!DOCTYPE html>\n<!-- A calculator written by omop-plp. -->\n"


def calculator_page(model: Model) -> bytes:
    equation = Equation.of(model)
    questions = questions_of(model, equation)
    for_the_script = {
        "link": equation.link,
        "intercept": equation.intercept,
        "terms": [
            term._asdict()
            | {"id": str(term.covariate_id), "if_missing": equation.covariates[term.covariate_id].value_if_missing}
            for term in equation.terms
        ],
        "risk_by_total": equation.risk_by_total,
        "risk_from": list(equation.risk_from.items()),
        "questions": list(map(asdict, questions)),
    }
    environment = html_templates(Path(__file__).parent / "templates")
    environment.filters["number"] = chart.number
    page = environment.get_template("page.html").render(
        outcome=model.key.outcome,
        about=intended_use(model),
        questions=questions,
        equation=equation,
        formula=FORMULAS[equation.link],
        intercept=chart.number(equation.intercept, digits=chart.COEFFICIENT_DIGITS),
        entries=chart.entries_of(equation),
        risks=chart.risks_of(equation),
        for_the_script=for_the_script,
    )
    return (OPENING + page).encode()
