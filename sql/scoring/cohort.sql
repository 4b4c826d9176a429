-- The cells of a covariate that has a value when a cohort overlaps the window.
SELECT e.row_id, @covariate, CAST(@amount AS FLOAT)
FROM @entries e
JOIN (@spans) s ON s.subject_id = e.person_id
WHERE s.start_day <= e.index_day + (@window_end)
  {@bounded} ? {AND s.end_day >= e.index_day + (@window_start)}
  {@needs_age} ? {AND e.age > 0}
GROUP BY e.row_id, e.age
