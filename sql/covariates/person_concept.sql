-- Each entry's race or ethnicity, if the person's concept is of that class.
SELECT e.row_id, c.concept_id
FROM @entries e
JOIN @person p ON p.person_id = e.person_id
JOIN @concept c ON c.concept_id = p.@column
WHERE LOWER(c.concept_class_id) = '@class_name'
