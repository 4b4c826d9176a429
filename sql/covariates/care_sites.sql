-- The care sites that one table gives for each entry. A stay counts only if it covers the index day.
SELECT e.row_id, r.care_site_id, @priority AS table_priority, @last_day AS last_day
FROM @entries e
JOIN @stays r ON r.person_id = e.person_id
WHERE r.care_site_id IS NOT NULL {@dated} ? {AND @first_day <= e.index_day AND @last_day >= e.index_day}
