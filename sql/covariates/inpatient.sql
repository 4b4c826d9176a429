-- Whether condition r starts during a hospital stay.
EXISTS (
  SELECT 1
  FROM @visit_occurrence v
  WHERE v.person_id = r.person_id AND v.visit_concept_id IN (@stays) AND @first_day <= @condition_day AND @last_day >= @condition_day
)
