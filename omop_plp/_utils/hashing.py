"""Hashes and seeds that depend only on content, and never on the row order, the engine or the process."""

import hashlib
import json
from pathlib import Path
from typing import Any


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def text_checksum(content: bytes) -> str:
    """Return a checksum that ignores the kind of line ends, which git changes on Windows."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def derive_seed(seed: int, *purpose: Any) -> int:
    return int(digest(seed, purpose)[:7], 16)


def seeded_hash(ids: Any, seed: int, purpose: str) -> Any:
    """Return a pseudo-random number for each 64-bit id. SplitMix64's mixer is a bijection, so no two ids tie."""
    hashes = ids.astype("int64").view("uint64") + int(digest(seed, purpose)[:16], 16)
    hashes = (hashes ^ (hashes >> 30)) * 0xBF58476D1CE4E5B9
    hashes = (hashes ^ (hashes >> 27)) * 0x94D049BB133111EB
    return hashes ^ (hashes >> 31)
