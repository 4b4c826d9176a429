-- The entries, each with a row number.
SELECT ROW_NUMBER() OVER (ORDER BY person_id, index_day) AS row_id, eligibility.*
FROM (@eligibility) eligibility
