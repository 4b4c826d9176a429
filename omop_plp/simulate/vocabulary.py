"""The vocabulary that all sites share, whatever the seed: invented hierarchies around a few real concepts."""

from collections import Counter
from dataclasses import dataclass
from functools import cache
from string import ascii_uppercase

import numpy as np
import pandas as pd

from omop_plp.simulate import concepts
from omop_plp.simulate.outcomes import OUTCOMES

SYNTHETIC_BASE = 2_000_000_000
VERSION = "omop-plp synthetic 1"

# Each body system, with the letter of its drug classes. N is kept for the antidepressants.
SYSTEMS = {
    "cardiac": "C", "digestive": "A", "hepatic": "E", "skin": "D", "endocrine": "H", "neurological": "K",
    "musculoskeletal": "M", "renal": "G", "blood": "B", "eye": "S", "ear": "T", "respiratory": "R",
}  # fmt: skip
CLUSTERS_PER_SYSTEM = 4
CLUSTERS = len(SYSTEMS) * CLUSTERS_PER_SYSTEM

# Concepts per disease cluster.
CONDITIONS_BY_LEVEL = {3: 3, 4: 8, 5: 22, 6: 70, 7: 140}
FIRST_RECORDED_LEVEL = 6
INGREDIENTS = 42
FLAT_DOMAINS = {"Procedure": 30, "Device": 3, "Measurement": 8, "Observation": 8}


@dataclass(frozen=True)
class Codes:
    """The concepts of one domain that routine care records: a row for each disease cluster."""

    concepts: np.ndarray
    weights: np.ndarray


class Hierarchy:
    """Concepts and their ancestors. Parents are added before their children."""

    def __init__(self) -> None:
        self.rows: list[tuple[int, str, str, str, str, str | None, str]] = []
        self.parents: dict[int, list[int]] = {}
        # For each concept, the fewest and the most steps to each of its ancestors.
        self.ancestors: dict[int, dict[int, tuple[int, int]]] = {}
        self.last_synthetic = SYNTHETIC_BASE

    def add(
        self, name: str, kind: tuple[str, str, str], parents: list[int], concept: int | None = None, code: str = ""
    ) -> int:
        """Add a concept of a (domain, vocabulary, class), inventing its id unless it has a real one."""
        if concept is None:
            concept = self.last_synthetic = self.last_synthetic + 1
        self.rows.append((concept, name, *kind, "C" if kind[1] == "ATC" else "S", code or f"SYN{concept}"))
        self.parents[concept] = list(dict.fromkeys(parents))
        steps = self.ancestors[concept] = {concept: (0, 0)}
        for parent in parents:
            for ancestor, (fewest, most) in self.ancestors[parent].items():
                known = steps.get(ancestor, (fewest + 1, most + 1))
                steps[ancestor] = (min(known[0], fewest + 1), max(known[1], most + 1))
        return concept


class Vocabulary:
    def __init__(self) -> None:
        self.hierarchy = Hierarchy()
        self._rng = np.random.default_rng(20240101)
        self._condition_groups: dict[str, list[int]] = {system: [] for system in SYSTEMS}
        self._ingredient_of: dict[int, int] = {}
        self.drug_classes: list[list[int]] = []  # One list for each cluster.
        for kind, names in concepts.FLAT.items():
            for concept, name in names.items():
                self.hierarchy.add(name, kind, [], concept)

        self.cluster_weights = self._rng.lognormal(0, 0.5, CLUSTERS)
        self.cluster_traits = self._rng.normal(0, [[0.6], [0.4], [0.6], [0.6]], (4, CLUSTERS))
        self.codes = {
            "Condition": self._long_tailed(self._add_conditions(), 1.75),
            "Drug": self._long_tailed(self._add_drugs(), 1.6),
        }
        for domain, count in FLAT_DOMAINS.items():
            self.codes[domain] = self._long_tailed(self._add_flat(domain, count), 1.5)
        self.antidepressants = self._add_antidepressants()
        self.variants = self._add_study_diagnoses()
        self.suicide_attempt = self.hierarchy.add(
            "Synthetic suicide attempt", ("Observation", "Synthetic", "Event"), [concepts.SUICIDE]
        )
        self._ingredients = np.zeros(self.size, dtype=np.int64)
        self._ingredients[np.array(list(self._ingredient_of)) - SYNTHETIC_BASE] = list(self._ingredient_of.values())

    @property
    def size(self) -> int:
        """Return one more than the largest invented id, counted from SYNTHETIC_BASE."""
        return self.hierarchy.last_synthetic - SYNTHETIC_BASE + 1

    def ingredients(self, products: np.ndarray) -> np.ndarray:
        return self._ingredients[products - SYNTHETIC_BASE]

    def _long_tailed(self, by_cluster: list[list[int]], sigma: float) -> Codes:
        ids = np.array(by_cluster, dtype=np.int64)
        return Codes(ids, self._rng.lognormal(0, sigma, ids.shape))

    def _pick(self, options: list[int]) -> int:
        return options[int(self._rng.random() * len(options))]

    def _add_conditions(self) -> list[list[int]]:
        kind = ("Condition", "Synthetic", "Clinical Finding")
        root = self.hierarchy.add("Clinical finding", ("Condition", "SNOMED", kind[2]), [], concepts.CLINICAL_FINDING)
        recorded = []
        for system in SYSTEMS:
            top = self.hierarchy.add(f"Synthetic {system} finding", kind, [root])
            for number in range(1, CLUSTERS_PER_SYSTEM + 1):
                cluster = self.hierarchy.add(f"Synthetic {system} condition {number}", kind, [top])
                names, children, levels = (
                    {cluster: f"Synthetic {system} condition {number}"},
                    Counter[int](),
                    {2: [cluster]},
                )
                for level, count in CONDITIONS_BY_LEVEL.items():
                    levels[level] = []
                    for _ in range(count):
                        parents = [self._pick(levels[level - 1])]
                        if level >= 5 and self._rng.random() < 0.12:  # As in SNOMED, paths differ in length.
                            parents.append(self._pick(levels[level - 1] + levels[level - 2]))
                        children[parents[0]] += 1
                        name = f"{names[parents[0]]}.{children[parents[0]]}"
                        levels[level].append(self.hierarchy.add(name, kind, parents))
                        names[levels[level][-1]] = name
                self._condition_groups[system] += levels[4]
                recorded.append([c for level, ids in levels.items() if level >= FIRST_RECORDED_LEVEL for c in ids])
        return recorded

    def _add_drug_class(self, family: str, code: str, parents: list[int]) -> int:
        level = {1: "1st", 3: "2nd", 4: "3rd", 5: "4th"}[len(code)]
        name = f"Synthetic {family} drug class {code}"
        return self.hierarchy.add(name, ("Drug", "ATC", f"ATC {level}"), parents, code=code)

    def _add_product(self, name: str, classes: list[int]) -> int:
        ingredient = self.hierarchy.add(name, ("Drug", "RxNorm", "Ingredient"), classes)
        product = self.hierarchy.add(f"{name} oral tablet", ("Drug", "Synthetic", "Clinical Drug"), [ingredient])
        self._ingredient_of[product] = ingredient
        return product

    def _add_drugs(self) -> list[list[int]]:
        narrowest: list[tuple[str, list[int]]] = []
        for system, letter in SYSTEMS.items():
            first = self._add_drug_class(system, letter, [])
            for cluster in range(CLUSTERS_PER_SYSTEM):
                thirds, fourths = [], []
                for code in (f"{letter}{2 * cluster + 1:02}", f"{letter}{2 * cluster + 2:02}"):
                    second = self._add_drug_class(system, code, [first])
                    for a in ascii_uppercase[:3]:
                        thirds.append(self._add_drug_class(system, code + a, [second]))
                        fourths += [self._add_drug_class(system, code + a + b, thirds[-1:]) for b in "ABC"]
                narrowest.append((system, fourths))
                self.drug_classes.append(thirds + fourths)

        everywhere = [concept for _, fourths in narrowest for concept in fourths]
        products = []
        for cluster, (system, fourths) in enumerate(narrowest):
            row = []
            for number in range(1, INGREDIENTS + 1):
                classes = [self._pick(fourths), *([self._pick(everywhere)] if self._rng.random() < 0.15 else [])]
                name = f"Synthetic {system} drug {cluster % CLUSTERS_PER_SYSTEM + 1}.{number}"
                row.append(self._add_product(name, classes))
            products.append(row)
        return products

    def _add_antidepressants(self) -> np.ndarray:
        second = self._add_drug_class("psychiatric", "N06", [self._add_drug_class("psychiatric", "N", [])])
        third = self.hierarchy.add(
            "ANTIDEPRESSANTS", ("Drug", "ATC", "ATC 3rd"), [second], concepts.ANTIDEPRESSANTS, "N06A"
        )
        fourths = [self._add_drug_class("antidepressant", f"N06A{letter}", [third]) for letter in "ABC"]
        return np.array([self._add_product(f"Synthetic antidepressant {n + 1}", [fourths[n % 3]]) for n in range(12)])

    def _add_flat(self, domain: str, count: int) -> list[list[int]]:
        kind = (domain, "Synthetic", domain)
        return [
            [
                self.hierarchy.add(f"Synthetic {system} {domain.lower()} {cluster + 1}.{n + 1}", kind, [])
                for n in range(count)
            ]
            for system in SYSTEMS
            for cluster in range(CLUSTERS_PER_SYSTEM)
        ]

    def _add_study_diagnoses(self) -> dict[int, np.ndarray]:
        """Return the concepts that record depression and each outcome: the concept itself and two descendants."""
        real, invented = ("Condition", "SNOMED", "Clinical Finding"), ("Condition", "Synthetic", "Clinical Finding")
        diagnoses = [(outcome.concept, outcome.system, outcome.excluded) for outcome in OUTCOMES]
        variants = {}
        for concept, system, excluded in [(concepts.MAJOR_DEPRESSION, "neurological", None), *diagnoses]:
            name = concepts.DIAGNOSES[concept]
            self.hierarchy.add(name, real, [self._pick(self._condition_groups[system])], concept)
            forms = [self.hierarchy.add(f"Synthetic {name.lower()}, form {n}", invented, [concept]) for n in (1, 2)]
            variants[concept] = np.array([concept, *forms])
            if excluded:
                self.hierarchy.add(concepts.DIAGNOSES[excluded], real, [concept], excluded)
        return variants


@cache
def vocabulary() -> Vocabulary:
    return Vocabulary()


@cache
def vocabulary_tables() -> dict[str, pd.DataFrame]:
    hierarchy = vocabulary().hierarchy
    valid = {"valid_start_date": 0, "valid_end_date": np.datetime64("2099-12-31").astype(int)}
    concept = pd.DataFrame(
        [(0, "No matching concept", "Metadata", "None", "Undefined", None, "No matching concept"), *hierarchy.rows],
        columns=[
            "concept_id", "concept_name", "domain_id", "vocabulary_id", "concept_class_id", "standard_concept",
            "concept_code",
        ],
    )  # fmt: skip
    ancestors = [(a, child, *steps) for child, known in hierarchy.ancestors.items() for a, steps in known.items()]
    links = [(child, parent, "Is a") for child, parents in hierarchy.parents.items() for parent in parents]
    links += [(parent, child, "Subsumes") for child, parent, _ in links]
    names = concept["vocabulary_id"].unique()
    return {
        "concept": concept.assign(**valid),
        "concept_ancestor": pd.DataFrame(
            np.array(ancestors),
            columns=[
                "ancestor_concept_id",
                "descendant_concept_id",
                "min_levels_of_separation",
                "max_levels_of_separation",
            ],
        ),
        "concept_relationship": pd.DataFrame(links, columns=["concept_id_1", "concept_id_2", "relationship_id"]).assign(
            **valid
        ),
        "vocabulary": pd.DataFrame(
            {
                "vocabulary_id": names,
                "vocabulary_name": names,
                "vocabulary_version": VERSION,
                "vocabulary_concept_id": 0,
            }
        ),
    }
