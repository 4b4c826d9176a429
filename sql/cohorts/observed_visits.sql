-- The visits that lie wholly within an observation period.
SELECT v.person_id, v.visit_concept_id, @start_day AS start_day, @end_day AS end_day
FROM @visit_occurrence v
JOIN (@periods) vp ON vp.person_id = v.person_id AND @start_day >= vp.first_day AND @end_day <= vp.last_day
