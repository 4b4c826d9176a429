-- Spans of one person that share a day become one.
SELECT subject_id, MIN(start_day) AS start_day, MAX(end_day) AS end_day
FROM (
  SELECT subject_id, start_day, end_day,
    SUM(CASE WHEN start_day <= reach THEN 0 ELSE 1 END) OVER (PARTITION BY subject_id ORDER BY start_day) AS stretch
  FROM (
    SELECT subject_id, start_day, end_day, MAX(end_day) OVER (
        PARTITION BY subject_id ORDER BY start_day ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
      ) AS reach
    FROM (@spans) given
  ) reached
) numbered
GROUP BY subject_id, stretch
