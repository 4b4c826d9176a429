"""The tables and columns of PatientLevelPrediction 6.6's results model. R's loader needs every table, even if empty."""


def _risks(*statistics: str) -> str:
    return " ".join(f"{name}_predicted_probability" for name in ("average", "st_dev", "min", *statistics, "max"))


def _moments(*groups: str) -> str:
    return " ".join(f"{group}covariate_{name}" for group in groups for name in ("count", "mean", "st_dev"))


_PROBLEM = "target_id outcome_id tar_id plp_data_setting_id population_setting_id"
_GROUP_SIZES = "person_count_at_risk person_count_with_outcome"
_NAMES = {
    "cohorts": "cohort_id cohort_definition_id cohort_name",
    "cohort_definition": "cohort_definition_id cohort_name description json sql_command",
    "database_meta_data": "database_id cdm_source_name cdm_source_abbreviation cdm_holder source_description "
    "source_documentation_reference cdm_etl_reference source_release_date cdm_release_date cdm_version "
    "vocabulary_version max_obs_period_end_date",
    "database_details": "database_id database_meta_data_id",
    "tars": "tar_id tar_start_day tar_start_anchor tar_end_day tar_end_anchor",
    "population_settings": "population_setting_id population_settings_json",
    "covariate_settings": "covariate_setting_id covariate_settings_json",
    "model_settings": "model_setting_id model_type model_settings_json",
    "hyperparameter_settings": "hyperparameter_setting_id hyperparameter_settings_json",
    "split_settings": "split_setting_id split_settings_json",
    "plp_data_settings": "plp_data_setting_id plp_data_settings_json",
    "feature_engineering_settings": "feature_engineering_setting_id feature_engineering_settings_json",
    "tidy_covariates_settings": "tidy_covariates_setting_id tidy_covariates_settings_json",
    "sample_settings": "sample_setting_id sample_settings_json",
    "model_designs": f"model_design_id {_PROBLEM} model_setting_id covariate_setting_id sample_setting_id "
    "split_setting_id feature_engineering_setting_id tidy_covariates_setting_id hyperparameter_setting_id",
    "diagnostics": "diagnostic_id model_design_id database_id execution_date_time",
    "diagnostic_summary": "diagnostic_id probast_id result_value",
    "diagnostic_predictors": "diagnostic_id days_to_event outcome_at_time observed_at_start_of_day input_type",
    "diagnostic_participants": "diagnostic_id design metric value probast_id",
    "diagnostic_outcomes": "diagnostic_id xvalue outcome_percent aggregation probast_id input_type",
    "diagnostic_designs": "diagnostic_id probast_id value",
    "models": "model_id analysis_id model_design_id database_id model_type plp_model_file train_details preprocessing "
    "execution_date_time training_time intercept",
    "recalibrations": "recalibration_id original_model_id recalibrated_model_id recalibration_type recalibration_json",
    "performances": f"performance_id model_design_id development_database_id validation_database_id {_PROBLEM} "
    "model_development execution_date_time plp_version",
    "attrition": "performance_id outcome_id description target_count unique_people outcomes",
    "prediction_distribution": "performance_id evaluation class_label person_count "
    + _risks("p_05", "p_25", "median", "p_75", "p_95"),
    "covariate_summary": "performance_id covariate_id covariate_name concept_id covariate_value "
    f"{_moments('', 'with_no_outcome_', 'with_outcome_')} standardized_mean_diff",
    "threshold_summary": "performance_id evaluation prediction_threshold preference_threshold positive_count "
    "negative_count true_count false_count true_positive_count true_negative_count false_positive_count "
    "false_negative_count f_1_score accuracy sensitivity false_negative_rate false_positive_rate specificity "
    "positive_predictive_value false_discovery_rate negative_predictive_value false_omission_rate "
    "positive_likelihood_ratio negative_likelihood_ratio diagnostic_odds_ratio",
    "calibration_summary": f"performance_id evaluation prediction_threshold {_GROUP_SIZES} "
    f"{_risks('p_25', 'median', 'p_75')} observed_incidence",
    "evaluation_statistics": "performance_id evaluation metric value",
    "demographic_summary": f"performance_id evaluation age_group gen_group {_GROUP_SIZES} "
    + _risks("p_25", "p_50", "p_75"),
}
COLUMNS = {table: names.split() for table, names in _NAMES.items()}
