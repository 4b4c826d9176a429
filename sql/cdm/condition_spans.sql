-- A condition without an end lasts until the next day.
SELECT r.person_id, r.condition_concept_id AS concept_id, CAST(r.condition_start_date AS DATE) AS start_date,
  CAST(COALESCE(r.condition_end_date, DATEADD(day, 1, r.condition_start_date)) AS DATE) AS end_date
FROM @records r
WHERE r.condition_concept_id <> 0
