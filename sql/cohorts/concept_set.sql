SELECT i.concept_id
FROM (@included) i
{@has_exclusions} ? {
LEFT JOIN (@excluded) x ON x.concept_id = i.concept_id
WHERE x.concept_id IS NULL
}
