# Datta et al. 2019, on sampling for survival models under class imbalance. The paper's data are not public; for a
# table with a known hazard and 8% events: omop-plp simulate --table proteins --persons 10000 --out proteins
name: Sampled Cox models for infarction within four years
table: {outcome: infarction, time: years, id: id, ignore: [true_risk]}
survival: {horizon: 4}

split: {test_fraction: 0.2, folds: 5, repeats: 5}
preprocessing: {min_persons_in_folds: 10}
training: {metric: auroc, flag_penalty: sd, calibrate: false}
selectors:
  - t_test: {keep: 100, when: before_sampling}

# The paper's five models are these learners with `undersample`, and coxnet with the other two samplers.
learners:
  - coxnet: {l1_ratio: [0.25, 0.5, 0.75, 1], n_lambdas: 30, samplers: [none, undersample, oversample]}
  - elastic_net: {l1_ratio: [0.25, 0.5, 0.75, 1], n_lambdas: 30, samplers: [undersample]}
  - svm: {C: [0.3, 1, 3], samplers: [undersample]}
samplers: [none, undersample, oversample]
