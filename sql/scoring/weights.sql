SELECT CAST(covariate_id AS BIGINT) AS covariate_id, CAST(slope AS FLOAT) AS slope, CAST(addend AS FLOAT) AS addend
FROM @listed
