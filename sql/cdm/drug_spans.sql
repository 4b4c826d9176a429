-- Gives each exposure by RxNorm ingredient, as OHDSI's script does. One with a negative supply is left out.
-- One without an end lasts for its supply, or else until the next day.
SELECT r.person_id, c.concept_id, CAST(r.drug_exposure_start_date AS DATE) AS start_date,
  CAST(COALESCE(
    r.drug_exposure_end_date,
    DATEADD(day, CASE WHEN r.days_supply > 0 THEN r.days_supply ELSE 1 END, r.drug_exposure_start_date)
  ) AS DATE) AS end_date
FROM @records r
JOIN @concept_ancestor a ON a.descendant_concept_id = r.drug_concept_id
JOIN @concept c ON c.concept_id = a.ancestor_concept_id
WHERE r.drug_concept_id <> 0 AND COALESCE(r.days_supply, 0) >= 0
  AND c.vocabulary_id = 'RxNorm' AND c.concept_class_id = 'Ingredient'
