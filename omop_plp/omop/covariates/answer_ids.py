"""The ids of coded answers, which join a hash of the concept and a hash of its answer.

FeatureExtraction's hash divides and then casts to an integer. PostgreSQL truncates there, and so do we on every engine.
DuckDB rounds, so each half of an id that R makes on it may be one higher.
"""

import numpy as np

_MULTIPLIER = 2654435769
# Each hash drops this many low bits, and then has this many values.
_CONCEPT_SHIFT, _CONCEPT_HASHES = 12, 2**20
_ANSWER_SHIFT, _ANSWER_HASHES = 10, 2**22


def key_of(concepts: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Return each pair's id without its analysis id. An overflow does no harm, because only the low bits are used."""
    concept_hashes = (concepts * _MULTIPLIER >> _CONCEPT_SHIFT) % _CONCEPT_HASHES
    return concept_hashes * _ANSWER_HASHES + (answers * _MULTIPLIER >> _ANSWER_SHIFT) % _ANSWER_HASHES


def key_sql(concept: str, answer: str) -> str:
    """Return the same as `key_of`, as an expression over these two columns."""

    def hashed(column: str, shift: int, hashes: int) -> str:
        return f"((CAST({column} AS BIGINT) * {_MULTIPLIER} >> {shift}) % {hashes})"

    concept_hash = hashed(concept, _CONCEPT_SHIFT, _CONCEPT_HASHES)
    return f"{concept_hash} * {_ANSWER_HASHES} + {hashed(answer, _ANSWER_SHIFT, _ANSWER_HASHES)}"


def ids_in_r(our_id: int) -> list[int]:
    """Return the four ids that R may give this covariate on some engine. The first is our own."""
    return _moved(our_id, 1)


def our_possible_ids(r_id: int) -> list[int]:
    """Return the four ids that a covariate of R's may have here, if its concepts and R's engine are not known."""
    return _moved(r_id, -1)


def _moved(covariate_id: int, step: int) -> list[int]:
    key, analysis_id = divmod(covariate_id, 1000)
    concept, answer = divmod(key, _ANSWER_HASHES)
    return [
        ((concept + one) % _CONCEPT_HASHES * _ANSWER_HASHES + (answer + other) % _ANSWER_HASHES) * 1000 + analysis_id
        for one in (0, step)
        for other in (0, step)
    ]
