-- The stays of one table that cover each entry's index day.
SELECT e.row_id, r.care_site_id, @last_day AS last_day
FROM @entries e
JOIN @stays r ON r.person_id = e.person_id
WHERE @first_day <= e.index_day AND @last_day >= e.index_day {@skip_unknown} ? {AND r.care_site_id IS NOT NULL}
