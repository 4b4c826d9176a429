-- Joins each person's spans of one concept across gaps of up to 30 days.
SELECT ROW_NUMBER() OVER (ORDER BY person_id, concept_id, era_number) AS @era_id,
  person_id, concept_id AS @concept_column, first_date AS @era_start_date, last_date AS @era_end_date,
  record_count AS @source_count, gap_days
FROM (
  SELECT person_id, concept_id, era_number, MIN(start_date) AS first_date, MAX(end_date) AS last_date,
    COUNT(*) AS record_count, SUM(CASE WHEN gap > 0 AND gap <= 30 THEN gap ELSE 0 END) AS gap_days
  FROM (
    SELECT person_id, concept_id, start_date, end_date, gap,
      SUM(CASE WHEN gap <= 30 THEN 0 ELSE 1 END) OVER (
        PARTITION BY person_id, concept_id ORDER BY start_date, end_date, position_number ROWS UNBOUNDED PRECEDING
      ) AS era_number
    FROM (
      SELECT person_id, concept_id, start_date, end_date, position_number, DATEDIFF(day, earlier_end, start_date) AS gap
      FROM (
        SELECT person_id, concept_id, start_date, end_date,
          ROW_NUMBER() OVER (PARTITION BY person_id, concept_id ORDER BY start_date, end_date) AS position_number,
          MAX(end_date) OVER (
            PARTITION BY person_id, concept_id ORDER BY start_date, end_date
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
          ) AS earlier_end
        FROM (
          SELECT person_id, concept_id, start_date,
            CASE WHEN end_date > start_date THEN end_date ELSE start_date END AS end_date
          FROM (@spans) given
          WHERE start_date IS NOT NULL {@restricted} ? {AND person_id IN (SELECT person_id FROM @persons p)}
        ) spans
      ) with_earlier_end
    ) gapped
  ) numbered
  GROUP BY person_id, concept_id, era_number
) eras
