SELECT person_id, @first_day AS first_day, @last_day AS last_day
FROM @observation_period o
WHERE @is_sound
