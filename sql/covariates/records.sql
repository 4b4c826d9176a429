-- The records of one table that touch a window around each entry.
SELECT {@distinct} ? {DISTINCT} e.row_id, r.@concept_column AS concept_id @selected
FROM @records r
JOIN @entries e ON e.person_id = r.person_id
WHERE r.@concept_column <> 0
  AND @start_day <= e.index_day + (@window_end)
  {@bounded} ? {AND @end_day >= e.index_day + (@window_start)}
  @conditions
