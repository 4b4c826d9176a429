-- A person's periods that overlap or adjoin become one row: the earliest of them, with the latest end.
SELECT @merged_columns
FROM (
  SELECT @columns, o.is_first,
    MAX(o.observation_period_end_date) OVER (PARTITION BY o.person_id, o.merged_number) AS merged_end
  FROM (
    SELECT @columns, o.is_first, SUM(o.is_first) OVER (
        PARTITION BY o.person_id ORDER BY o.observation_period_start_date, o.is_first DESC ROWS UNBOUNDED PRECEDING
      ) AS merged_number
    FROM (
      SELECT @columns, CASE WHEN DATEDIFF(day, o.earlier_end, o.observation_period_start_date) <= 1 THEN 0 ELSE 1 END AS is_first
      FROM (
        SELECT @columns, MAX(o.observation_period_end_date) OVER (
            PARTITION BY o.person_id ORDER BY @ordering ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
          ) AS earlier_end
        FROM @observation_period o
        WHERE @is_sound
      ) o
    ) o
  ) o
) o
WHERE o.is_first = 1
UNION ALL
-- Broken periods join nothing, and stay as they are.
SELECT @columns FROM @observation_period o WHERE CASE WHEN @is_sound THEN 0 ELSE 1 END = 1
