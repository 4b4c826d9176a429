"""Prints the short table that ends a command."""

from pathlib import Path
from statistics import fmean

from omop_plp._utils.grouping import grouped
from omop_plp._utils.terminal import print_table
from omop_plp.results.folder import LOCAL_REPORT, REPORT, Results
from omop_plp.study.across_sites import BuiltFrom
from omop_plp.study.external import AS_RECEIVED, AUROC_GAIN
from omop_plp.study.model_key import METHOD, PROBLEM, ModelKey, described, varying_parts

_MOST_ROWS = 30
_LEAVING = {"censored": "are censored", "no_event": "count as non-events"}


def print_models(results: Results) -> None:
    estimated = (
        row for row in results.records("metrics") if row["value"] and row["metric"] in ("auroc", "observed_expected")
    )
    metrics = grouped(estimated, lambda row: (ModelKey.of(row), row["split"], row["metric"]))
    shown = models = _without_left_out(results, metrics)
    if len(models) > _MOST_ROWS:
        shown = [model for model in models if model["sampler"] == models[0]["sampler"]][:_MOST_ROWS]
    varying = varying_parts([ModelKey.of(model).problem for model in models])
    parts = ["developed_on", *(part for part in PROBLEM if part == "outcome" or part in varying)]
    split = "test" if results.about.command == "run" else "external"
    if split == "test" and metrics and not any(own == "test" for _, own, _ in metrics):
        split = "cv"
    # Each has a title, a split, a metric and a number of decimal places.
    figures = [(f"{split} AUROC (95% CI)", split, "auroc", 3), ("observed/expected", split, "observed_expected", 2)]
    if split != "external" and len(results.about.databases) > 1:
        figures.append(("external AUROC", "external", "auroc", 3))

    def cells(model: dict[str, str]) -> list[str]:
        sampler = model["sampler"] + (" *" if model["sampling"] == "not needed" else "")
        numbers = [
            _figure(metrics.get((ModelKey.of(model), own, metric), []), places, title.endswith("CI)"))
            for title, own, metric, places in figures
        ]
        return [*(model[part] for part in parts), described(model, METHOD), sampler, *numbers]

    print()
    header = [*(part.replace("_", " ") for part in parts), "learner", "sampler", *(one[0] for one in figures)]
    print_table(header, map(cells, shown))
    if split == "cv":
        print("There is no test estimate. The best of many cross-validated scores flatters.")
    if any(model["sampling"] == "not needed" for model in shown):
        print("* The data already meet this ratio, so this is the unsampled model.")
    if len(shown) < len(models):
        print(f"These are {len(shown)} of {len(models)} models.")
    for model in (model for model in shown if model["note"]):
        print(f"{described(model)}: {model['note']}")
    print()
    _print_refits(results)
    for database, reading in dict.fromkeys((row["database"], row["leaving"]) for row in results.records("populations")):
        if reading:
            print(f"In {database}, people who leave early {_LEAVING[reading]}.")
    _print_files(results, "metrics")


def _print_refits(results: Results) -> None:
    """Print each refit beside the received model on the same rows, and why any model was not updated."""
    estimated = (row for row in results.records("updates") if row["value"])
    found = grouped(estimated, lambda row: (ModelKey.of(row), row["evaluated_on"], row["update"], row["metric"]))
    figures = [(AS_RECEIVED, "auroc"), ("refit", "auroc"), ("refit", AUROC_GAIN)]
    rows = [
        [
            str(model),
            database,
            *(_figure(found.get((model, database, *one), []), 3, one == figures[2]) for one in figures),
        ]
        for model, database, *figure in found
        if tuple(figure) == figures[1]
    ]
    if rows:
        print_table(["model", "refitted on", "AUROC as received", "refitted", "gain (95% CI)"], rows[:_MOST_ROWS])
        print(f"No row is scored by a refit that saw it. The refitted models are in {results.folder / 'models'}\n")
    for row in [row for row in results.records("skipped") if row["cause"] == "not_updated"][:_MOST_ROWS]:
        print(f"{described(row)}, on {row['evaluated_on']}: {row['reason']}.")


def _without_left_out(
    results: Results, metrics: dict[tuple[ModelKey, str, str], list[dict[str, str]]]
) -> list[dict[str, str]]:
    """Return the models to show. In a run, those without each site become the whole model's external `metrics`."""
    kept, is_run = [], results.about.command == "run"
    for model in results.records("models"):
        (way, site), key = BuiltFrom.of(model["developed_on"]), ModelKey.of(model)
        scored = metrics.get((key, "external", "auroc"), [])
        if site and is_run:
            whole = metrics.setdefault((key._replace(developed_on=way), "external", "auroc"), [])
            whole[:] = [row for row in whole if row["evaluated_on"] != site] + scored
        elif scored or not site:
            kept.append(model)
    return kept


def print_periods(results: Results) -> None:
    periods = results.records("periods")

    def cells(row: dict[str, str]) -> list[str]:
        figures = (
            f"{float(row[name]):.3f}" if row[name] else "-" for name in ("mean_risk", "auroc", "observed_expected")
        )
        return [row["evaluated_on"], row["period"], row["state"], row["rows"], *figures, row["alerts"]]

    print()
    header = ["database", "period", "state", "rows", "mean risk", "AUROC", "observed/expected", "alerts"]
    print_table(header, map(cells, periods[-_MOST_ROWS:]))
    alerting = dict.fromkeys(row["period"] for row in periods if row["alerts"])
    print(f"\nDRIFT in {', '.join(alerting)}." if alerting else "\nNo drift was found.")
    _print_files(results, "periods")


def _figure(rows: list[dict[str, str]], places: int, with_interval: bool) -> str:
    """Return the mean over the databases. Only a single database's value has an interval."""
    if not rows:
        return "-"
    mean = f"{fmean(float(row['value']) for row in rows):.{places}f}"
    if with_interval and len(rows) == 1 and rows[0]["lower"]:
        return f"{mean} ({float(rows[0]['lower']):.{places}f} to {float(rows[0]['upper']):.{places}f})"
    return mean


def _print_files(results: Results, main: str) -> None:
    reasons = results.folder / "skipped.csv"
    if totals := [float(row["weight"]) for row in results.records("absent") if not row["covariate_id"]]:
        print(
            f"Covariates that a site lacks carry up to {max(totals):.1%} of a model's weight. "
            f"See {results.folder / 'absent.csv'}"
        )
    if skipped := len(results.records("skipped")) - results.failures:
        print(f"Tasks skipped: {skipped}. The reasons are in {reasons}")
    if results.failures:
        print(f"Tasks FAILED: {results.failures}. The reasons are in {reasons}")
    print(f"{main.title()}: {results.folder / f'{main}.csv'}")
    if (results.folder / REPORT).exists():
        print_reports(results.folder)


def print_reports(folder: Path) -> bool:
    """Print where the reports are, and return whether there is an exact one."""
    if has_local := (folder / LOCAL_REPORT).exists():
        print(f"Report:  {folder / LOCAL_REPORT} (exact, so it stays at the site)")
    print(f"{'To share:' if has_local else 'Report: '} {folder / REPORT} (rounded)")
    return has_local
