"""What a model from several sites says of each of them, and of the values that it applies to."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from omop_plp._utils.rounding import significant
from omop_plp.data.dataset import Dataset
from omop_plp.data.tabular.dataset import TableDataset
from omop_plp.models.model import Columns, Model
from omop_plp.models.predictors import Linear, Points, Predictor, Stack
from omop_plp.models.summaries import Development, Profile
from omop_plp.study.across_sites import BuiltFrom
from omop_plp.study.problem import TableProblem


def without_effects(width: int, is_linear: bool) -> Predictor:
    """Return a part's predictor. It scores nobody, and only says whether the model could have memorised rows."""
    if is_linear:
        return Linear(0.0, np.zeros(width))
    return Stack(0.0, (), np.empty(0), np.empty((0, width), bool), np.zeros(width))


def as_part(model: Model) -> Model:
    """Return only those summaries of a site's model by which its development rows are recognised."""
    width, counts = len(model.covariate_ids), {"training_rows", "training_events", "rounded", "updated_on"}
    unused: dict[str, object] = {
        "metrics": {},
        "risk_bins": None,
        "unseen_persons": 0,
        "ranges": [],
        "categories": {},
        "category_names": {},
    }
    return replace(
        model,
        predictor=without_effects(width, isinstance(model.predictor, Linear | Points)),
        columns=replace(model.columns, names=[""] * width),
        development=Development(**model.development.model_dump(include=counts)),
        profile=model.profile and model.profile.model_copy(update=unused),
    )


def parts_after_an_update(model: Model) -> tuple[Model, ...]:
    """Return a model's parts, and one for the rows that its profile describes, since an update replaces that."""
    if not (model.profile and model.profile.is_baseline):
        return model.parts
    site = model.development.updated_on or model.development.existing_from or model.key.developed_on
    return *model.parts, replace(as_part(model), key=model.key._replace(developed_on=site), parts=())


def for_columns_of(model: Model, data: Dataset) -> tuple[Model, list[str]]:
    """Return a pooled or combined model that needs only those of its columns which a table has, and a note on the rest.

    They count as missing for everyone, as a covariate does that an OMOP database does not record.
    """
    problem = model.design.problem
    is_of_several = model.parts and BuiltFrom.of(model.key.developed_on).way != "site"
    if not (is_of_several and isinstance(data, TableDataset) and isinstance(problem, TableProblem)):
        return model, []
    present = {column: kind for column, kind in model.design.predictors.items() if column in data.kinds}
    if not (present and (lacking := sorted(model.design.predictors.keys() - present))):
        return model, []
    design = model.design.model_copy(update={"problem": problem.reading(present)})
    note = "The table has no column '{}', so pooled and combined models take it to be missing for everyone."
    return replace(model, design=design), list(map(note.format, lacking))


def summed_counts(parts: Sequence[Model]) -> dict[str, int | None]:
    """Return the sums of the sites' rounded counts, whose differences say no more than those counts do."""
    names = ("training_rows", "training_events")
    return {name: sum(getattr(one.development, name) or 0 for one in parts) or None for name in names}


def joined_columns(models: Sequence[Model], weights: np.ndarray) -> tuple[Columns, list[np.ndarray]]:
    """Return the columns of any of the models, and the place of each model's among them.

    A column is described by the models that read it. Its median is the weighted median of theirs.
    """
    keys = np.vstack([np.c_[one.columns.ids, one.columns.is_indicator] for one in models])
    distinct, first, place = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    places = np.split(place.ravel(), np.cumsum([len(one.columns.ids) for one in models])[:-1])
    counted, medians, means, spreads = np.zeros((4, len(models), len(distinct)))
    for number, (model, own) in enumerate(zip(models, places, strict=True)):
        counted[number, own], medians[number, own] = weights[number], model.columns.medians
        means[number, own], spreads[number, own] = model.columns.means, model.columns.spreads
    counted /= counted.sum(axis=0)
    order, everyone = medians.argsort(axis=0, kind="stable"), np.arange(len(distinct))
    middle = (np.take_along_axis(counted, order, axis=0).cumsum(axis=0) >= 0.5).argmax(axis=0)
    names = [name for model in models for name in model.columns.names]
    columns = Columns(
        ids=distinct[:, 0].copy(),
        names=[names[one] for one in first.tolist()],
        is_indicator=distinct[:, 1].astype(bool),
        medians=medians[order[middle, everyone], everyone],
        scales=np.ones(len(distinct)),
        means=significant((counted * means).sum(axis=0), 6),
        spreads=significant((counted * spreads).sum(axis=0), 3),
    )
    return columns, places


def limits_of(models: Sequence[Model], places: Sequence[np.ndarray], width: int) -> Profile | None:
    """Return a profile that is no baseline, and admits the values and categories that any of the models admits."""
    profiles = [one.profile for one in models if one.profile and len(one.profile.ranges) == len(one.covariate_ids)]
    if len(profiles) < len(models):
        return None
    ranges: list[tuple[float, float] | None] = [None] * width
    is_flag = np.ones(width, bool)
    for profile, own in zip(profiles, places, strict=True):
        is_flag[own] &= np.array([bins is None for bins in profile.bins], bool)
        for column, bounds in zip(own.tolist(), profile.ranges, strict=True):
            if bounds:
                known = ranges[column] or bounds
                ranges[column] = min(known[0], bounds[0]), max(known[1], bounds[1])
    names: dict[str, dict[int, str]] = {}
    for profile in profiles:
        for key, (ids, _) in profile.categories.items():
            names.setdefault(key, {}).update(zip(ids, profile.category_names[key], strict=True))
    ages, genders = [one.ages for one in profiles if one.ages], [one.genders for one in profiles if one.genders]
    return Profile(
        rows=0,
        persons=sum(one.persons for one in profiles),
        until=max(one.until for one in profiles),
        having=[0] * width,
        means=[0.0] * width,
        bins=[None if flag else ([], []) for flag in is_flag.tolist()],
        unseen_persons=0,
        risk_bins=None,
        metrics={},
        ranges=ranges,
        categories={
            key: (list(own), all(one.categories.get(key, ([], False))[1] for one in profiles))
            for key, own in names.items()
        },
        category_names={key: list(own.values()) for key, own in names.items()},
        ages=(min(one[0] for one in ages), max(one[1] for one in ages)) if ages else None,
        genders=sorted({gender for own in genders for gender in own}) if len(genders) == len(profiles) else None,
    )
