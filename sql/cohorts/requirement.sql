-- The entries that have the right number of records in a window around them. "None" and "any" need no count.
SELECT e.person_id, e.event_day, e.end_day, e.first_day, e.last_day
FROM (@entries) e
{@wants_any} ? {WHERE EXISTS (SELECT 1 FROM (@events) o WHERE} : {LEFT JOIN (@events) o ON}
  o.person_id = e.person_id
  {@has_start} ? {AND o.event_day >= e.event_day + (@start)}
  {@has_end} ? {AND o.event_day <= e.event_day + (@end)}
  {@within_observation} ? {AND o.event_day >= e.first_day AND o.event_day <= e.last_day}
{@wants_any} ? {)}
{@wants_none} ? {WHERE o.person_id IS NULL}
{!@wants_any & !@wants_none} ? {
GROUP BY e.person_id, e.event_day, e.end_day, e.first_day, e.last_day
HAVING COUNT(o.person_id) >= @at_least {@has_most} ? {AND COUNT(o.person_id) <= @at_most}
}
