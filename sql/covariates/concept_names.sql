-- The names of the wanted concepts.
SELECT c.concept_id, c.concept_name
FROM @concept c
JOIN @wanted w ON w.concept_id = c.concept_id
