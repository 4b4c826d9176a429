-- The entries that meet some conditions, which may also refer to the person (p) and the observation period (o).
SELECT DISTINCT e.subject_id, e.start_day, e.end_day
FROM (@entries) e
{@by_person} ? {JOIN @person p ON p.person_id = e.subject_id}
{@by_observation} ? {
JOIN (@periods) o
  ON o.person_id = e.subject_id
  AND e.start_day >= o.first_day + @days_before
  AND e.start_day <= o.last_day - @days_after
}
WHERE 1 = 1 @conditions
