SELECT ROW_NUMBER() OVER (ORDER BY person_id, index_day) AS row_id, judged.*
FROM (@judged) judged
