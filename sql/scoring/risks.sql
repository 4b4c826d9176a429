SELECT e.person_id AS subject_id, e.cohort_start_date,
  1 / (1 + EXP(GREATEST(LEAST(-(CAST(@intercept AS FLOAT) + COALESCE(s.log_odds, 0)), 700), -700))) AS risk
FROM @entries e
LEFT JOIN (
  SELECT c.row_id, SUM(w.slope * c.amount + w.addend) AS log_odds
  FROM (@cells) c
  JOIN @weights w ON w.covariate_id = c.covariate_id
  GROUP BY c.row_id
) s ON s.row_id = e.row_id
