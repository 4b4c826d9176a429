SELECT ROW_NUMBER() OVER (ORDER BY person_id, index_day) AS row_id, eligibility.*
FROM (@eligibility) eligibility
