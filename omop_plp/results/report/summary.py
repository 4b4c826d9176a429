"""The short table that ends a command."""

from collections import defaultdict
from statistics import fmean

from omop_plp.results.folder import Results
from omop_plp.study.model_key import MODEL, described

_MOST_ROWS = 30


def summary(results: Results) -> str:
    metrics: dict[tuple[str, ...], dict[tuple[str, str], list[dict[str, str]]]] = defaultdict(lambda: defaultdict(list))
    for row in results.records("metrics"):
        if row["value"]:
            metrics[tuple(row[key] for key in MODEL)][row["split"], row["metric"]].append(row)
    models = results.records("models")
    shown = models
    if len(models) > _MOST_ROWS:
        shown = [model for model in models if model["sampler"] == models[0]["sampler"]][:_MOST_ROWS]

    split = "test" if results.run["command"] == "run" else "external"
    if split == "test" and not any(part == "test" for own in metrics.values() for part, _ in own):
        split = "cv" if metrics else split
    has_both = split != "external" and len(results.run["databases"]) > 1
    table = [["developed on", "outcome", "learner", "sampler", f"{split} AUROC (95% CI)", "observed/expected"]]
    table[0] += ["external AUROC"] * has_both
    for model in shown:
        own = metrics[tuple(model[key] for key in MODEL)]
        sampler = model["sampler"] + " *" * (model["sampling"] == "not needed")
        table.append(
            [model["developed_on"], model["outcome"], described(model, ("learner", "selector", "remedy")), sampler]
        )
        table[-1] += [_with_interval(own[split, "auroc"]), _mean(own[split, "observed_expected"], 2)]
        table[-1] += [_mean(own["external", "auroc"], 3)] * has_both

    lines = _aligned(table)
    if split == "cv":
        lines.append("There is no test estimate. The best of many cross-validated scores flatters.")
    if any(model["sampling"] == "not needed" for model in shown):
        lines.append("* The data already meet this ratio, so this is the unsampled model.")
    if len(shown) < len(models):
        lines.append(f"These are {len(shown)} of {len(models)} models.")
    lines += [f"{described(model)}: {model['note']}" for model in shown if model["note"]]
    return "\n".join(["", *lines, "", *_leaving(results), *_whereabouts(results)])


def _leaving(results: Results) -> list[str]:
    """Return a line for each database that says how its people who left early were counted."""
    readings = {row["database"]: row["leaving"] for row in results.records("populations") if row["leaving"]}
    meanings = {"censored": "are censored", "no_event": "count as non-events"}
    return [f"In {database}, people who leave early {meanings[reading]}." for database, reading in readings.items()]


def history(results: Results) -> str:
    table = [["database", "period", "state", "rows", "mean risk", "AUROC", "observed/expected", "alerts"]]
    for row in (periods := results.records("periods"))[-_MOST_ROWS:]:
        figures = [
            f"{float(row[name]):.3f}" if row[name] else "-" for name in ("mean_risk", "auroc", "observed_expected")
        ]
        table.append([row["evaluated_on"], row["period"], row["state"], row["rows"], *figures, row["alerts"]])
    alerting = [row["period"] for row in periods if row["alerts"]]
    verdict = f"DRIFT in {', '.join(dict.fromkeys(alerting))}." if alerting else "No drift was found."
    return "\n".join(["", *_aligned(table), "", verdict, *_whereabouts(results, "periods")])


def _aligned(table: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in table]


def _with_interval(rows: list[dict[str, str]]) -> str:
    interval = [f" ({float(row['lower']):.3f} to {float(row['upper']):.3f})" for row in rows if row["lower"]]
    return _mean(rows, 3) + "".join(interval * (len(rows) == 1))


def _mean(rows: list[dict[str, str]], digits: int) -> str:
    return f"{fmean(float(row['value']) for row in rows):.{digits}f}" if rows else "-"


def _whereabouts(results: Results, main: str = "metrics") -> list[str]:
    lines, reasons = [], results.folder / "skipped.csv"
    if totals := [float(row["weight"]) for row in results.records("absent") if not row["covariate_id"]]:
        lines.append(
            f"Covariates that a site lacks carry up to {max(totals):.1%} of a model's weight. "
            f"See {results.folder / 'absent.csv'}"
        )
    if skipped := len(results.records("skipped")) - results.failures:
        lines.append(f"Tasks skipped: {skipped}. The reasons are in {reasons}")
    if results.failures:
        lines.append(f"Tasks FAILED: {results.failures}. The reasons are in {reasons}")
    lines.append(f"{main.title()}: {results.folder / f'{main}.csv'}")
    if (report := results.folder / "report.html").exists():
        lines.append(f"Report:  {report}")
    return lines
