-- For each recorded drug, its ingredients and its ATC classes of levels 1 to 4.
SELECT a.descendant_concept_id AS recorded, a.ancestor_concept_id AS group_id
FROM @concept_ancestor a
JOIN @recorded w ON w.concept_id = a.descendant_concept_id
JOIN @concept c ON c.concept_id = a.ancestor_concept_id
WHERE c.concept_id <> 0
  AND ((c.vocabulary_id = 'ATC' AND LEN(c.concept_code) IN (1, 3, 4, 5))
    OR (c.standard_concept = 'S' AND c.domain_id = 'Drug' AND c.concept_class_id = 'Ingredient'))
