"""Sets each range in a rounded report beside the exact figure of the results folder."""

import pandas as pd

from omop_plp.results.report.page import report_tables
from omop_plp.results.tables import EVALUATION, POPULATION
from omop_plp.study.model_key import MODEL
from omop_plp.workflows.gathering import gathered

_KEYS = [*EVALUATION, *POPULATION, "metric", "grouping", "group", "threshold", "period", "update", "item", "name"]
_KEYS += ["characteristic", "kind", "level", "rule", "against", "differs_in"]


def ranges_beside_exact(results):
    """Return a row for each end of a range: its `table` and `column`, the `end`, the `exact` figure, and `holds`."""
    shown, found = report_tables(gathered(results, None)), []
    stored = {name: results.table(name) for name in shown if (results.folder / f"{name}.csv").exists()}
    stored["paired_tests"] = stored["pairs"]
    stored["tuning"] = stored["tuning"].query("chosen")[[*MODEL, "cv_auroc", "chosen"]]
    learnt = results.table("cutoffs").assign(rule=lambda table: "learnt: " + table.rule)
    stored["flagging"] = pd.concat([results.table("thresholds").assign(rule="set by the study"), learnt])
    for name, exact in stored.items():
        keys = [key for key in dict.fromkeys([*_KEYS, "chosen"]) if key in exact and key in shown[name]]
        ends = [*shown[name].filter(regex="_(least|most)$")]
        both = shown[name][[*keys, *ends]].merge(exact.drop_duplicates(keys, keep=False), on=keys)
        for end in ends:
            column, side = end.rsplit("_", 1)
            own = both[[end, column]].dropna().set_axis(["end", "exact"], axis=1).astype(float)
            gap = (own.exact - own.end) * (1 if side == "least" else -1)
            found.append(own.assign(table=name, column=end, holds=gap >= -1e-9, of=both.get("metric", "")))
    return pd.concat(found, ignore_index=True)
