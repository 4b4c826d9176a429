"""Covariates of the person and the index date."""

import numpy as np

from omop_plp.covariates.source import Block, Request, Source


def gender(source: Source, request: Request) -> Block:
    rows = np.flatnonzero(source.entries.gender)
    return source.flag_block(
        request, rows, source.entries.gender[rows], lambda ids: [f"gender = {x}" for x in source.concept_names(ids)]
    )


def age_group(source: Source, request: Request) -> Block:
    rows = np.flatnonzero(source.entries.birth_year)
    return source.flag_block(
        request,
        rows,
        source.entries.age[rows] // 5,
        lambda groups: [f"age group: {5 * group:3d} - {5 * group + 4:3d}" for group in groups],
    )
