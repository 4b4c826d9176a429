"""Whole processes: the command, from a database to results."""

import re
import sys
import time
from pathlib import Path
from statistics import fmean

import omop_plp as plp
from benchmarks import harness
from benchmarks.harness import (
    GI_BLEED,
    HERE,
    NINE_SAMPLERS,
    Bench,
    Timed,
    fresh_folder,
    mean_test_auroc,
    middle,
    run,
    show,
)
from omop_plp.models.training.split import first_folds

TREES = ["random_forest", "xgboost"]
PAPER = GI_BLEED | {"learners": ["lasso", *TREES], "samplers": harness.sampler_entries(NINE_SAMPLERS)}


def hand_stack(site: Path, learners: list[str], samplers: list[str]) -> tuple[Timed, list[float]]:
    study = plp.load_study(GI_BLEED)
    data = plp.extract(study, site)
    people = data.population("gi_bleed")
    people["fold"] = first_folds(data.select("gi_bleed"), study.split, study.seed)
    people[["subject_id", "fold"]].to_csv(folds := fresh_folder("hand") / "folds.csv", index=False)
    script = HERE / "peers/hand_stack.py"
    timed = harness.process(sys.executable, script, site, folds, ",".join(learners), ",".join(samplers))
    return timed, list(map(float, timed.output.split()))


def startup(bench: Bench) -> None:
    """Help, the very first run, and the demo."""
    show("omop-plp --help", str(middle(lambda: harness.omop_plp("--help"))))
    first = run(GI_BLEED, bench.sites(2)[:1], fresh_folder("first"), NUMBA_CACHE_DIR=str(fresh_folder("compiled")))
    show("database to lasso, compiling as on a first run", str(first))
    show("omop-plp demo", str(harness.omop_plp("demo", "--out", fresh_folder("demo"))))


def lasso(bench: Bench) -> None:
    """Database to one tuned, evaluated lasso."""
    site = bench.sites(2)[0]
    ours = middle(lambda: run(GI_BLEED, [site], fresh_folder("lasso")))
    show("ours", f"{ours}, test AUROC {mean_test_auroc(harness.WORK / 'results/lasso'):.4f}")
    theirs, (auroc,) = hand_stack(site, ["lasso"], ["none"])
    show("hand stack", f"{theirs}, test AUROC {auroc:.4f}: {theirs.seconds / ours.seconds:.0f} times ours")


def models(bench: Bench) -> None:
    """The paper's models for one outcome. The trees are one process and the lassos another; `all` is their sum."""
    site, samplers = bench.sites(2)[0], bench.samplers or NINE_SAMPLERS
    show("samplers", ", ".join(samplers))
    seconds = {}
    for part, learners in (("trees", TREES), ("lassos", ["lasso"])):
        for search in ("fast", "exhaustive"):
            study = GI_BLEED | {"learners": learners, "samplers": harness.sampler_entries(samplers)}
            timed = run(study | {"training": {"search": search}}, [site], out := fresh_folder(f"{part}-{search}"))
            seconds[search, part] = timed.seconds
            show(f"{part}, ours, {search}", f"{timed}, mean test AUROC {mean_test_auroc(out):.4f}")
        timed, aurocs = hand_stack(site, learners, samplers)
        seconds["hand", part] = timed.seconds
        show(f"{part}, hand stack", f"{timed}, mean test AUROC {fmean(aurocs):.4f}")
    for search in ("exhaustive", "fast"):
        trees, everything = (
            sum(seconds["hand", part] for part in parts) / sum(seconds[search, part] for part in parts)
            for parts in (["trees"], ["trees", "lassos"])
        )
        show(f"hand stack over ours, {search}", f"{trees:.1f} times on the trees, {everything:.1f} times on all")


def validation(bench: Bench) -> None:
    """Developing the 27 models, validating them on another site, and running the finished study again."""
    here, there = bench.sites(2)
    developed = run(PAPER, [here], out := fresh_folder("paper"), "--jobs=2")
    show("developing 27 models, with the report", f"{developed}, mean test AUROC {mean_test_auroc(out):.4f}")
    by_learner = plp.Results(out).table("models").groupby("learner").seconds.sum()
    show("  seconds spent in the tasks", ", ".join(f"{name} {total:.0f}" for name, total in by_learner.items()))
    show("the finished study again", str(middle(lambda: run(PAPER, [here], out, "--jobs=2"))))
    validated = harness.process(sys.executable, "-m", "benchmarks.validate", out, there)
    show("extracting another site and validating all 27", f"{validated}: {validated.seconds / developed.seconds:.1%}")


def outcomes(bench: Bench) -> None:
    """A lasso for each of the paper's 21 outcomes, with cohorts built from their definitions."""
    paper, site = plp.load_study("yang2024").resolved(), bench.sites(2)[0]
    timed = run({key: paper[key] for key in ("target", "outcomes")}, [site], out := fresh_folder("outcomes"))
    extractions = re.findall(r"Extracted .* in (.*) s", (out / "run.log").read_text())
    show(f"{len(plp.Results(out).table('models'))} models", f"{timed}; extractions took {' s, '.join(extractions)} s")


def million(bench: Bench) -> None:
    """Database to lasso at ten times the persons."""
    usual = middle(lambda: run(GI_BLEED, bench.sites(2)[:1], fresh_folder("usual")))
    sites = bench.sites(persons=10 * bench.persons)
    large = middle(lambda: run(GI_BLEED, sites, fresh_folder("large")), times=3)
    show(f"{bench.persons:,} persons", str(usual))
    show(f"{10 * bench.persons:,} persons", f"{large}: {large.seconds / usual.seconds:.1f} times as long")


def shapes(bench: Bench) -> None:
    """Tiny studies and very rare outcomes, through the command and through the API in a warm process."""
    rare = GI_BLEED | {"outcomes": {"rare": {"table": "cohort", "id": 102}}}
    tiny = GI_BLEED | {"outcomes": {"nausea": {"table": "cohort", "id": 114}}}
    three = {"learners": ["lasso", *TREES]}
    cases = {
        "500 persons, lasso": (tiny, bench.sites(persons=500)),
        "500 persons, three learners": (tiny | three, bench.sites(persons=500)),
        "0.03% events, lasso": (rare, bench.sites(2)[:1]),
        "0.03% events, three learners": (rare | three, bench.sites(2)[:1]),
    }
    plp.run(tiny | three, {"site": bench.sites(persons=500)[0]}, fresh_folder("shape"), report=False, quiet=True)
    for name, (study, sites) in cases.items():
        timed, started = run(study, sites, fresh_folder("shape")), time.perf_counter()
        plp.run(study, {"site": sites[0]}, fresh_folder("shape"), report=False, quiet=True)
        show(name, f"command {timed}; API {time.perf_counter() - started:.2f} s")
