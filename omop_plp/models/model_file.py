"""A model as a zip of JSON and plain arrays. Opening one runs no code."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any

import numpy as np

from omop_plp._utils.errors import InputError
from omop_plp.models.across_sites.parts import without_effects
from omop_plp.models.calibration.correction import Correction
from omop_plp.models.model import Columns, Model
from omop_plp.models.predictors import PREDICTORS, Curved, Linear, Predictor
from omop_plp.models.preprocess.standardising import Standardising
from omop_plp.models.summaries import Development, Profile
from omop_plp.study.base import Settings
from omop_plp.study.model_key import ModelKey
from omop_plp.study.problem import TableProblem
from omop_plp.study.reading import read_stored_study
from omop_plp.study.settings import Method
from omop_plp.study.stored_formats import FORMAT_VERSION
from omop_plp.study.study import Design

FORMAT = "omop-plp model"
MAX_UNPACKED_BYTES = 10**9

_COLUMN_TYPES = {"ids": np.int64, "is_indicator": bool} | dict.fromkeys(
    ("medians", "scales", "means", "spreads"), float
)


def model_to_bytes(model: Model) -> bytes:
    """Return the model's file. Equal models give equal bytes."""
    arrays: dict[str, np.ndarray] = {}
    header = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "development": model.key._asdict() | model.development.model_dump(),
        "gives_risks": model.gives_risks,
        "correction": model.correction._asdict(),
        "predictor": _described(model.predictor, "", arrays),
        "standardising": model.standardising and model.standardising._asdict(),
        "profile": model.profile and model.profile.model_dump(mode="json", exclude_unset=True),
        "study": model.study.resolved(),
        "columns": _written_columns(model.columns),
    }
    if model.parts:
        header["parts"] = list(map(_written_part, model.parts))
    members = {"model.json": json.dumps(header).encode()}
    for name, array in arrays.items():
        np.save(saved := io.BytesIO(), array, allow_pickle=False)
        members[f"{name}.npy"] = saved.getvalue()
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def model_from_bytes(content: bytes, source: str = "The model") -> Model:
    with _opened(content, source) as (archive, header):
        model = Model(
            _rebuilt(header["predictor"], "", archive),
            _read_columns(header["columns"]),
            Correction(**header["correction"]),
            _key(header),
            Design.of_study(read_stored_study(header["study"], header["version"], source)),
            Development(**header["development"]),
            header["gives_risks"],
            Standardising(**header["standardising"]) if header.get("standardising") else None,
            Profile(**header["profile"]) if header.get("profile") else None,
        )
        parts = tuple(_read_part(part, model) for part in header.get("parts", ()))
        if not all(map(is_sound, (model, *parts))):
            raise ValueError
        return replace(model, parts=parts)


def development_of(content: bytes, source: str) -> Development:
    """Return what a stored model says of its development, without reading its arrays."""
    with _opened(content, source) as (_, header):
        return Development(**header["development"])


def _written_columns(columns: Columns) -> dict[str, Any]:
    lists = {name: getattr(columns, name).tolist() for name in _COLUMN_TYPES}
    # JSON has no NaN.
    return {"names": columns.names} | {
        name: [value if value == value else None for value in values] for name, values in lists.items()
    }


def _read_columns(written: dict[str, Any]) -> Columns:
    arrays = {name: np.array(written[name], dtype) for name, dtype in _COLUMN_TYPES.items()}
    return Columns(names=[str(name) for name in written["names"]], **arrays)


def _written_part(part: Model) -> dict[str, Any]:
    """Return what identifies a site's rows. The part's other settings are those of the whole model."""
    return {
        "developed_on": part.key.developed_on,
        "development": part.development.model_dump(exclude_defaults=True),
        "is_linear": isinstance(part.predictor, Linear),
        "seed": part.design.seed,
        "split": part.design.split.model_dump(mode="json"),
        "columns": _written_columns(part.columns),
        "profile": part.profile and part.profile.model_dump(mode="json", exclude_unset=True),
    }


def _read_part(written: dict[str, Any], whole: Model) -> Model:
    columns, method = _read_columns(written["columns"]), Method(seed=written["seed"], split=written["split"])
    return Model(
        without_effects(len(columns.names), written["is_linear"]),
        columns,
        Correction(),
        whole.key._replace(developed_on=written["developed_on"]),
        whole.design.model_copy(update={"seed": method.seed, "split": method.split}),
        Development(**written["development"]),
        profile=Profile(**written["profile"]) if written["profile"] else None,
    )


def _key(header: dict[str, Any]) -> ModelKey:
    return ModelKey(**{name: value for name, value in header["development"].items() if name in ModelKey._fields})


def is_sound(model: Model) -> bool:
    columns, width, problem = model.columns, len(model.columns.names), model.design.problem
    return bool(
        all(getattr(columns, name).shape == (width,) for name in _COLUMN_TYPES)
        and len(set(zip(columns.ids.tolist(), columns.is_indicator.tolist(), strict=True))) == width
        and model.predictor.is_sound(width)
        and np.isfinite(np.r_[model.correction, columns.medians, columns.scales]).all()
        and (columns.scales != 0).all()
        and (columns.scales[Curved.parts(model.predictor)[1].column] == 1).all()
        and all(isinstance(name, str) and name.isprintable() for name in model.key)
        and isinstance(model.gives_risks, bool)
        and model.correction.slope > 0
        and np.abs(np.r_[model.correction, columns.medians]).max() < 1e100
        and (not model.standardising or model.standardising.is_sound(width))
        and (not model.profile or model.profile.is_sound(width))
        and model.key.problem == problem.key
        and not (isinstance(problem, TableProblem) and problem.predictors is None)
    )


def _described(predictor: Predictor, prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """Return a predictor's fields for the JSON header, and put its arrays into `arrays`."""
    described: dict[str, Any] = {"kind": predictor.kind}
    for name, part in vars(predictor).items():
        if isinstance(part, np.ndarray):
            arrays[prefix + name] = part
        elif isinstance(part, Settings):
            described[name] = part.model_dump(mode="json")
        elif isinstance(part, tuple):
            described[name] = [_described(one, f"{prefix}{number}.", arrays) for number, one in enumerate(part)]
        else:
            described[name] = part
    return described


def _rebuilt(described: dict[str, Any], prefix: str, archive: zipfile.ZipFile) -> Predictor:
    kind, parts = PREDICTORS[described["kind"]], dict[str, Any]()
    for part in fields(kind):
        if part.type is np.ndarray:
            parts[part.name] = np.load(io.BytesIO(archive.read(f"{prefix}{part.name}.npy")), allow_pickle=False)
        elif isinstance(part.type, type) and issubclass(part.type, Settings):
            parts[part.name] = part.type(**described[part.name])
        elif isinstance(members := described[part.name], list):
            parts[part.name] = tuple(_rebuilt(one, f"{prefix}{number}.", archive) for number, one in enumerate(members))
        else:
            parts[part.name] = described[part.name]
    return kind(**parts)


@contextmanager
def _opened(content: bytes, source: str) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{source} unpacks to more than {MAX_UNPACKED_BYTES // 10**9} GB, a model's limit.")
            header = json.loads(archive.read("model.json"))
            # A package that was cut short can end with a whole model, which zipfile would find.
            if header["format"] != FORMAT or archive.infolist()[0].header_offset:
                raise ValueError
            if header["version"] > FORMAT_VERSION:
                raise InputError(f"{source} has format {header['version']}, from a newer release. Upgrade omop-plp.")
            yield archive, header
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError, AttributeError,
            ArithmeticError, RuntimeError, MemoryError):  # fmt: skip
        raise InputError(f"{source} is damaged, or is not an omop-plp model. Get a fresh copy of it.") from None
