"""The shared tables of a model's instability. They hold no count, and Monte Carlo error warrants only two digits."""

import pandas as pd

from omop_plp._utils.rounding import rounded, significant
from omop_plp.results.sharing.disclosure.counts import is_few
from omop_plp.results.sharing.disclosure.gate import Gate


def instability(gate: Gate) -> pd.DataFrame:
    table = _of_many_risks(gate, "instability")
    return table.assign(value=significant(table.value, 2).mask(_rests_on_few(gate, table, "behind")))


def instability_groups(gate: Gate) -> pd.DataFrame:
    table = _of_many_risks(gate, "instability_groups")
    table = table[~_rests_on_few(gate, table, "rows")]
    return table.assign(**{name: significant(table[name], 2) for name in ("predicted", "lower", "upper", "mape")})


def _of_many_risks(gate: Gate, name: str) -> pd.DataFrame:
    return gate.of_split(name, "cv").query("not is_solvable")


def _rests_on_few(gate: Gate, table: pd.DataFrame, column: str) -> pd.Series:
    return is_few(rounded(table[column], gate.minimum), table.least, gate.minimum)
