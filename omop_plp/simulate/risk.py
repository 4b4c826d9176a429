"""The true risk: logistic in age, sex, and the conditions and drug classes recorded in days [-365, 0]."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import optimize, sparse
from scipy.special import expit

from omop_plp.simulate.care import add_routine_care
from omop_plp.simulate.chart import Chart
from omop_plp.simulate.outcomes import OUTCOMES, Outcome
from omop_plp.simulate.population import YEAR, People, Site, standard_age
from omop_plp.simulate.vocabulary import CLUSTERS, CLUSTERS_PER_SYSTEM, SYNTHETIC_BASE, SYSTEMS, vocabulary

CONDITIONS, DRUG_CLASSES, INTERACTIONS = 24, 14, 3
PILOT_PERSONS = 6000


@dataclass(frozen=True)
class RiskFactors:
    concepts: np.ndarray  # The commonest comes first.
    effects: np.ndarray


class RiskModel:
    """One site's risk of each outcome. Its scale and level are set on a pilot sample, whatever the site's size."""

    def __init__(self, site: Site, rng: np.random.Generator) -> None:
        self._effects = [factors.effects * rng.lognormal(0, 0.2, len(factors.effects)) for factors in _risk_factors()]
        pilot = Chart(site.draw_people(PILOT_PERSONS, rng), rng)
        add_routine_care(pilot, site)
        recorded = self._recorded_scores(pilot)
        self._recorded_spread = recorded.std(axis=0)
        scores = self._scores(recorded, pilot.people)
        self._slopes = np.array([outcome.spread for outcome in OUTCOMES]) / scores.std(axis=0)
        rates = np.array([outcome.rate for outcome in OUTCOMES])
        if not site.is_reference:
            rates = rates * rng.lognormal(0, 0.3, len(rates))
        self._intercepts = np.array(
            [
                _intercept(log_odds, observed_share(outcome, pilot.people), rate)
                for outcome, log_odds, rate in zip(OUTCOMES, (scores * self._slopes).T, rates, strict=True)
            ]
        )

    def yearly_risk(self, chart: Chart) -> np.ndarray:
        """Return the risks over a fully observed year, with a row for each person and a column for each outcome."""
        return expit(self._intercepts + self._slopes * self._scores(self._recorded_scores(chart), chart.people))

    def _scores(self, recorded: np.ndarray, people: People) -> np.ndarray:
        age = np.outer(standard_age(people.age), [outcome.age_effect for outcome in OUTCOMES])
        sex = np.outer(people.female, [outcome.female_effect for outcome in OUTCOMES])
        return recorded / self._recorded_spread + age + sex

    def _recorded_scores(self, chart: Chart) -> np.ndarray:
        present = (_recorded_in_year_before(chart) @ _membership()).tocsc()
        width = CONDITIONS + DRUG_CLASSES
        scores = []
        for number, effects in enumerate(self._effects):
            has = present[:, number * width : (number + 1) * width].toarray() > 0
            # The commonest factors interact in pairs, and one more matters most in the old.
            pairs = has[:, 0 : 2 * INTERACTIONS : 2] & has[:, 1 : 2 * INTERACTIONS : 2]
            in_the_old = has[:, 2 * INTERACTIONS] & (chart.people.age >= 65)
            scores.append(has @ effects + 0.6 * (pairs.sum(axis=1) + in_the_old))
        return np.column_stack(scores)


def observed_share(outcome: Outcome, people: People) -> np.ndarray:
    """Return each person's share of days [1, 365] on which an event would be recorded."""
    return np.minimum(people.last_day - outcome.days_to_confirm, YEAR) / YEAR


def _intercept(log_odds: np.ndarray, observed: np.ndarray, rate: float) -> float:
    return optimize.brentq(lambda intercept: np.mean(expit(intercept + log_odds) * observed) - rate, -40, 10)


def _recorded_in_year_before(chart: Chart) -> sparse.csr_array:
    conditions, drugs = chart.records("Condition"), chart.records("Drug")
    diagnosed = (conditions["day"] >= -YEAR) & (conditions["day"] <= 0)
    exposed = (drugs["end"] >= -YEAR) & (drugs["day"] <= 0)
    person, concept = (
        np.concatenate([conditions[key][diagnosed], drugs[key][exposed]]) for key in ("person", "concept")
    )
    cells = (np.ones(len(person), dtype=np.float32), (person, concept - SYNTHETIC_BASE))
    return sparse.csr_array(cells, shape=(len(chart.people), vocabulary().size))


@cache
def _drug_class_members() -> dict[int, list[int]]:
    members: dict[int, list[int]] = {concept: [] for classes in vocabulary().drug_classes for concept in classes}
    for product in vocabulary().codes["Drug"].concepts.ravel().tolist():
        for ancestor in vocabulary().hierarchy.ancestors[product].keys() & members.keys():
            members[ancestor].append(product)
    return members


@cache
def _membership() -> sparse.csr_array:
    """Return a matrix that says which recorded concepts (rows) count towards each outcome's risk factors (columns)."""
    factors = np.concatenate([factors.concepts for factors in _risk_factors()]).tolist()
    cells = [
        (member - SYNTHETIC_BASE, column)
        for column, factor in enumerate(factors)
        for member in _drug_class_members().get(factor, [factor])
    ]
    ones = np.ones(len(cells), dtype=np.float32)
    return sparse.csr_array((ones, tuple(np.array(cells).T)), shape=(vocabulary().size, len(factors)))


@cache
def _risk_factors() -> list[RiskFactors]:
    """Return each outcome's risk factors. Like the vocabulary, they are the same for every site and seed."""
    rng = np.random.default_rng(20240102)
    conditions = vocabulary().codes["Condition"]
    frequency: dict[int, float] = {}
    for codes in (conditions, vocabulary().codes["Drug"]):
        shares = codes.weights / codes.weights.sum(axis=1, keepdims=True) * vocabulary().cluster_weights[:, None]
        frequency.update(zip(codes.concepts.ravel().tolist(), shares.ravel().tolist(), strict=True))
    for drug_class, members in _drug_class_members().items():
        frequency[drug_class] = sum(frequency[member] for member in members)

    def choose(candidates: np.ndarray, relevance: np.ndarray, count: int) -> list[int]:
        weights = (
            np.array([[frequency[concept] for concept in row] for row in candidates.tolist()]) * relevance[:, None]
        )
        return rng.choice(candidates.ravel(), count, replace=False, p=weights.ravel() / weights.sum()).tolist()

    factors = []
    for outcome in OUTCOMES:
        in_system = np.arange(CLUSTERS) // CLUSTERS_PER_SYSTEM == list(SYSTEMS).index(outcome.system)
        relevance = np.where(in_system, 15.0, 1.0)
        chosen = choose(conditions.concepts, relevance, CONDITIONS)
        chosen += choose(np.array(vocabulary().drug_classes), relevance, DRUG_CLASSES)
        chosen.sort(key=lambda concept: -frequency[concept])
        # Rarer factors are stronger, and a few protect.
        strength = np.linspace(0.7, 1.3, len(chosen)) * rng.uniform(0.4, 1.2, len(chosen))
        factors.append(RiskFactors(np.array(chosen), strength * np.where(rng.random(len(chosen)) < 0.2, -0.7, 1)))
    return factors
