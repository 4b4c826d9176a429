"""Decides whether a run keeps its held-out predictions, and lists them for `Results`."""

import logging
from collections.abc import Iterable, Sequence

from omop_plp._utils.hashing import digest
from omop_plp.results.folder import Results
from omop_plp.results.predictions import INDEX, Listed, PredictionIndex
from omop_plp.study.model_key import ModelKey
from omop_plp.workflows.runner.plan import SiteProblem
from omop_plp.workflows.runner.store import Store

log = logging.getLogger(__name__)

# Unless asked, a run keeps no predictions if they would take more than this.
MOST_BYTES = 500 * 10**6
_BYTES_OF_A_PREDICTION, _BYTES_OF_A_ROW = 8, 72

# A model, the population that it was evaluated on, and the cache key of that job.
Evaluation = tuple[ModelKey, SiteProblem, str]


def are_kept(asked: bool | None, evaluations: Sequence[Evaluation]) -> bool:
    """Return whether to keep the predictions: as asked, or else if they are small enough."""
    if asked is not None:
        return asked
    size = _BYTES_OF_A_ROW * sum({one.cache_key: one.summary.rows for _, one, _ in evaluations}.values())
    for key, one, _ in evaluations:
        repeats = one.source.study.method_of(one.problem).split.repeats if key.developed_on == one.source.name else 1
        size += _BYTES_OF_A_PREDICTION * one.summary.rows * repeats
    if size > MOST_BYTES:
        log.info(f"Each row's predictions are not kept, since they would take about {size / 10**9:.1f} GB")
    return size <= MOST_BYTES


def store_rows(problems: Iterable[SiteProblem], store: Store, is_split: bool) -> None:
    for one in problems if store.keeps_predictions else ():
        if not store.has(key := _rows_key(one)):
            store.put(key, one.source.tasks.rows(one.problem, is_split))


def index_predictions(
    results: Results, store: Store, split: Iterable[SiteProblem], evaluations: Iterable[Evaluation]
) -> None:
    """List the files of these populations' splits, and of those of the evaluations that have a result."""
    populations = [
        Listed({"database": one.source.name, **one.problem._asdict()}, store.file_of(_rows_key(one), "array"))
        for one in split
    ]
    listed, rows = [], {}
    for key, one, cache_key in evaluations:
        if one.cache_key not in rows:
            rows[one.cache_key] = store.file_of(_rows_key(one), "array")
        record = store.record(cache_key) or {}
        file, names = store.file_of(cache_key, "predictions", record), key._asdict() | {"evaluated_on": one.source.name}
        listed += [Listed(names | {"split": name}, rows[one.cache_key], file) for name in record.get("splits", ())]
    index = PredictionIndex(
        metrics_checksum=results.about.checksums["metrics.csv"], populations=populations, evaluations=listed
    )
    content, path = index.model_dump_json().encode(), store.folder / INDEX
    if not path.is_file() or path.read_bytes() != content:
        store.stage(content).replace(path)


def _rows_key(problem: SiteProblem) -> str:
    return digest(problem.cache_key, "rows")
