"""The 21 outcomes of the depression study: how common each is, and how it has to be recorded to count."""

from dataclasses import dataclass

from omop_plp.simulate.concepts import EMERGENCY, EMERGENCY_THEN_INPATIENT, INPATIENT

TARGET_COHORT_ID = 4
TARGET_NAME = "treated_depression"

ADMITTED = (INPATIENT, EMERGENCY_THEN_INPATIENT)
HOSPITAL = (INPATIENT, EMERGENCY_THEN_INPATIENT, EMERGENCY)


@dataclass(frozen=True)
class Outcome:
    name: str
    cohort_id: int
    concept: int
    system: str  # The body system of most of its risk factors.
    rate: float  # The mean true risk on the first site.
    spread: float  # The standard deviation of the log odds, which sets how well it can be predicted.
    # The effects of age and sex are relative to the recorded risk factors, which together weigh 1.
    age_effect: float = 0.0
    female_effect: float = 0.0
    excluded: int | None = None  # A descendant concept that the definition leaves out.
    settings: tuple[int, ...] = ()  # The kinds of visit in which it counts. If empty, it counts in any.
    recurs: bool = True
    days_in_cohort: int = 0
    confirmed_within: int = 0  # The days within which the definition needs a second diagnosis.
    confirmed_by_ophthalmologist: bool = False
    also_seen_as: str = ""  # A table other than condition_occurrence that can hold the event.

    @property
    def days_to_confirm(self) -> int:
        """Return the days of observation needed after an event. An ophthalmologist must confirm on a later day."""
        return int(self.confirmed_by_ophthalmologist)


# fmt: off
OUTCOMES = (
    Outcome("acute_myocardial_infarction", 101, 4329847, "cardiac", 0.004, 1.0, 1.1, -0.6,
            excluded=314666, settings=ADMITTED, recurs=False, days_in_cohort=1),
    Outcome("acute_liver_injury", 102, 194990, "hepatic", 0.0003, 0.8, 0.2, -0.2, excluded=194087, settings=ADMITTED),
    Outcome("alopecia", 103, 133280, "skin", 0.007, 0.65, 0.0, 1.4, excluded=133959),
    Outcome("constipation", 104, 75860, "digestive", 0.06, 0.65, 0.5, 0.4),
    Outcome("decreased_libido", 105, 436246, "endocrine", 0.003, 0.7, -0.4, -1.0, recurs=False),
    Outcome("delirium", 106, 373995, "neurological", 0.003, 1.25, 1.2, -0.2, excluded=377830, settings=HOSPITAL),
    Outcome("diarrhea", 107, 196523, "digestive", 0.05, 0.55, 0.2, 0.3),
    Outcome("fracture", 108, 4278672, "musculoskeletal", 0.011, 0.75, 0.9, 0.5),
    Outcome("gastrointestinal_hemorrhage", 3, 192671, "digestive", 0.012, 0.88, 0.6, -0.3,
            excluded=194158, settings=HOSPITAL),
    Outcome("hyponatremia", 109, 435515, "renal", 0.022, 0.95, 0.8, 0.2, also_seen_as="measurement"),
    Outcome("hypotension", 110, 317002, "cardiac", 0.025, 0.9, 0.7, 0.0, excluded=314432),
    Outcome("hypothyroidism", 111, 140673, "endocrine", 0.018, 0.7, 0.6, 1.2, recurs=False, confirmed_within=90),
    Outcome("insomnia", 112, 436962, "neurological", 0.075, 0.58, 0.1, 0.1),
    Outcome("ischemic_stroke", 113, 4110192, "blood", 0.002, 1.05, 1.2, -0.2, settings=(INPATIENT,)),
    Outcome("nausea", 114, 31967, "digestive", 0.10, 0.65, -0.4, 0.8, excluded=30284),
    Outcome("open_angle_glaucoma", 115, 441284, "eye", 0.0015, 0.95, 1.4, 0.0,
            excluded=4072218, recurs=False, confirmed_within=365, confirmed_by_ophthalmologist=True),
    Outcome("seizure", 116, 377091, "neurological", 0.006, 0.8, -0.1, -0.2, excluded=380533, settings=HOSPITAL),
    Outcome("suicide_and_ideation", 117, 4273391, "neurological", 0.02, 1.0, -1.0, -0.3, also_seen_as="observation"),
    Outcome("tinnitus", 118, 377575, "ear", 0.009, 0.6, 0.6, -0.3),
    Outcome("ventricular_arrhythmia", 119, 4185572, "cardiac", 0.0025, 0.95, 0.8, -0.6, settings=HOSPITAL),
    Outcome("vertigo", 120, 439383, "ear", 0.03, 0.6, 0.5, 0.6),
)
# fmt: on
