-- Each observation period of the wanted persons, with their demographics. An empty gender is -1.
SELECT o.person_id, o.first_day, o.last_day,
  COALESCE(p.year_of_birth, 0) AS year_of_birth, COALESCE(p.gender_concept_id, -1) AS gender_concept_id
FROM @persons w
JOIN @person p ON p.person_id = w.person_id
JOIN (@periods) o ON o.person_id = w.person_id
