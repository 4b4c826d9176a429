"""Reads the held-out predictions and the split that a results folder keeps. They are patient data."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from omop_plp._utils.errors import InputError, suggest
from omop_plp.data.dataset import frame
from omop_plp.evaluation.predictions import risks_of, without_summation_error
from omop_plp.models.assessment.held_out import HeldOut, PopulationRows, movement_from_bytes, predictions_from_bytes
from omop_plp.models.training.split import TEST, UNUSED
from omop_plp.study.model_key import MODEL

if TYPE_CHECKING:
    import pandas as pd

STORE, INDEX = ".store", "predictions.index"
_RUN_AGAIN = "Run the study into it again with keep_predictions=True."


class StoredFile(NamedTuple):
    name: str  # within the store
    checksum: str


class Listed(NamedTuple):
    """A population, or a model's evaluation on one split. A file is None if the run did not keep it."""

    names: dict[str, str]
    rows: StoredFile | None
    predictions: StoredFile | None = None


class PredictionIndex(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    metrics_checksum: str  # of the run that it belongs to
    populations: list[Listed]
    evaluations: list[Listed]


def matching(items: Sequence[Mapping[str, str]], where: Mapping[str, str], noun: str) -> list[int]:
    """Return the places of the items that have these names. Raise InputError if there is none."""
    if not (places := list(range(len(items)))):
        raise InputError(f"These results have no {noun}. The table 'skipped' says what was not done.")
    for part, name in where.items():
        if part not in items[0]:
            raise InputError(f"A {noun} cannot be picked by '{part}'. {suggest(part, items[0])}")
        known = dict.fromkeys(items[place][part] for place in places)
        if not (places := [place for place in places if items[place][part] == name]):
            raise InputError(f"No {noun} has the {part} '{name}'. {suggest(name, known)}")
    return places


class StoredPredictions:
    def __init__(self, folder: Path, metrics_checksum: str | None) -> None:
        self._folder, self._populations = folder, dict[StoredFile | None, PopulationRows]()
        try:
            self._index = PredictionIndex.model_validate_json((folder / STORE / INDEX).read_bytes())
            if self._index.metrics_checksum != metrics_checksum:
                raise ValueError
        except (OSError, ValueError):
            raise InputError(
                f"{folder} holds no predictions. 'run' and 'validate' keep them in its folder {STORE}, which a copy "
                "may lack. Run the command that wrote it again."
            ) from None

    def predictions(self, where: Mapping[str, str]) -> "pd.DataFrame":
        import pandas as pd

        listed = self._index.evaluations
        chosen = [listed[place] for place in matching([one.names for one in listed], where, "prediction")]
        parts = [part for one in chosen for part in self._predictions(one)]
        table = pd.concat(parts, ignore_index=True)
        # Another problem or database may have no censoring, and another split has no repeats.
        usual = {name: 1 for name in ("weight", "repeat") if name in table}
        return table.fillna(usual).astype({"repeat": int} if "repeat" in table else {})

    def instability(self, where: Mapping[str, str], thresholds: Sequence[float]) -> "pd.DataFrame":
        import pandas as pd

        listed, parts = [one for one in self._index.evaluations if one.names["split"] == "cv"], []
        keys = [{part: one.names[part] for part in MODEL} for one in listed]
        for place in matching(keys, where, "developed model"):
            if moved := movement_from_bytes(self._read(listed[place].predictions)):
                figures = moved._asdict()
                shares = zip(thresholds, figures.pop("reclassified").T, strict=True)
                figures |= {f"reclassified_at_{cut}": share for cut, share in shares}
                parts.append(frame(**keys[place], **self._population(listed[place].rows).identities, **figures))
        if not parts:
            raise InputError("These models were not refitted. Run the study with 'evaluation: {instability: 200}'.")
        return pd.concat(parts, ignore_index=True)

    def split(self, where: Mapping[str, str]) -> "pd.DataFrame":
        import pandas as pd

        listed, parts = self._index.populations, []
        for one in (listed[place] for place in matching([one.names for one in listed], where, "split")):
            rows = self._population(one.rows)
            assert rows.folds is not None
            sides = np.select([rows.folds[0] == TEST, rows.folds[0] == UNUSED], ["test", "unused"], "training")
            folds = {
                f"fold_{repeat}" if repeat > 1 else "fold": pd.arrays.IntegerArray(fold + 1, fold < 0)
                for repeat, fold in enumerate(rows.folds, start=1)
            }
            parts.append(frame(**one.names, **rows.identities, side=sides, **folds, observed=1 * rows.labels))
        return pd.concat(parts, ignore_index=True)

    def _predictions(self, listed: Listed) -> Iterator["pd.DataFrame"]:
        rows, names = self._population(listed.rows), dict(listed.names)
        split = names.pop("split")
        held_out: HeldOut = predictions_from_bytes(self._read(listed.predictions), len(rows.labels))[split]
        which, more = held_out.is_scored, dict[str, object]()
        if follow_up := rows.follow_up and rows.follow_up[which]:
            more["weight"] = follow_up.weights
            if follow_up.is_survival:
                more |= {"time": follow_up.time, "status": follow_up.status}
        identities = {name: column[which] for name, column in rows.identities.items()}
        for repeat, log_odds in enumerate(held_out.log_odds, start=1):
            if len(held_out.log_odds) > 1:
                more["repeat"] = repeat
            risks = risks_of(without_summation_error(log_odds))
            yield frame(**names, **identities, split=split, observed=1 * rows.labels[which], risk=risks, **more)

    def _population(self, file: StoredFile | None) -> PopulationRows:
        if file not in self._populations:
            self._populations[file] = PopulationRows.from_bytes(self._read(file))
        return self._populations[file]

    def _read(self, file: StoredFile | None) -> bytes:
        if file is None:
            raise InputError(f"The run into {self._folder} did not keep its predictions. {_RUN_AGAIN}")
        path = self._folder / STORE / Path(file.name).name
        if not path.is_file() or hashlib.sha256(content := path.read_bytes()).hexdigest() != file.checksum:
            raise InputError(f"A file of predictions in {self._folder} is missing, or was changed. {_RUN_AGAIN}")
        return content
