"""A zip with a manifest of checksums. Reading one writes nothing to disk and trusts nothing in it."""

import hashlib
import json
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from omop_plp._utils.errors import InputError
from omop_plp._utils.files import replacing
from omop_plp.study.reading import read_stored_study
from omop_plp.study.study import Study

MANIFEST = "manifest.json"
MAX_MEMBER_BYTES, MAX_JSON_BYTES, MAX_BYTES = 500 * 10**6, 50 * 10**6, 20 * 10**9
_NAME = re.compile(r"(models/)?\w[\w.-]*")


def format_of(path: Path) -> str | None:
    """Return the format that a zip's manifest names, or None if it has none."""
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.getinfo(MANIFEST).file_size <= MAX_JSON_BYTES:
                return str(json.loads(archive.read(MANIFEST))["format"])
    except (OSError, zipfile.BadZipFile, zlib.error, LookupError, ValueError, TypeError, RuntimeError):
        pass
    return None


def write_archive(path: Path, manifest: Mapping[str, Any], members: Iterable[tuple[str, bytes]]) -> None:
    """Write the members and their manifest as a zip. Equal content gives equal bytes."""
    with (
        replacing(path, lambda earlier: format_of(earlier) == manifest["format"]) as partial,
        zipfile.ZipFile(partial, "w") as archive,
    ):

        def add(name: str, content: bytes) -> str:
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o644 << 16
            archive.writestr(member, content, zipfile.ZIP_STORED if name.endswith(".zip") else zipfile.ZIP_DEFLATED, 3)
            return hashlib.sha256(content).hexdigest()

        files = {name: add(name, content) for name, content in members}
        add(MANIFEST, json.dumps({**manifest, "files": files}, indent=1).encode())


class Archive:
    def __init__(self, path: Path, kind: str, version: int) -> None:
        self.path, self._kind = path, kind
        with self.faults():
            self._zip = zipfile.ZipFile(path)
            self._check_limits()
            self.manifest: dict[str, Any] = json.loads(self._zip.read(MANIFEST))
            if self.manifest["format"] != f"omop-plp {kind}":
                raise ValueError
            if self.manifest["version"] > version:
                raise InputError(
                    f"{path} has format {int(self.manifest['version'])}, from a newer release. Upgrade omop-plp."
                )
            if sorted(self._zip.namelist()) != sorted([MANIFEST, *self.manifest["files"]]):
                raise ValueError

    def read(self, name: str) -> bytes:
        with self.faults():
            content = self._zip.read(name)
            if hashlib.sha256(content).hexdigest() != self.manifest["files"][name]:
                raise InputError(
                    f"{self.path}: {name} does not match its checksum, so it was changed. Get a fresh copy."
                )
        return content

    def study(self) -> Study:
        with self.faults():
            return read_stored_study(json.loads(self.read("study.json")), self.manifest["version"], str(self.path))

    @contextmanager
    def faults(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror}. Check the path.") from None
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, LookupError, ValueError, TypeError, AttributeError,
                RuntimeError):  # fmt: skip
            raise InputError(f"{self.path} is damaged, or is not an omop-plp {self._kind}. Get a fresh copy.") from None

    def _check_limits(self) -> None:
        """Refuse a member with a strange name or a large stated size. zipfile reads no more than that size."""
        for member in self._zip.infolist():
            if not _NAME.fullmatch(member.filename):
                raise InputError(
                    f"{self.path} holds {member.filename!r}, which no {self._kind} does. Get a fresh copy."
                )
            limit = MAX_JSON_BYTES if member.filename.endswith(".json") else MAX_MEMBER_BYTES
            if member.file_size > limit:
                raise InputError(f"{self.path}: {member.filename} unpacks to more than {limit // 10**6} MB, the limit.")
        if sum(member.file_size for member in self._zip.infolist()) > MAX_BYTES:
            raise InputError(
                f"{self.path} unpacks to more than {MAX_BYTES // 10**9} GB, the limit. Ask for it in parts."
            )
