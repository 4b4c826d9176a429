SELECT person_id, @first_day AS first_day, @last_day AS last_day
FROM @observation_period op
WHERE observation_period_start_date <= observation_period_end_date
