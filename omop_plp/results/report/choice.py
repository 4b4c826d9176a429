"""Answers "which model should we use?" for each problem that several sites' models compete on."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any, Literal

import pandas as pd

from omop_plp._utils.grouping import grouped
from omop_plp.evaluation.across_models.choosing import (
    BETTER,
    NEGLIGIBLE,
    ONE_SITES,
    OTHERS,
    RECIPE,
    TIE,
    TOO_FEW,
    WORSE,
    is_one_sites,
)
from omop_plp.evaluation.pooling import SITES_FOR_A_PREDICTION, SITES_FOR_AN_INTERVAL
from omop_plp.results.report.choice_columns import Column, columns_of
from omop_plp.results.report.overview import CALIBRATED, Score
from omop_plp.results.report.wording import ABOUT, count, fixed, listed, sentences, signed
from omop_plp.study.across_sites import WAYS, Way, name_across_sites
from omop_plp.study.model_key import METHOD, ModelKey, described

_MOST_NAMED = 4
# An interval of a ratio says nothing once its upper end is this many times its lower one.
_WIDEST_RATIO = 10
_recipe_of = attrgetter(*RECIPE)


@dataclass(frozen=True)
class ModelChoice:
    """The fields after the key are one problem's rows of `choice_scores`, `choice_differences` and `left_out`."""

    key: ModelKey  # with no `developed_on`
    scores: list[Any]
    differences: list[Any]
    left_out: list[Any]

    @property
    def method(self) -> str:
        return described(self.key._asdict(), [*METHOD, *(["sampler"] if self.key.sampler != "none" else [])])

    @cached_property
    def columns(self) -> dict[str, Column]:
        return columns_of(self.scores)

    @property
    def sites(self) -> set[str]:
        return {row.site for row in self.scores}

    @property
    def estimates(self) -> list[tuple[Any, Score]]:
        """Each row of `left_out`, with its estimate."""
        return [(row, Score.of(row)) for row in sorted(self.left_out, key=attrgetter("developed_on"))]

    def scored_at(self, kind: Way | Literal["own", "others"], site: str) -> ModelKey | None:
        """Return the key of the one model behind a cell."""
        if kind == "others":
            return None
        return self.key._replace(developed_on=site if kind == "own" else name_across_sites(kind, site))

    @cached_property
    def outcome(self) -> str:
        """The winner for a new hospital, or else TIE or TOO_FEW."""
        findings = {row.finding for row in self._asking("new site")}
        if findings == {BETTER}:
            return self._asking("new site")[0].model
        return TIE if findings & {TIE, WORSE} else TOO_FEW

    @property
    def recommended(self) -> ModelKey | None:
        """The clear winner, or else the first model in a tie that is from all the sites."""
        names = [self.outcome]
        if self.outcome in (TIE, TOO_FEW):
            tied = self._found(TIE, WORSE)
            names = [name for name in (self.differences[0].model, *tied) if tied and name in WAYS]
        return self.key._replace(developed_on=names[0].removeprefix(ONE_SITES)) if names else None

    @property
    def for_a_new_site(self) -> str:
        if not (rows := self._asking("new site")):
            return "For a new hospital there is no choice yet: only one model was validated elsewhere."
        if self.outcome == TOO_FEW:
            return "For a new hospital, there are too few sites to name one model."
        if self.outcome == TIE:
            return f"For a new hospital, it is a tie between {_named([rows[0].model, *self._found(TIE, WORSE)])}."
        return f"For a new hospital, use {name_of(self.outcome)}."

    @property
    def details(self) -> list[str]:
        """Paragraphs on why, on what several sites gain over one, on the sites themselves, and on what to expect."""
        return [one for one in (self._reasons(), self._gain(), self._at_home(), self._expectation()) if one]

    def _reasons(self) -> str:
        if not (rows := self._asking("new site")):
            return ""
        first, beaten, tied, untold = rows[0].model, self._found(BETTER), self._found(TIE, WORSE), self._found(TOO_FEW)
        if not (tied or untold):
            nearest = min(rows, key=attrgetter("value"))
            return f"Its AUROC is clearly the highest. Against {name_of(nearest.against)}: {_difference(nearest)}."
        is_mixed = len(set(map(is_one_sites, [first, *tied]))) > 1
        return sentences(
            f"Their AUROCs differ by no more than chance, or by under {NEGLIGIBLE}." if tied else "",
            "Of these, a model from all the sites rests on the most rows." if is_mixed else "",
            f"{_opening(name_of(first))} is clearly better than {_named(beaten)}." if beaten else "",
            f"{_opening(name_of(first))} cannot be told from {_named(untold)}: an interval needs "
            f"{SITES_FOR_AN_INTERVAL} sites that validated both."
            if untold
            else "",
        )

    def _gain(self) -> str:
        if not (rows := self._asking("several sites")):
            return ""
        words = {BETTER: "is better than", WORSE: "is worse than", TIE: "ties with", TOO_FEW: "cannot be told from"}
        return sentences(
            *(
                f"{_opening(name_of(row.model))} {words[row.finding]} the average model of one site: "
                f"{_difference(row)}."
                for row in rows
            )
        )

    def _at_home(self) -> str:
        if not (rows := self._asking("own site")):
            return ""
        row = rows[0]
        other = name_of(row.model) + (" that was built without them" if row.model in WAYS else "")
        words = {
            BETTER: f"The sites themselves do better with {other} than with their own",
            WORSE: f"The sites themselves do worse with {other} than with their own",
            TIE: f"For the sites themselves, {other} ties with their own",
            TOO_FEW: f"For the sites themselves, {other} cannot be told from their own",
        }
        return f"{words[row.finding]}: {_difference(row)}."

    def _expectation(self) -> str:
        ranked = (name for row in self.differences for name in (row.model, row.against) if name in WAYS)
        way = next(ranked, "")
        found = {row.metric: row for row in self.left_out if row.developed_on == way and not math.isnan(row.value)}
        titles = {"auroc": "an AUROC", "observed_expected": "observed/expected"}
        if not (rows := {title: found[name] for name, title in titles.items() if name in found}):
            return ""
        ratio = found.get("observed_expected")
        is_too_wide = ratio is not None and ratio.prediction_upper > _WIDEST_RATIO * ratio.prediction_lower
        ranges = [
            f"{title} of {_mark(row)}{fixed(row.prediction_lower, 2)} to {fixed(row.prediction_upper, 2)}"
            for title, row in rows.items()
            if not math.isnan(row.prediction_lower) and not (is_too_wide and row is ratio)
        ]
        ratios = self.columns[way].ratios
        return sentences(
            f"With {name_of(way)}, a new hospital can expect {listed(ranges)} (95% prediction interval)."
            if ranges
            else "",
            "The sites are too few, for how much they differ, to say what observed/expected a new hospital can expect: "
            f"the ends of its prediction interval are over {_WIDEST_RATIO} times apart."
            if is_too_wide
            else "",
            "There are too few sites for a prediction interval for a new hospital, which needs "
            f"{SITES_FOR_A_PREDICTION}."
            if not (ranges or is_too_wide)
            else "",
            f"At the sites that were left out, the {way} model\u2019s observed/expected ran from "
            f"{_mark(self.scores[0])}{' to '.join(fixed(one.value, 2) for one in ratios)}, so a new hospital should "
            "fit its own intercept."
            if not all(CALIBRATED[0] <= one.value <= CALIBRATED[1] for one in ratios)
            else "",
        )

    def _found(self, *findings: str) -> list[str]:
        """Return the models against which the first for a new hospital has one of these findings."""
        return [row.against for row in self._asking("new site") if row.finding in findings]

    def _asking(self, question: str) -> list[Any]:
        return [row for row in self.differences if row.question == question]


def choices_of(tables: Mapping[str, pd.DataFrame]) -> list[ModelChoice]:
    scores, differences, left_out = (
        grouped(tables[name].itertuples(), _recipe_of) for name in ("choice_scores", "choice_differences", "left_out")
    )
    return [
        ModelChoice(ModelKey("", **dict(zip(RECIPE, key, strict=True))), own, differences[key], left_out.get(key, []))
        for key, own in scores.items()
    ]


def overall(choices: Sequence[ModelChoice], problems: int) -> str:
    """Return the answer for a new hospital or, over several problems, how often each answer is given."""
    if problems == 1:
        return choices[0].for_a_new_site
    words = {TIE: "it is a tie", TOO_FEW: "there are too few sites to tell"}
    answers = Counter(words.get(one.outcome) or f"{name_of(one.outcome)} is best" for one in choices)
    tallies = (f"{answer} in {count(times, 'problem')}" for answer, times in answers.most_common())
    others = problems - len(choices)
    left_out = f" That leaves out {count(others, 'problem')} with too few AUROCs to compare." if others else ""
    return f"For a new hospital, {listed(tallies)}.{left_out}"


def name_of(model: str) -> str:
    if model == OTHERS:
        return "the average model of another site"
    return f"the {model} model" if model in WAYS else f"the {model}"


def _named(models: Sequence[str]) -> str:
    """Return the models in words, with those of many sites as their number."""
    sites = [model.removeprefix(ONE_SITES) for model in models if is_one_sites(model)]
    whose = listed(sites) if 0 < len(sites) <= _MOST_NAMED else count(len(sites), "site")
    of_sites = [f"the model{'s' if len(sites) > 1 else ''} of {whose}"] if sites else []
    return listed([*(name_of(model) for model in models if not is_one_sites(model)), *of_sites])


def _difference(row: Any) -> str:
    interval = (
        "too few for an interval" if row.finding == TOO_FEW else f"95% CI {signed(row.lower)} to {signed(row.upper)}"
    )
    return f"{_mark(row)}{signed(row.value)} in AUROC ({count(row.sites, 'site')}, {interval})"


def _mark(row: Any) -> str:
    """Return the mark of a figure that is worked out from rounded ones."""
    return ABOUT if getattr(row, "rounded_to", 0) else ""


def _opening(text: str) -> str:
    return text[:1].upper() + text[1:]
