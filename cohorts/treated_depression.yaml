# Concept ids from the study of Yang et al. 2024 (mi-erasmusmc/RandomSamplingPrediction, Apache 2.0).
name: Pharmaceutically treated depression
concepts:
  major_depression:
    include:
      - 4152280  # Major depressive disorder
  antidepressant:
    include:
      - 19010652  # Moclobemide
      - 19041910  # tianeptine
      - 19084693  # reboxetine
      - 21500526  # Antidepressants
      - 21604686  # ANTIDEPRESSANTS
      - 43560354  # levomilnacipran
      - 44507700  # vortioxetine
  psychosis:
    include:
      - 432590  # Delusional disorder
      - 435783  # Schizophrenia
      - 436073  # Psychotic disorder
    exclude:
      - 434900  # Drug-induced psychosis
    exclude_exactly:
      - 375229  # Organic delusional disorder
      - 380986  # Senile dementia with delusion
      - 441540  # Reactive confusion
      - 4333667  # Presbyophrenic psychosis
  mania:
    include:
      - 436665  # Bipolar disorder
      - 437249  # Recurrent manic episodes
      - 4333677  # Mania
  dementia:
    include:
      - 374906  # Cerebral lipidosis
      - 379006  # Cerebral degeneration in childhood
      - 380089  # Cerebral degeneration associated with generalized lipidosis
      - 36903604  # Dementia NEC
    include_exactly:
      - 372608  # Amnestic disorder
      - 373179  # Senile degeneration of brain
      - 374009  # Organic mental disorder
      - 374341  # Huntington's chorea
      - 374623  # Alcohol amnestic disorder
      - 375239  # Degenerative brain disorder
      - 380375  # Organic personality disorder
      - 432899  # Normal pressure hydrocephalus
      - 439147  # Amnesia
      - 440385  # Obstructive hydrocephalus
      - 440700  # Communicating hydrocephalus
      - 4333667  # Presbyophrenic psychosis
entry:
  - condition: major_depression
    first_ever: true
observed_days_before: 365
observed_days_after: 30
require:
  - {drug: antidepressant, days: [-30, 30], at_least: 1}
  - {condition: psychosis, days: [any, -1], at_most: 0}
  - {condition: mania, days: [any, -1], at_most: 0}
  - {condition: dementia, days: [any, -1], at_most: 0}
