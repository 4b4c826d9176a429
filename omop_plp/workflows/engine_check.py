"""Runs the cases with known answers on a site's own engine."""

from omop_plp._utils.errors import InputError
from omop_plp.omop import known_answers
from omop_plp.omop.database.base import Database
from omop_plp.omop.database.connect import connect
from omop_plp.omop.database.engines.duck import Duck
from omop_plp.omop.database.literal_tables import use_literal_tables
from omop_plp.omop.database.site import Site
from omop_plp.workflows.database_check import Finding, Level
from omop_plp.workflows.load_study import load_study

_ADVICE = "Do not rely on results from this engine. Report this to the makers of omop-plp: it holds no patient data."


def check_engine(name: str, site: Site) -> list[Finding]:
    site = site.model_copy(update={"merge_periods": True})
    try:
        db = connect(site) if site.is_server else Duck(site, threads=1)
    except InputError as error:
        return [Finding(name, "error", "connection", str(error))]
    with db:
        return engine_findings(name, db)


def engine_findings(name: str, db: Database) -> list[Finding]:
    try:
        use_literal_tables(db, known_answers.TABLES)
    except InputError as error:
        remedy = "Check that the account may run queries and make temporary tables."
        return [Finding(name, "error", "engine", f"No temporary table could be made ({error}). {remedy}")]
    trial = known_answers.Trial(db, *load_study(known_answers.STUDY).cohort_problems)
    verdicts = {case.topic: _verdict(case, trial) for case in known_answers.CASES}
    return [Finding(name, level, f"engine, {topic}", text) for topic, (level, text) in verdicts.items()]


def _verdict(case: known_answers.Case, trial: known_answers.Trial) -> tuple[Level, str]:
    try:
        found = case.answer(trial)
    except InputError as error:
        return "error", f"{case.covers}: the case failed ({error}). {_ADVICE}"
    if found != case.expected:
        return "error", f"{case.covers}: the engine gave {found}, and the answer is {case.expected}. {_ADVICE}"
    return "ok", f"{case.covers}: as expected."
