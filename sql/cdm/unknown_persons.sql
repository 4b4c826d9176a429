-- Each record, with a null in place of its person if the other table lacks them.
SELECT r.person_id, r.@concept_column, k.person_id AS known_id
FROM @records r
LEFT JOIN (SELECT DISTINCT person_id FROM @known t) k ON k.person_id = r.person_id
WHERE r.person_id IS NOT NULL
