-- Each entry's risk, or the reason for none. The log-odds are clipped so that EXP cannot overflow.
SELECT e.person_id AS subject_id, e.cohort_start_date,
  CASE WHEN r.reason IS NULL THEN
    1 / (1 + EXP(GREATEST(LEAST(-(CAST(@intercept AS FLOAT) + COALESCE(s.log_odds, 0)), 700), -700)))
  END AS risk,
  r.reason
FROM @entries e
LEFT JOIN (
  SELECT c.row_id, SUM(w.slope * c.amount + w.addend @splines @steps) AS log_odds,
    MIN(CASE WHEN c.amount < w.lowest OR c.amount > w.highest THEN w.reason_id END) AS reason_id
  FROM (@cells) c
  JOIN @weights w ON w.covariate_id = c.covariate_id
  GROUP BY c.row_id
) s ON s.row_id = e.row_id
LEFT JOIN @reasons ON r.reason_id = COALESCE(NULLIF(e.exclusion, 0), s.reason_id)
