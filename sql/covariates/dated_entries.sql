-- The entries as a user's own SQL sees them.
SELECT e.row_id, e.person_id AS subject_id,
  CAST(DATEADD(day, CAST(e.index_day AS INT), CAST('19700101' AS DATE)) AS DATE) AS cohort_start_date
FROM @entries e
