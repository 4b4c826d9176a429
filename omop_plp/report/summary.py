"""The short table that ends a run or a validation."""

from collections import defaultdict
from statistics import fmean

from omop_plp.results import MODEL, Results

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
    has_both = split == "test" and len(results.run["databases"]) > 1
    table = [["developed on", "outcome", "learner", "sampler", f"{split} AUROC (95% CI)", "observed/expected"]]
    table[0] += ["external AUROC"] * has_both
    for model in shown:
        own = metrics[tuple(model[key] for key in MODEL)]
        sampler = model["sampler"] + " *" * (model["sampling"] == "not needed")
        table.append([model["developed_on"], model["outcome"], model["learner"], sampler])
        table[-1] += [_with_interval(own[split, "auroc"]), _mean(own[split, "observed_expected"], 2)]
        table[-1] += [_mean(own["external", "auroc"], 3)] * has_both

    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in table]
    if any(model["sampling"] == "not needed" for model in shown):
        lines.append("* The data already meet this ratio, so this is the unsampled model.")
    if len(shown) < len(models):
        lines.append(f"These are {len(shown)} of {len(models)} models.")
    return "\n".join(["", *lines, "", *_whereabouts(results)])


def _with_interval(rows: list[dict[str, str]]) -> str:
    interval = [f" ({float(row['lower']):.3f} to {float(row['upper']):.3f})" for row in rows if row["lower"]]
    return _mean(rows, 3) + "".join(interval * (len(rows) == 1))


def _mean(rows: list[dict[str, str]], digits: int) -> str:
    return f"{fmean(float(row['value']) for row in rows):.{digits}f}" if rows else "-"


def _whereabouts(results: Results) -> list[str]:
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
    lines.append(f"Metrics: {results.folder / 'metrics.csv'}")
    if (report := results.folder / "report.html").exists():
        lines.append(f"Report:  {report}")
    return lines
