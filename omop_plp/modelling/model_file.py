"""A model as a zip of JSON and plain arrays. Opening one runs no code."""

import io
import json
import zipfile
import zlib
from dataclasses import fields

import numpy as np

from omop_plp.errors import InputError
from omop_plp.modelling.correction import Correction
from omop_plp.modelling.model import Model
from omop_plp.modelling.predictors import PREDICTORS

FORMAT, VERSION = "omop-plp model", 1
MAX_UNPACKED_BYTES = 2 * 10**9


def model_to_bytes(model: Model) -> bytes:
    """Equal models give equal bytes."""
    parts = vars(model.predictor)
    arrays = {name: part for name, part in parts.items() if isinstance(part, np.ndarray)}
    header = {
        "format": FORMAT,
        "version": VERSION,
        "development": model.development,
        "correction": model.correction._asdict(),
        "predictor": {"kind": model.predictor.kind, **{name: parts[name] for name in parts if name not in arrays}},
        "study": model.study,
        "covariate_ids": model.covariate_ids.tolist(),
        "covariate_names": model.covariate_names,
        "is_indicator": model.is_indicator.tolist(),
        "medians": model.medians.tolist(),
    }
    members = {"model.json": json.dumps(header, indent=1).encode()}
    for name, array in arrays.items():
        np.save(saved := io.BytesIO(), array, allow_pickle=False)
        members[f"{name}.npy"] = saved.getvalue()
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def model_from_bytes(content: bytes, source: str = "The model") -> Model:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return _read(archive, source)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError, AttributeError,
            ArithmeticError, RuntimeError, MemoryError):  # fmt: skip
        raise InputError(f"{source} is damaged, or is not an omop-plp model. Get a fresh copy of it.") from None


def _read(archive: zipfile.ZipFile, source: str) -> Model:
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise InputError(f"{source} unpacks to more than {MAX_UNPACKED_BYTES // 10**9} GB, the limit for a model.")
    header = json.loads(archive.read("model.json"))
    if header["format"] != FORMAT:
        raise ValueError
    if header["version"] > VERSION:
        raise InputError(f"{source} has format {header['version']}, from a newer release. Upgrade omop-plp.")
    kind = PREDICTORS[header["predictor"]["kind"]]
    predictor = kind(
        **{
            part.name: np.load(io.BytesIO(archive.read(f"{part.name}.npy")), allow_pickle=False)
            if part.type is np.ndarray
            else header["predictor"][part.name]
            for part in fields(kind)
        }
    )
    ids, names = np.array(header["covariate_ids"], np.int64), list(header["covariate_names"])
    correction = Correction(**header["correction"])
    is_indicator, medians = np.array(header["is_indicator"], bool), np.array(header["medians"], np.float64)
    if not (
        ids.shape == is_indicator.shape == medians.shape == (len(names),)
        and len(set(zip(ids.tolist(), is_indicator.tolist(), strict=True))) == len(ids)
        and predictor.is_sound(len(ids))
        and np.isfinite([*correction, *medians]).all()
        and header["study"]["covariates"]
    ):
        raise ValueError
    return Model(predictor, ids, names, is_indicator, medians, correction, header["study"], header["development"])
