-- A ready-made cohort.
SELECT subject_id, @start_day AS start_day, COALESCE(@end_day, @start_day) AS end_day
FROM @cohort_table c
WHERE cohort_definition_id = @cohort_id
  AND subject_id IS NOT NULL
  AND cohort_start_date IS NOT NULL
  {@restricted} ? {AND subject_id IN (SELECT person_id FROM @persons p)}
