SELECT ROW_NUMBER() OVER (ORDER BY person_id, index_day) AS row_id, dated.*,
  YEAR(cohort_start_date) - NULLIF(year_of_birth, 0) AS age
FROM (
  SELECT DISTINCT p.person_id, t.start_day AS index_day, o.start_day AS first_day, p.year_of_birth, p.gender_concept_id,
    CAST(DATEADD(day, CAST(t.start_day AS INT), CAST('19700101' AS DATE)) AS DATE) AS cohort_start_date
  FROM (@target) t
  JOIN @person p ON p.person_id = t.subject_id
  JOIN (@periods) o ON o.subject_id = t.subject_id AND t.start_day >= o.start_day AND t.start_day <= o.end_day
) dated
