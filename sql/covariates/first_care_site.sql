-- One care site for each entry: from the first table that has any, that of the stay that ends first.
SELECT row_id, care_site_id
FROM (
  SELECT row_id, care_site_id,
    ROW_NUMBER() OVER (PARTITION BY row_id ORDER BY table_priority, last_day, care_site_id) AS preference
  FROM (@candidates) candidates
) ranked
WHERE preference = 1
