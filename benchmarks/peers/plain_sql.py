"""Covariates the plain way: join the hierarchy in SQL, read every cell with pandas."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

TARGET = """
WITH target AS (
  SELECT c.subject_id, c.cohort_start_date AS day, o.observation_period_start_date AS first_day,
    o.observation_period_end_date AS last_day
  FROM cohort c JOIN observation_period o ON o.person_id = c.subject_id
    AND c.cohort_start_date BETWEEN o.observation_period_start_date AND o.observation_period_end_date
  WHERE c.cohort_definition_id = 4)
"""
DEMOGRAPHICS = """
SELECT subject_id, CAST(gender_concept_id AS BIGINT) * 1000 + 1 AS covariate_id
FROM target JOIN person ON person_id = subject_id
UNION ALL
SELECT subject_id, CAST(FLOOR((EXTRACT(YEAR FROM day) - year_of_birth) / 5.0) AS BIGINT) * 1000 + 3
FROM target JOIN person ON person_id = subject_id
"""
CONDITIONS = """
SELECT DISTINCT subject_id, CAST(condition_concept_id AS BIGINT) * 1000 + 102
FROM target JOIN condition_occurrence ON person_id = subject_id
WHERE condition_concept_id <> 0 AND condition_start_date BETWEEN day - 365 AND day
"""
DRUG_GROUPS = """
SELECT DISTINCT subject_id, CAST(ancestor_concept_id AS BIGINT) * 1000 + 410
FROM target JOIN drug_era ON person_id = subject_id
JOIN concept_ancestor ON descendant_concept_id = drug_concept_id
JOIN concept ON concept_id = ancestor_concept_id
WHERE drug_era_start_date <= day AND drug_era_end_date >= day - 365
  AND (vocabulary_id = 'ATC' AND LENGTH(concept_code) IN (1, 3, 4, 5)
    OR standard_concept = 'S' AND domain_id = 'Drug' AND concept_class_id = 'Ingredient')
"""
CONDITION_GROUPS = """
SELECT DISTINCT subject_id, CAST(ancestor_concept_id AS BIGINT) * 1000 + 210
FROM target JOIN condition_era ON person_id = subject_id
JOIN concept_ancestor ON descendant_concept_id = condition_concept_id
WHERE condition_era_start_date <= day AND condition_era_end_date >= day - 365
  AND ancestor_concept_id IN (
    SELECT concept_id FROM concept JOIN concept_ancestor ON descendant_concept_id = concept_id
    WHERE ancestor_concept_id = 441840 AND domain_id = 'Condition'
      AND (min_levels_of_separation > 2 OR concept_id IN (72404, 76784, 137977, 192671, 258449, 313878, 375258,
        433595, 433736, 433778, 434157, 434621, 437312, 438555, 439847, 441408, 4145627, 4171917, 4299449, 40483532))
      AND NOT concept_name SIMILAR TO '(Disorder|Finding|Disease|Injury) of{any}'
      AND NOT concept_name SIMILAR TO
        '{any}(finding|by site|by body site|by mechanism|of body region|of anatomical site)'
      AND NOT concept_name SIMILAR TO '{any}of specific body structure{any}')
"""
LABELS = """
SELECT subject_id, COUNT(y.person) FILTER (WHERE y.start BETWEEN day + 1 AND LEAST(day + 365, last_day)) > 0 AS label
FROM target
LEFT JOIN (SELECT subject_id AS person, cohort_start_date AS start FROM cohort WHERE cohort_definition_id = 3) y
  ON y.person = subject_id
WHERE day - first_day >= 365
GROUP BY subject_id
HAVING COUNT(y.person) FILTER (WHERE y.start BETWEEN first_day AND day) = 0
"""


def covariates_sql(conditions: str) -> str:
    return TARGET + " UNION ALL ".join([DEMOGRAPHICS, conditions, DRUG_GROUPS])


def to_matrix(cells: pd.DataFrame) -> tuple[Any, np.ndarray]:
    rows, subjects = pd.factorize(cells.subject_id)
    columns, _ = pd.factorize(cells.covariate_id)
    return sparse.csr_matrix((np.ones(len(cells), np.float32), (rows, columns))), subjects.to_numpy()
