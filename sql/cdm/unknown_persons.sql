-- Gives each record with a known_id, which is null if the other table lacks the record's person.
SELECT r.person_id, r.@concept_column, k.person_id AS known_id
FROM @records r
LEFT JOIN (SELECT DISTINCT person_id FROM @known t) k ON k.person_id = r.person_id
WHERE r.person_id IS NOT NULL
