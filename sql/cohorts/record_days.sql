-- The days on which some persons have a record in one table.
SELECT DISTINCT r.person_id, @record_day AS record_day
FROM @records r
WHERE r.@date_column IS NOT NULL AND r.person_id IN (SELECT p.person_id FROM @persons p)
