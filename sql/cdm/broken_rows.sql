SELECT SUM(CAST(CASE WHEN @is_broken THEN 1 ELSE 0 END AS BIGINT)) AS broken, COUNT_BIG(*) AS total
FROM @records r
WHERE 1 = 1 @conditions
