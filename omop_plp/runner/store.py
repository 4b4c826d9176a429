"""Finished work, each piece under a key made from everything that it depends on."""

import hashlib
import json
import os
import uuid
from pathlib import Path
from typing import Any

from omop_plp.runner.workbench import Product


class Store:
    """A piece is whole or absent: it is renamed into place, and one that fails its checksum is done again."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scratch = folder / "partial"

    def record(self, key: str) -> dict[str, Any] | None:
        try:
            checksum, _, body = (self.folder / f"{key}.json").read_bytes().partition(b"\n")
        except (FileNotFoundError, NotADirectoryError):
            return None
        return json.loads(body) if checksum.decode(errors="replace") == _checksum(body) else None

    def has(self, key: str) -> bool:
        record = self.record(key)
        if record is None or "model_checksum" not in record:
            return record is not None
        return (self.folder / f"{key}.zip").is_file() and _checksum(self.model(key)) == record["model_checksum"]

    def model(self, key: str) -> bytes:
        return (self.folder / f"{key}.zip").read_bytes()

    def put(self, key: str, product: Product) -> None:
        record = product.record
        if product.model is not None:
            self.stage(product.model).replace(self.folder / f"{key}.zip")
            record = {**record, "model_checksum": _checksum(product.model)}
        body = json.dumps(record).encode()
        self.stage(_checksum(body).encode() + b"\n" + body).replace(self.folder / f"{key}.json")

    def stage(self, content: bytes) -> Path:
        """A file that is safely on disk, ready to be renamed."""
        path = self.scratch / uuid.uuid4().hex
        with path.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        return path


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
