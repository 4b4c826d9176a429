-- The rows of a cohort that is already in a table.
SELECT @subject AS subject_id, @start_day AS start_day, COALESCE(@end_day, @start_day) AS end_day
FROM @cohort_table c
WHERE @subject IS NOT NULL
  AND cohort_start_date IS NOT NULL
  {@has_id} ? {AND cohort_definition_id = @cohort_id}
  {@restricted} ? {AND c.@subject IN (SELECT p.person_id FROM @persons p)}
