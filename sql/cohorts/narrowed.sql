-- The rows of a table that have one of some concepts.
SELECT @columns
FROM @records r
WHERE r.@concept_column IN (@concepts)
  {@restricted} ? {AND r.person_id IN (SELECT p.person_id FROM @persons p)}
