-- The entry events that have enough observation around them.
SELECT DISTINCT e.person_id, e.event_day, e.end_day, p.first_day, p.last_day
FROM (@events) e
JOIN (@periods) p
  ON p.person_id = e.person_id
  AND e.event_day >= p.first_day + @days_before
  AND e.event_day <= p.last_day - @days_after
