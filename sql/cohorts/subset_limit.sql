-- Each person's earliest or latest entry. Of entries that start on the same day, the longest is taken.
SELECT e.subject_id, e.start_day, e.end_day
FROM (
  SELECT subject_id, start_day, end_day,
    ROW_NUMBER() OVER (PARTITION BY subject_id ORDER BY start_day {@latest} ? {DESC}, end_day DESC) AS ordinal
  FROM (@entries) given
) e
WHERE e.ordinal = 1
