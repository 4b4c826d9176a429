-- An entry ends a fixed number of days after its event, or when observation ends if that is sooner.
SELECT e.person_id AS subject_id, e.event_day AS start_day,
  CASE WHEN e.end_day + @duration < e.last_day THEN e.end_day + @duration ELSE e.last_day END AS end_day
FROM (@entries) e
