"""Carries a model's coded answers to R and back, although their ids in R depend on its database engine."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, replace

import numpy as np

from omop_plp.models.model import Columns
from omop_plp.models.predictors import Linear, Predictor
from omop_plp.omop.covariates import answer_ids
from omop_plp.omop.covariates.families import CODED_ANSWERS, FAMILIES
from omop_plp.study.base import StoredComponent


def under_every_id(slopes: Mapping[int, float], analysis_ids: Iterable[int]) -> dict[int, int]:
    """Return each id under which R may build one of these covariates, with our id for it.

    R gives a coded answer one of four ids, so the coefficient is written under them all.
    """
    hashed, owners = CODED_ANSWERS.intersection(analysis_ids), dict[int, int]()
    for ours in slopes:
        for theirs in answer_ids.ids_in_r(ours) if ours % 1000 in hashed else [ours]:
            if owners.setdefault(theirs, ours) != ours:
                raise ValueError(f"R may give the coded answers {owners[theirs]} and {ours} the same id")
    return owners


def with_our_ids(
    predictor: Predictor, columns: Columns, pairs: Mapping[int, tuple[int, int]], covariates: Iterable[StoredComponent]
) -> tuple[Predictor, Columns]:
    """Return a model from R with the ids that its coded answers have here.

    `pairs` holds the concept and the answer of each id for which R saved them. Any other is read under each of the ids
    that it may have here, of which the data have one.
    """
    hashed = CODED_ANSWERS.intersection(one.settings["analysis_id"] for one in covariates if one.name in FAMILIES)
    ids = columns.ids.tolist()
    if not any(one % 1000 in hashed for one in ids):
        return predictor, columns
    unknown = {one for one in ids if one > 0 and one % 1000 in hashed and one not in pairs}
    if unknown and not isinstance(predictor, Linear):
        raise ValueError("its covariateImportance.csv does not name the concepts of its coded answers")
    # A folder that we wrote lists our own id, and three more with the same coefficient.
    weights = dict(zip(ids, (predictor.importance / columns.scales).tolist(), strict=True)) if unknown else {}
    written = {one for one in unknown if all(weights.get(r) == weights[one] for r in answer_ids.ids_in_r(one))}
    repeats = {other for one in written for other in answer_ids.ids_in_r(one)[1:]}
    column_of: dict[int, int] = {}
    for column, theirs in enumerate(ids):
        if theirs in unknown - written:
            possible = [] if theirs in repeats else answer_ids.our_possible_ids(theirs)
        elif theirs in pairs and theirs % 1000 in hashed:
            possible = [int(answer_ids.key_of(*np.array(pairs[theirs], np.int64)[:, None])[0]) * 1000 + theirs % 1000]
        else:
            possible = [theirs]
        for ours in possible:
            if column_of.setdefault(ours, column) != column:
                raise ValueError(f"its coded answers {ids[column_of[ours]]} and {theirs} cannot be told apart")
    kept = np.array(list(column_of.values()), np.int64)
    arrays = {part.name: getattr(columns, part.name)[kept] for part in fields(columns) if part.type is np.ndarray}
    arrays["ids"] = np.array(list(column_of), np.int64)
    if isinstance(predictor, Linear):
        predictor = replace(predictor, coefficients=predictor.coefficients[kept])
    return predictor, Columns(names=[columns.names[column] for column in kept], **arrays)
