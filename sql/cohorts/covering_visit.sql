-- A visit of some kinds that covers event e.
SELECT 1
FROM (@visits) v
JOIN (@concept_set) vs ON vs.concept_id = v.visit_concept_id
WHERE v.person_id = e.person_id AND v.start_day <= e.event_day AND v.end_day >= e.event_day
