"""The real OMOP concepts that simulated sites use."""

MALE, FEMALE = 8507, 8532
INPATIENT, OUTPATIENT, EMERGENCY, EMERGENCY_THEN_INPATIENT = 9201, 9202, 9203, 262
GENERAL_PRACTICE, OPHTHALMOLOGY = 38004446, 38004463
CLINICAL_FINDING, MAJOR_DEPRESSION, SUICIDE = 441840, 4152280, 440925
ANTIDEPRESSANTS = 21604686
SODIUM, MILLIMOLE_PER_LITER = 3019550, 8753
LOW, NORMAL, HIGH = 4267416, 4069590, 4328749
EHR = 32817
CDM_VERSION = 756265

RACES = {8527: "White", 8516: "Black or African American", 8515: "Asian"}
HISPANIC, NOT_HISPANIC = 38003563, 38003564
UNITS = {MILLIMOLE_PER_LITER: "millimole per liter", 8840: "milligram per deciliter", 8554: "percent"}

# The concepts that are in no hierarchy, keyed by their domain, vocabulary and class.
FLAT = {
    ("Gender", "Gender", "Gender"): {MALE: "MALE", FEMALE: "FEMALE"},
    ("Race", "Race", "Race"): RACES,
    ("Ethnicity", "Ethnicity", "Ethnicity"): {HISPANIC: "Hispanic or Latino", NOT_HISPANIC: "Not Hispanic or Latino"},
    ("Visit", "Visit", "Visit"): {
        INPATIENT: "Inpatient Visit",
        OUTPATIENT: "Outpatient Visit",
        EMERGENCY: "Emergency Room Visit",
        EMERGENCY_THEN_INPATIENT: "Emergency Room and Inpatient Visit",
    },
    ("Provider", "Medicare Specialty", "Physician Specialty"): {
        GENERAL_PRACTICE: "General Practice",
        OPHTHALMOLOGY: "Ophthalmology",
    },
    ("Unit", "UCUM", "Unit"): UNITS,
    ("Measurement", "LOINC", "Lab Test"): {SODIUM: "Sodium serum/plasma"},
    ("Meas Value", "SNOMED", "Qualifier Value"): {LOW: "Low", NORMAL: "Normal", HIGH: "High"},
    ("Observation", "SNOMED", "Event"): {SUICIDE: "Suicide"},
    ("Type Concept", "Type Concept", "Type Concept"): {EHR: "EHR"},
    ("Metadata", "CDM", "CDM"): {CDM_VERSION: "OMOP CDM Version 5.4.0"},
}

# Diagnoses that the study's cohort definitions name and the sites record.
DIAGNOSES = {
    30284: "Motion sickness",
    31967: "Nausea",
    75860: "Constipation",
    133280: "Alopecia",
    133959: "Syphilitic alopecia",
    140673: "Hypothyroidism",
    192671: "Gastrointestinal hemorrhage",
    194087: "Hepatitis due to infection",
    194158: "Perinatal gastrointestinal hemorrhage",
    194990: "Inflammatory disease of liver",
    196523: "Diarrhea",
    314432: "Maternal hypotension syndrome",
    314666: "Old myocardial infarction",
    317002: "Low blood pressure",
    373995: "Delirium",
    377091: "Seizure",
    377575: "Tinnitus",
    377830: "Alcohol withdrawal delirium",
    380533: "Convulsions in the newborn",
    435515: "Hypo-osmolality and or hyponatremia",
    436246: "Reduced libido",
    436962: "Insomnia",
    439383: "Vertigo",
    441284: "Open-angle glaucoma",
    4072218: "Secondary open-angle glaucoma",
    4110192: "Cerebral infarction due to thrombosis of cerebral arteries",
    4152280: "Major depressive disorder",
    4185572: "Ventricular arrhythmia",
    4273391: "Suicidal thoughts",
    4278672: "Fracture of forearm",
    4329847: "Myocardial infarction",
}
