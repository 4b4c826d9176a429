-- Rows of one person that share a day become one row.
SELECT subject_id, MIN(start_day) AS start_day, MAX(end_day) AS end_day
FROM (
  SELECT subject_id, start_day, end_day,
    SUM(CASE WHEN start_day <= latest_end THEN 0 ELSE 1 END)
      OVER (PARTITION BY subject_id ORDER BY start_day ROWS UNBOUNDED PRECEDING) AS era_number
  FROM (
    SELECT subject_id, start_day, end_day, MAX(end_day) OVER (
        PARTITION BY subject_id ORDER BY start_day ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
      ) AS latest_end
    FROM (SELECT subject_id, start_day, MAX(end_day) AS end_day FROM (@spans) given GROUP BY subject_id, start_day) longest
  ) compared
) numbered
GROUP BY subject_id, era_number
