"""What sets one site apart, and the people who attend it. Days count from each person's index date."""

from dataclasses import dataclass

import numpy as np

from omop_plp.simulate import concepts
from omop_plp.simulate.vocabulary import CLUSTERS, Codes, vocabulary

YEAR = 365
CLUSTERS_PER_PERSON = 4
FIRST_INDEX, LAST_INDEX = np.array(["2010-01-01", "2019-12-31"], dtype="datetime64[D]").astype(int)


@dataclass(frozen=True)
class People:
    age: np.ndarray
    female: np.ndarray
    race: np.ndarray
    ethnicity: np.ndarray
    index_date: np.ndarray  # Days since 1970.
    first_day: np.ndarray
    last_day: np.ndarray
    dies: np.ndarray  # Whether the person dies on their last day.
    burden: np.ndarray  # How much care each person needs, which is about 1 on average.
    clusters: np.ndarray  # For each person, the disease clusters that most of their records are about.

    def __len__(self) -> int:
        return len(self.age)


def standard_age(age: np.ndarray) -> np.ndarray:
    return (age - 45) / 17


class Site:
    """One site's case mix and coding habits. The first site is the reference, and the others vary at random."""

    def __init__(self, number: int, rng: np.random.Generator) -> None:
        self.is_reference = number == 1
        departure = 0 if self.is_reference else 1
        self.mean_age = 45 + departure * rng.uniform(-9, 16)
        self.female_share = 0.66 + departure * rng.uniform(-0.12, 0.08)
        self.visit_rate = 1 + departure * rng.uniform(-0.2, 0.1)
        self.race_shares = rng.dirichlet([14, 3, 2, 2])
        self.cluster_weights = vocabulary().cluster_weights * rng.lognormal(0, 0.1 + 0.15 * departure, CLUSTERS)
        unused = 0.05 + departure * rng.uniform(0.05, 0.35)
        self._cumulative = {domain: _local_usage(codes, unused, rng) for domain, codes in vocabulary().codes.items()}

    def draw_codes(self, domain: str, clusters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return one random concept of the domain from each of the given clusters."""
        ids = vocabulary().codes[domain].concepts.ravel()
        positions = np.searchsorted(self._cumulative[domain], clusters + rng.random(len(clusters)), side="right")
        return ids[np.minimum(positions, len(ids) - 1)]

    def draw_people(self, count: int, rng: np.random.Generator) -> People:
        age = np.minimum(13 + rng.gamma(3.5, (self.mean_age - 13) / 3.5, count), 95).astype(int)
        female = rng.random(count) < self.female_share
        burden = np.exp(0.2 * standard_age(age) + np.clip(rng.normal(-0.15, 0.55, count), None, 1.3))
        # Two hidden traits make some clusters occur together. Gumbel noise then samples without replacement.
        traits = np.column_stack([standard_age(age), 2 * female - 1, rng.normal(size=(count, 2))])
        liability = np.log(self.cluster_weights) + traits @ vocabulary().cluster_traits
        liability += rng.gumbel(size=liability.shape)
        return People(
            age=age,
            female=female,
            race=rng.choice([*concepts.RACES, 0], count, p=self.race_shares),
            ethnicity=rng.choice([concepts.HISPANIC, concepts.NOT_HISPANIC, 0], count, p=[0.12, 0.78, 0.1]),
            index_date=rng.integers(FIRST_INDEX, LAST_INDEX, count, endpoint=True),
            first_day=-YEAR - np.minimum(rng.exponential(500, count), 7 * YEAR).astype(int),
            last_day=30 + np.minimum(rng.gamma(2, 430, count), 6 * YEAR).astype(int),
            dies=rng.random(count) < np.minimum(0.015 * burden * np.exp(standard_age(age)), 0.5),
            burden=burden,
            clusters=np.argsort(-liability, axis=1)[:, :CLUSTERS_PER_PERSON],
        )


def _local_usage(codes: Codes, unused: float, rng: np.random.Generator) -> np.ndarray:
    """Return a site's cumulative code frequencies.

    They rise from c to c + 1 across cluster c, so that one search serves all clusters.
    """
    weights = codes.weights * rng.lognormal(0, 0.35, codes.weights.shape)
    everyday = codes.weights >= np.quantile(codes.weights, 0.9, axis=1, keepdims=True)
    weights[(rng.random(weights.shape) < unused) & ~everyday] = 0
    cumulative = weights.cumsum(axis=1)
    return (cumulative / cumulative[:, -1:] + np.arange(CLUSTERS)[:, None]).ravel()
