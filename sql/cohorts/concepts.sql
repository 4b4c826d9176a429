-- Listed concepts, and the valid descendants of some of them.
SELECT c.concept_id FROM @concept c WHERE c.concept_id IN (@listed)
{@has_ancestors} ? {
UNION
SELECT c.concept_id
FROM @concept_ancestor a
JOIN @concept c ON c.concept_id = a.descendant_concept_id
WHERE a.ancestor_concept_id IN (@ancestors) AND c.invalid_reason IS NULL
}
