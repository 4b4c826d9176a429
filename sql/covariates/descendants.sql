-- The descendants of the listed concepts.
SELECT a.ancestor_concept_id, a.descendant_concept_id
FROM @concept_ancestor a
WHERE a.ancestor_concept_id IN (@ancestors)
