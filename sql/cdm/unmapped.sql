SELECT SUM(CAST(CASE WHEN r.@concept_column <> 0 THEN 0 ELSE 1 END AS BIGINT)) AS unmapped, COUNT_BIG(*) AS total
FROM @records r
