# Demircioğlu 2024, on the effect of resampling in radiomics: 19 samplers, 4 selectors and 5 learners, with the number
# of features and each learner's setting tuned. Like the paper it keeps no test set, so it ranks the samplers but does
# not estimate any model's performance. For that, add `outer_folds: 5` to the split.
# The column names are those of the lung cancer tables of Hosny et al. 2018.
name: Resampling in radiomics
table: {outcome: surv2yr, id: id, ignore: ["logit_*", "general_*"]}

# The paper has 30 repeats.
split: {test_fraction: 0, folds: 5, repeats: 1}
preprocessing: {min_persons_in_folds: 10}
training: {search: exhaustive, metric: auroc, flag_penalty: sd, average: folds, correction: formula}

selectors:
  - anova: &keep {keep: {tune: [1, 2, 4, 8, 16, 32, 64]}}
  - bhattacharyya: *keep
  - extra_trees: *keep
  - lasso: *keep

learners:
  - knn: {n_neighbors: [1, 3, 5, 7, 9]}
  - logistic_regression: {C: &strengths [0.0009765625, 0.00390625, 0.015625, 0.0625, 0.25, 1, 4, 16, 64, 256, 1024]}
  - naive_bayes
  - random_forest: {n_estimators: 250, max_depth: 100, min_samples_split: 2, min_samples_leaf: 1, max_samples: 1}
  - svm: {C: *strengths}

samplers:
  - none
  - undersample: 1
  - oversample: 1
  - smote: {k: [3, 5, 7]}
  - svm_smote: {k: [3, 5, 7]}
  - edited_neighbours: 3
  - all_knn: [3, 5, 7]
  - tomek_links
  - smote_enn: {k: [3, 5], n: 3}
  - smote_tomek: {k: [3, 5, 7]}
