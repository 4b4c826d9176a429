-- Finds the periods that overlap or adjoin the one that starts before them. If any two overlap, such a period exists.
SELECT person_id
FROM (
  SELECT person_id, observation_period_start_date AS first_date,
    LAG(observation_period_end_date) OVER (PARTITION BY person_id ORDER BY observation_period_start_date) AS earlier_end
  FROM @observation_period o
  WHERE @is_sound
) periods
WHERE DATEDIFF(day, earlier_end, first_date) <= 1
