-- One row for each record that matches an event. "First ever" is decided before any other filter.
SELECT e.person_id, e.event_day, {@until_end} ? {e.end_day} : {e.event_day} AS end_day
FROM (
  SELECT r.person_id, {@at_end} ? {@end_day} : {@start_day} AS event_day
    {@reads_end} ? {, @start_day AS start_day, @end_day AS end_day}
    {@first_ever} ? {, ROW_NUMBER() OVER (PARTITION BY r.person_id ORDER BY @ordering) AS ordinal}
    {@by_specialty} ? {, r.provider_id}
    {@by_value} ? {, r.value_as_number}
    {@by_unit} ? {, r.unit_concept_id}
  FROM @records r
  {@by_concept} ? {JOIN (@concept_set) s ON s.concept_id = r.@concept_column}
  {@restricted} ? {WHERE r.person_id IN (SELECT person_id FROM @persons p)}
) e
WHERE e.event_day IS NOT NULL
  {@reads_end} ? {AND e.end_day >= e.start_day + @min_duration}
  {@first_ever} ? {AND e.ordinal = 1}
  {@by_specialty} ? {AND e.provider_id IN (SELECT provider_id FROM @provider pr WHERE specialty_concept_id IN (@specialties))}
  {@by_value} ? {AND e.value_as_number >= @lowest AND e.value_as_number <= @highest}
  {@by_unit} ? {AND e.unit_concept_id IN (@units)}
  {@during_visit} ? {AND EXISTS (@covering_visit)}
