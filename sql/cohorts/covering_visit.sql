-- A visit that covers event e and lies wholly within an observation period.
SELECT 1
FROM @visit_occurrence v
JOIN (@concept_set) vs ON vs.concept_id = v.visit_concept_id
JOIN (@periods) vp ON vp.person_id = v.person_id AND @start_day >= vp.first_day AND @end_day <= vp.last_day
WHERE v.person_id = e.person_id AND @start_day <= e.event_day AND @end_day >= e.event_day
