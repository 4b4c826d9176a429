-- Those of the listed concepts that are valid in this vocabulary.
SELECT c.concept_id FROM @concept c WHERE c.concept_id IN (@listed) AND c.invalid_reason IS NULL
