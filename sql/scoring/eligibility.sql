-- Every entry of the target cohort, with the number of the first rule that excludes it, or 0.
SELECT person_id, index_day, end_day, first_day, gender_concept_id, age, cohort_start_date,
  CASE
    WHEN has_person = 0 THEN 1
    WHEN first_day IS NULL THEN 2
    {@first_ever} ? {WHEN index_day > first_entry THEN 3}
    {@first_observed} ? {WHEN index_day > first_observed_entry THEN 3}
    WHEN index_day - first_day < @washout THEN 4
    {@has_outcome} ? {WHEN had_outcome = 1 THEN 5}
    WHEN age < @youngest OR age > @oldest THEN 6
    {@has_genders} ? {WHEN gender_concept_id NOT IN (@genders) THEN 7}
    {@needs_birth_year} ? {WHEN age IS NULL THEN 8}
    ELSE 0
  END AS exclusion
FROM (
  SELECT t.subject_id AS person_id, t.start_day AS index_day, t.end_day, t.cohort_start_date, o.start_day AS first_day,
    COALESCE(p.gender_concept_id, 0) AS gender_concept_id,
    YEAR(t.cohort_start_date) - NULLIF(p.year_of_birth, 0) AS age,
    CASE WHEN p.person_id IS NULL THEN 0 ELSE 1 END AS has_person,
    {@has_outcome} ? {
    CASE WHEN MIN(y.start_day) IS NULL THEN 0 ELSE 1 END AS had_outcome,
    }
    MIN(t.start_day) OVER (PARTITION BY t.subject_id) AS first_entry,
    MIN(CASE WHEN t.start_day - o.start_day >= @entry_washout THEN t.start_day END)
      OVER (PARTITION BY t.subject_id) AS first_observed_entry
  FROM (
    SELECT subject_id, start_day, {@first_ever} ? {MIN(end_day)} : {MAX(end_day)} AS end_day,
      CAST(DATEADD(day, CAST(start_day AS INT), CAST('19700101' AS DATE)) AS DATE) AS cohort_start_date
    FROM (@target) given
    GROUP BY subject_id, start_day
  ) t
  LEFT JOIN @person p ON p.person_id = t.subject_id
  LEFT JOIN (@periods) o ON o.subject_id = t.subject_id AND t.start_day >= o.start_day AND t.start_day <= o.end_day
  {@has_outcome} ? {
  LEFT JOIN (@outcome) y ON y.subject_id = t.subject_id AND y.start_day >= o.start_day AND y.start_day <= o.end_day
    AND y.start_day > t.start_day - @lookback AND y.start_day < t.@anchor + (@risk_start)
  }
  GROUP BY t.subject_id, t.start_day, t.end_day, t.cohort_start_date, o.start_day,
    p.person_id, p.year_of_birth, p.gender_concept_id
) dated
