-- The periods that overlap or adjoin the one before. In order of their starts, there is one whenever any two do.
SELECT person_id
FROM (
  SELECT person_id, observation_period_start_date AS first_date,
    LAG(observation_period_end_date) OVER (PARTITION BY person_id ORDER BY observation_period_start_date) AS reach
  FROM @observation_period o
  WHERE @is_sound
) periods
WHERE DATEDIFF(day, reach, first_date) <= 1
