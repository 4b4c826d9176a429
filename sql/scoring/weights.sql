-- The model's weights, with explicit types.
SELECT CAST(covariate_id AS BIGINT) AS covariate_id, CAST(slope AS FLOAT) AS slope, CAST(addend AS FLOAT) AS addend,
  CAST(lowest AS FLOAT) AS lowest, CAST(highest AS FLOAT) AS highest, reason_id
FROM @listed
