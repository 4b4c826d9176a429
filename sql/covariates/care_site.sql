-- One care site for each entry. Of the pairs of a visit detail and a visit that give any site, the one that ends first
-- counts. FeatureExtraction leaves ties to the engine; here a stay with a site wins, and then the lowest id.
SELECT row_id, care_site_id
FROM (
  SELECT e.row_id, COALESCE({@has_details} ? {d.care_site_id,} v.care_site_id, p.care_site_id) AS care_site_id,
    ROW_NUMBER() OVER (
      PARTITION BY e.row_id
      ORDER BY {@has_details} ? {d.last_day, CASE WHEN d.care_site_id IS NULL THEN 1 ELSE 0 END, d.care_site_id,}
        v.last_day, CASE WHEN v.care_site_id IS NULL THEN 1 ELSE 0 END, v.care_site_id
    ) AS preference
  FROM @entries e
  JOIN @person p ON p.person_id = e.person_id
  LEFT JOIN (@visits) v ON v.row_id = e.row_id
  {@has_details} ? {LEFT JOIN (@details) d ON d.row_id = e.row_id}
  WHERE COALESCE({@has_details} ? {d.care_site_id,} v.care_site_id, p.care_site_id) IS NOT NULL
) ranked
WHERE preference = 1
