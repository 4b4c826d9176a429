-- For each recorded condition, the ancestors that lie deep enough below Clinical finding (441840).
-- Their names are checked outside SQL, where letter case does not depend on the engine.
SELECT a.descendant_concept_id AS recorded, a.ancestor_concept_id AS group_id
FROM @concept_ancestor a
JOIN @recorded w ON w.concept_id = a.descendant_concept_id
JOIN @concept_ancestor depth ON depth.descendant_concept_id = a.ancestor_concept_id
JOIN @concept c ON c.concept_id = a.ancestor_concept_id
WHERE c.domain_id = 'Condition'
  AND depth.ancestor_concept_id = 441840
  AND (depth.min_levels_of_separation > 2
    OR c.concept_id IN (72404, 76784, 137977, 192671, 258449, 313878, 375258, 433595, 433736, 433778, 434157,
      434621, 437312, 438555, 439847, 441408, 4145627, 4171917, 4299449, 40483532))
