"""The bundled studies, and their findings."""

from pathlib import Path
from typing import Any

import pandas as pd
import yaml

import omop_plp as plp
from benchmarks.harness import RADIOMICS, Bench, fresh_folder, run, show
from omop_plp._utils import bundled
from omop_plp.evaluation.across_models.sampling import choice_of
from omop_plp.results.report.page import report_tables
from omop_plp.workflows.gathering import Gathering


def yang(bench: Bench) -> None:
    """The whole design on four sites: every outcome, sampler and learner, each model validated on the other three."""
    show("four sites", str(run(_study("yang2024"), bench.sites(4, seed=0), out := fresh_folder("yang"), "--jobs=2")))
    yang_findings(out)


def yang_findings(folder: Path) -> None:
    changes, choices = _report(folder, "sampling_changes", "sampler_choices")
    changes["sampling"] = changes.sampler.str.partition(":")[0]
    keys = ["split", "learner", "sampling"]
    pooled = changes.groupby(keys).auroc_change.agg(comparisons="count", change="median", largest_loss="min")
    balanced = changes[changes.sampler.str.endswith(":1")].groupby(keys)
    at_one_to_one = balanced[["auroc_change", "observed_expected_uncorrected", "observed_expected"]].median()
    _print(pooled.join(at_one_to_one.add_suffix(" at 1:1")).reset_index())
    _print(pd.DataFrame({"learner": name} | choice_of(own)._asdict() for name, own in choices.groupby("learner")))
    unsampled = plp.Results(folder).metrics.query("sampler == 'none' and split == 'test' and metric == 'auroc'")
    _print(unsampled.groupby("learner").value.median().reset_index(name="unsampled auroc"))


def ke(bench: Bench) -> None:
    """Five samplers by five learners, on a simulated table of the paper's size and event rate."""
    show(
        "30,619 operations",
        str(run(_study("ke2024"), bench.tables("surgery", 30_619), out := fresh_folder("ke"), "--jobs=2")),
    )
    tested = plp.Results(out).metrics.query("split == 'test'")
    for metric in ("auroc", "auprc", "observed_expected"):
        _print(tested[tested.metric == metric].pivot(index="sampler", columns="learner", values="value").reset_index())
    _print(
        plp.Results(out).table("pairs").query("against == 'none' and q_value < 0.05"), "learner|sampler|metric|value"
    )


def demircioglu(bench: Bench) -> None:
    """Nineteen samplers on the four real tables."""
    results = plp.run("demircioglu2024", RADIOMICS, fresh_folder("demircioglu"), report=False, quiet=True)
    # The shared report rounds the AUROCs of such small tables enough to change their ranks.
    _print(report_tables(Gathering(results, None).local())["sampling_ranks"])
    _print(results.table("agreement").describe().reset_index())


def datta(bench: Bench) -> None:
    """The paper's five models on tables of its size with a known hazard, and on one large one."""
    for rows, count in ((756, 10), (10_000, 1)):
        tables, found = bench.tables("proteins", rows, count), []
        (fresh,) = bench.tables("proteins", 20_000, seed=bench.seed + 1)
        for table in tables:
            results = plp.run("datta2019", {"a": table}, fresh_folder("datta"), report=False, quiet=True)
            validated = plp.validate(
                results.folder, {"b": fresh}, fresh_folder("datta-validated"), report=False, quiet=True
            )
            cut = (
                validated.table("cutoffs")
                .query("rule == 'mean'")
                .melt(["learner", "sampler"], ["sensitivity", "specificity"], "metric")
            )
            found.append(
                pd.concat([validated.metrics, cut])
                .query("metric in ('auroc', 'uno_c', 'observed_expected', 'sensitivity', 'specificity')")
                .assign(table=table.stem)
            )
        scores = pd.concat(found).pivot(index=["learner", "sampler", "table"], columns="metric", values="value")
        gains = scores.auroc - scores.auroc["coxnet", "none"].reindex(scores.index, level="table")
        show(f"{count} tables of {rows:,} people", "scored on 20,000 others")
        by_model = ["learner", "sampler"]
        _print(
            scores.groupby(by_model)
            .mean()
            .assign(gain=gains.groupby(by_model).mean(), error=gains.groupby(by_model).sem())
            .reset_index()
        )


def kagerbauer(bench: Bench) -> None:
    """The automatic search under each remedy, before and after a sudden change in the case mix."""
    tables = bench.tables("surgery", 100_000, drift="sudden", drift_from="2019-07-01")
    show(
        "100,000 operations", str(run(_study("kagerbauer2024"), tables, out := fresh_folder("kagerbauer"), "--jobs=2"))
    )
    _print(
        plp.Results(out).table("subgroups").query("grouping == 'date'"), "remedy|group$|events|(auroc|auprc|expected)$"
    )


def _study(name: str) -> dict[str, Any]:
    return yaml.safe_load((bundled.STUDIES / f"{name}.yaml").read_text(encoding="utf-8"))


def _report(folder: Path, *tables: str) -> list[pd.DataFrame]:
    page = plp.write_report(folder, fresh_folder("report"))
    return [pd.read_csv(page.with_name(f"{table}.csv")) for table in tables]


def _print(table: pd.DataFrame, columns: str = ".") -> None:
    print(table.filter(regex=columns).round(3).to_string(index=False), flush=True)
