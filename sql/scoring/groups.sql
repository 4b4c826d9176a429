-- A flag for each ancestor of a recorded concept that the model uses.
SELECT DISTINCT r.row_id, a.ancestor_concept_id AS covariate_key, 1 AS amount
FROM (@records) r
JOIN @concept_ancestor a ON a.descendant_concept_id = r.concept_id
JOIN @wanted w ON w.covariate_id = CAST(a.ancestor_concept_id AS BIGINT) * 1000 + @analysis
