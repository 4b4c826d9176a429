-- The entries that have, or that lack, a row within the windows in enough of the other cohorts.
-- As in CohortGenerator, an entry that is excluded also excludes the person's other entries that start on its day.
SELECT subject_id, start_day, end_day
FROM (
  SELECT subject_id, start_day, end_day,
    {@negate} ? {MAX(matched) OVER (PARTITION BY subject_id, start_day)} : {matched} AS cohorts_found
  FROM (
    SELECT e.subject_id, e.start_day, e.end_day, COUNT(DISTINCT o.cohort_number) AS matched
    FROM (@entries) e
    LEFT JOIN (@others) o ON o.subject_id = e.subject_id @conditions
    GROUP BY e.subject_id, e.start_day, e.end_day
  ) counted
) compared
WHERE cohorts_found {@negate} ? {<} : {>=} @needed
