-- The latest finite value for each entry, concept and unit, or the lowest if that day has several.
SELECT row_id, CAST(concept_id AS BIGINT) * @modulus + unit_id % @modulus AS covariate_key, amount
FROM (
  SELECT r.*, ROW_NUMBER() OVER (PARTITION BY row_id, concept_id, unit_id ORDER BY record_day DESC, amount) AS recency
  FROM (@records) r
  WHERE ABS(CAST(amount AS FLOAT)) < 1e308
) ranked
WHERE recency = 1
