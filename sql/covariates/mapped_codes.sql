-- The SNOMED concepts that each code of an ICD vocabulary maps to.
SELECT icd.concept_code, snomed.concept_id
FROM @concept icd
JOIN @concept_relationship m ON m.concept_id_1 = icd.concept_id
JOIN @concept snomed ON snomed.concept_id = m.concept_id_2
WHERE icd.vocabulary_id = '@vocabulary' AND snomed.vocabulary_id = 'SNOMED' AND m.relationship_id = 'Maps to'
