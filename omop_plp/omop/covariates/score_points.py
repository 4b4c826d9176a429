"""The codes and weights of the five risk scores, as OHDSI's FeatureExtraction 3.14 (Apache 2.0) has them."""

from typing import NamedTuple


class Points(NamedTuple):
    """The conditions that earn a weight. Each category counts once, at the highest weight that a person earns."""

    category: str
    weight: float
    # These three are concept ids, separated by spaces. `concepts` count without their descendants.
    descendants_of: str = ""
    less_descendants_of: str = ""
    concepts: str = ""
    # Codes of the score's ICD vocabulary: `*` ends a prefix, and `a..b` is a range of text.
    codes: str = ""


CHARLSON = (
    Points("myocardial infarction", 1, "4329847"),
    Points("congestive heart failure", 1, "316139"),
    Points("peripheral vascular disease", 1, "321052"),
    Points("cerebrovascular disease", 1, "381591 434056"),
    Points("dementia", 1, "4182210"),
    Points("chronic pulmonary disease", 1, "4063381"),
    Points("rheumatologic disease", 1, "257628 134442 80800 80809 256197 255348"),
    Points("peptic ulcer disease", 1, "4247120"),
    Points("mild liver disease", 1, "4064161 4212540"),
    Points("diabetes (mild to moderate)", 1, "201820"),
    Points("diabetes with chronic complications", 2, "443767 442793"),
    Points("hemiplegia or paraplegia", 2, "192606 374022"),
    Points("renal disease", 2, "4030518"),
    Points("any malignancy", 2, "443392"),
    Points("moderate to severe liver disease", 3, "4245975 4029488 192680 24966"),
    Points("metastatic solid tumor", 6, "432851"),
    Points("AIDS", 6, "439727"),
)

CHADS2 = (
    Points("congestive heart failure", 1, "316139"),
    Points("hypertension", 1, "316866"),
    Points("diabetes", 1, "201820"),
    Points("stroke", 2, "381591 434056"),
)

CHADS2_VASC = (
    Points("congestive heart failure", 1, "316139 314378", concepts="318773 321319"),
    Points("hypertension", 1, "320128 442604 201313", less_descendants_of="197930"),
    Points("diabetes", 1, "201820 442793", less_descendants_of="195771 376112 4174977 4058243 193323 376979"),
    Points("stroke", 2, "4043731 4110192 375557 4108356 373503 434656 433505 376714 312337"),
    Points(
        "vascular disease",
        1,
        "312327 43020432 314962 312939 315288 317309 134380 196438 200138 194393 319047 40486130 317003 4313767 321596",
        concepts="317305 321886 314659 321887 437312 134057",
    ),
)

DCSI = (
    Points("retinopathy", 1, codes="250.5* 362.01 362.1 362.83 362.53 362.81 362.82"),
    Points("retinopathy", 2, codes="361* 369* 362.02 379.23"),
    Points("nephropathy", 1, codes="250.4 581.81 580* 581* 582* 583*"),
    Points("nephropathy", 2, codes="585* 586* 593.9*"),
    Points(
        "neuropathy",
        1,
        codes="596.54 356.9* 250.6* 358.1* 951.0* 951.1* 951.3* 713.5* 357.2* 337.0* 337.1* 564.5* 536.3* 458.0* "
        "354.0..355.99",
    ),
    Points("cerebrovascular", 1, codes="435*"),
    Points("cerebrovascular", 2, codes="431* 433* 434* 436*"),
    Points("cardiovascular", 1, codes="440* 411* 413* 414* 429.2*"),
    Points("cardiovascular", 2, codes="410* 427.1* 427.3* 427.4* 427.5* 412* 428* 441* 440.23 440.24"),
    Points("peripheral vascular disease", 1, codes="250.7* 442.3* 892.1* 443.9* 443.81"),
    Points("peripheral vascular disease", 2, codes="785.4* 707.1* 040.0* 444.22"),
    Points("metabolic", 2, codes="250.1* 250.2* 250.3*"),
)

# Each three-character ICD-10 code is a category of its own.
_FRAILTY_CODES = {
    7.1: "F00",
    4.4: "G81",
    4.0: "G30",
    3.7: "I69",
    3.6: "R29",
    3.2: "F05 N39 S00 W19",
    3.0: "R31",
    2.9: "B96",
    2.7: "R41",
    2.6: "I67 R26 R56",
    2.5: "R40 S06",
    2.4: "T83",
    2.3: "E86 E87 M25 S42",
    2.2: "R54",
    2.1: "F03 W18 Z50",
    2.0: "F01 L03 S80 Z75",
    1.9: "E53 H54",
    1.8: "G20 K59 N17 R55 S22 Z60",
    1.7: "B95 L89 Z22",
    1.6: "A41 I95 K26 L97 N19 R44",
    1.5: "G40 J96 M19 X59 Z87",
    1.4: "E16 M81 N18 R94 S32 S72",
    1.3: "N28 R33 R69",
    1.2: "G31 G45 R32 R45 S09 Y95",
    1.1: "A04 A09 J18 M79 S01 W06 Z74",
    1.0: "E55 J69 R02 R47 Z93",
    0.9: "E05 H91 M41 R63 W01 W10",
    0.8: "I63 K92 M80 R13 U80 Z99",
    0.7: "F10 J22 N20 R00 Y84",
    0.6: "R79 Z73",
    0.5: "F32 M48 S51 Z91",
    0.4: "D64 E83 L08 M15",
    0.3: "K52 R11",
    0.1: "R50",
}
FRAILTY = tuple(
    Points(code, weight, codes=f"{code}*") for weight, codes in _FRAILTY_CODES.items() for code in codes.split()
)
