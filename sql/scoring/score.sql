-- Each entry's clinical score: its highest weight in each category, plus its points for age and sex.
SELECT e.row_id, 1 AS covariate_key, COALESCE(s.tenths, 0) / 10.0 + @personal AS amount
FROM @entries e
LEFT JOIN (
  SELECT row_id, SUM(tenths) AS tenths
  FROM (
    SELECT r.row_id, MAX(m.tenths) AS tenths
    FROM (@records) r
    JOIN (@members) m ON m.concept_id = r.concept_id
    GROUP BY r.row_id, m.category
  ) categories
  GROUP BY row_id
) s ON s.row_id = e.row_id
