"""Writes a translated specification as a study file, with its cohorts in a folder beside it."""

import json
import textwrap
from pathlib import Path
from typing import Any

import yaml

from omop_plp._utils.errors import InputError
from omop_plp._utils.files import path_from, scratch_in
from omop_plp._utils.names import printable
from omop_plp.interop.specifications.translation import Translated


def write_study(translated: Translated, path: Path) -> None:
    folder, files = path.with_name(f"{path.stem}_cohorts"), dict[str, str]()
    for existing in (one for one in (path, folder) if one.exists()):
        raise InputError(f"{existing} exists. Give the study file another name.")

    def with_files(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(with_files, part))
        if not isinstance(part, dict):
            return part
        if isinstance(part.get("id"), int) and (kind := next((key for key in ("atlas", "sql") if key in part), None)):
            name = f"{part['id']}.{'json' if kind == 'atlas' else 'sql'}"
            files[name] = json.dumps(part[kind], indent=1) if kind == "atlas" else part[kind]
            return {"file": f"{folder.name}/{name}"} | {key: value for key, value in part.items() if key != kind}
        if isinstance(part.get("model"), str):
            return part | {"model": path_from(path.resolve().parent, part["model"])}
        return {key: with_files(value) for key, value in part.items()}

    sections = (
        yaml.dump(
            {key: value},
            Dumper=_Dumper,
            sort_keys=False,
            default_flow_style=None if isinstance(value, dict | list) else False,
            allow_unicode=True,
            width=120,
        )
        for key, value in with_files(translated.file.content).items()
    )
    text = "\n".join([_heading(translated), *sections])
    try:
        with scratch_in(path.parent) as scratch:
            (partial := Path(scratch) / "cohorts").mkdir()
            for name, content in files.items():
                (partial / name).write_text(content, encoding="utf-8", newline="")
            with path.open("x", encoding="utf-8") as new:
                new.write(text)
            if files:
                partial.rename(folder)
    except OSError as error:
        raise InputError(f"Cannot create {path}: {error.strerror}. Give another name.") from None


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        """Write a repeated setting out again, so that editing one leaves the other as it is."""
        return True


def _heading(translated: Translated) -> str:
    origin = translated.study.origin
    assert origin
    said = [
        f"The study of {Path(translated.file.source).name}.",
        *(f"{topic}: {text}" for topic, text in origin.account()),
    ]
    said = list(map(printable, said))
    return "".join(textwrap.fill(text, 120, initial_indent="# ", subsequent_indent="#   ") + "\n" for text in said)
