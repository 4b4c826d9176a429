"""Stores the result of each job under a key that is made from everything that it depends on."""

import hashlib
import json
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from omop_plp.evaluation.instability import Movement
from omop_plp.models.assessment.held_out import HeldOut, predictions_to_bytes
from omop_plp.models.assessment.results import (
    AcrossSitesResult,
    ComparisonResult,
    DevelopmentResult,
    PopulationResult,
    ValidationResult,
)
from omop_plp.models.model import Model
from omop_plp.results.predictions import StoredFile
from omop_plp.study.skipping import Skip

_SUFFIXES = {"model": "zip", "array": "bin", "predictions": "npz"}
TaskResult = PopulationResult | DevelopmentResult | ValidationResult | ComparisonResult | AcrossSitesResult
Result = TypeVar("Result", PopulationResult, DevelopmentResult, ValidationResult, ComparisonResult, AcrossSitesResult)


class Product(NamedTuple):
    """The result of a job: a record of plain data, and perhaps a model, values for rows, and predictions."""

    record: dict[str, Any]
    model: bytes | Model | None = None  # a Model if it cannot be saved
    array: bytes | None = None
    predictions: bytes | None = None

    @classmethod
    def of(cls, result: TaskResult, model: bytes | Model | None = None, array: bytes | None = None) -> "Product":
        return cls(result._asdict(), model, array)

    def with_predictions(self, by_split: Mapping[str, HeldOut], moved: Movement | None = None) -> "Product":
        if not by_split:
            return self
        return self._replace(
            record=self.record | {"splits": list(by_split)}, predictions=predictions_to_bytes(by_split, moved)
        )

    def result(self, kind: type[Result]) -> Result:
        fields = {name: self.record[name] for name in kind._fields}
        if fields.get("skip"):
            fields["skip"] = Skip(*fields["skip"])
        return kind(**fields)


class Store:
    """A folder of results. Each is renamed into place once it is complete, and counts as absent if it is damaged."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scratch = folder / "partial"
        self._unsaved: dict[str, Model] = {}
        # If so, a result whose predictions were not kept counts as absent.
        self.keeps_predictions = False

    def record(self, key: str) -> dict[str, Any] | None:
        try:
            checksum, _, body = (self.folder / f"{key}.json").read_bytes().partition(b"\n")
        except (FileNotFoundError, NotADirectoryError):
            return None
        return json.loads(body) if checksum.decode(errors="replace") == _checksum(body) else None

    def result(self, key: str, kind: type[Result]) -> Result:
        if (record := self.record(key)) is None:
            raise OSError(f"A file in {self.folder} was changed during the run")
        return Product(record).result(kind)

    def has(self, key: str) -> bool:
        record = self.record(key)
        if record is None or (record.get("is_unsaved") and key not in self._unsaved):
            return False
        if self.keeps_predictions and "splits" in record and "predictions_checksum" not in record:
            return False
        files = {
            self._file(key, part): record[f"{part}_checksum"] for part in self._parts if f"{part}_checksum" in record
        }
        return all(file.is_file() and _checksum(file.read_bytes()) == checksum for file, checksum in files.items())

    def file_of(self, key: str, part: str, record: dict[str, Any] | None = None) -> StoredFile | None:
        """Return the file of one part of a result, if it has that part. The result's record may be given."""
        checksum = (record or self.record(key) or {}).get(f"{part}_checksum")
        return StoredFile(self._file(key, part).name, checksum) if checksum else None

    def unsaved_model(self, key: str) -> Model | None:
        return self._unsaved.get(key)

    def has_model(self, key: str) -> bool:
        return self._file(key, "model").is_file()

    def model(self, key: str) -> bytes:
        return self._file(key, "model").read_bytes()

    def usable_model(self, key: str) -> bytes | Model:
        return self._unsaved.get(key) or self.model(key)

    def array(self, key: str) -> bytes:
        return self._file(key, "array").read_bytes()

    def put(self, key: str, product: Product) -> None:
        record = dict(product.record)
        for part in self._parts:
            if isinstance(content := getattr(product, part), Model):
                self._unsaved[key], record["is_unsaved"] = content, True
            elif content is not None:
                self.stage(content).replace(self._file(key, part))
                record[f"{part}_checksum"] = _checksum(content)
        body = json.dumps(record).encode()
        self.stage(_checksum(body).encode() + b"\n" + body).replace(self.folder / f"{key}.json")

    def stage(self, content: bytes) -> Path:
        """Write the content to disk, and return the temporary file, which is ready to be renamed."""
        path = self.scratch / uuid.uuid4().hex
        with path.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        return path

    @property
    def _parts(self) -> list[str]:
        return [part for part in _SUFFIXES if part != "predictions" or self.keeps_predictions]

    def _file(self, key: str, part: str) -> Path:
        return self.folder / f"{key}.{_SUFFIXES[part]}"


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
