-- An entry lasts a fixed time, or until observation ends.
SELECT e.person_id AS subject_id, e.event_day AS start_day,
  CASE WHEN e.event_day + @duration < e.last_day THEN e.event_day + @duration ELSE e.last_day END AS end_day
FROM (@entries) e
