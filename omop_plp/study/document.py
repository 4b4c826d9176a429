"""Reads a YAML file, and words its faults with their place in it."""

import io
import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ValidationError

from omop_plp._utils.errors import InputError, suggest

MAX_BYTES, MAX_ITEMS, MAX_DEPTH = 5_000_000, 2_000_000, 100

Place = tuple[str | int, ...]
Model = TypeVar("Model", bound=BaseModel)


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path} is larger than {limit // 10**6} MB. Check that it is the right file.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path, limit)), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def parse_json(text: str, source: object) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(content := dict(pairs)) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise InputError(f"{source}: '{key}' is given twice in one object. Remove one.")
        return content

    try:
        return check_extent(json.loads(text, object_pairs_hook=without_repeats), source)
    except json.JSONDecodeError as error:
        raise InputError(f"{source}, line {error.lineno}: not valid JSON: {error.msg}. Export it again.") from None
    except RecursionError:
        raise InputError(f"{source} is nested too deeply. Check that it is the right file.") from None


def check_extent(content: Any, source: object) -> Any:
    """Return the content, unless it is too large or too deep. A few YAML aliases can stand for billions of items."""
    level, left = [content], MAX_ITEMS
    for _ in range(MAX_DEPTH):
        parts = [_parts(one) for one in level]
        if (left := left - sum(map(len, parts))) < 0:
            raise InputError(
                f"{source} holds more than {MAX_ITEMS:,} items, the limit. Check that it is the right file."
            )
        if not (level := [one for own in parts for one in own]):
            return content
    raise InputError(f"{source} is nested too deeply. Check that it is the right file.")


def _parts(content: Any) -> Collection[Any]:
    inner = content.value if isinstance(content, yaml.Node) else content
    return inner.values() if isinstance(inner, dict) else inner if isinstance(inner, list | tuple) else ()


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # YAML parsers let the last of two equal keys win, which would silently drop a setting or an outcome.
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


# YAML 1.1 reads 0365 as octal, and a date that does not exist crashes it; the settings parse both from text.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
_Loader.add_constructor(
    "tag:yaml.org,2002:int",
    lambda _, node: int(node.value) if node.value.lstrip("+-").isdecimal() else node.value,
)


@dataclass(frozen=True)
class Document:
    """Settings as someone wrote them, with their source. `parse` turns them into typed ones, or names the fault."""

    content: Mapping[str, Any]
    source: str
    folder: Path = Path()
    root: yaml.Node | None = None
    is_received: bool = False  # It came in a model or a package, so it may name no file of this site.

    @classmethod
    def read(cls, path: Path) -> "Document":
        text = read_bytes(path)
        try:
            loader = _Loader(text)
            root = loader.get_single_node()
            check_extent(root, path)
            content = loader.construct_document(root) if root else None
        except yaml.MarkedYAMLError as error:
            line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
            advice = "Indent with spaces, give each key once, and quote text that holds ':' or '#'."
            if "escape" in str(error.problem):
                advice = "Write a Windows path without double quotes, or with / between its folders."
            raise InputError(f"{path}{line}: not valid YAML: {error.problem}. {advice}") from None
        except InputError:
            raise
        except (yaml.YAMLError, RecursionError, ValueError, LookupError, AttributeError):  # the rest are from tags
            raise InputError(f"{path} cannot be read as YAML. Save it as plain text in UTF-8.") from None
        if not isinstance(content, dict):
            raise InputError(f"{path} holds no settings. It needs lines of the form 'key: value'.")
        return cls(content, str(path), path.parent, root)

    def fault(self, place: Place, problem: str) -> InputError:
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place).lstrip(".")
        line = self._line(place)
        return InputError(f"{self.source}{f', line {line}' if line else ''}: {f'{path}: ' if path else ''}{problem}")

    def parse(self, model: type[Model], content: Any, place: Place = ()) -> Model:
        with self.blame(model, place):
            return model.model_validate(content)

    @contextmanager
    def blame(self, model: type[BaseModel], place: Place) -> Iterator[None]:
        """Turn a failure to build `model` into one error at its place."""
        try:
            yield
        except ValidationError as error:
            # A misspelt key also makes the right one missing; the misspelling is the one to report.
            fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
            # A bare value is read as a list of one, whose place the user never wrote.
            inner = (
                fault["loc"][:-1] if fault["loc"][-1:] == (0,) and not self._has(place + fault["loc"]) else fault["loc"]
            )
            raise self.fault(place + inner, _describe(model, dict(fault))) from None
        except InputError:
            raise
        except ValueError as error:
            raise self.fault(place, _sentence(error)) from None

    def _has(self, place: Place) -> bool:
        content: Any = self.content
        try:
            for step in place:
                content = content[step]
        except (LookupError, TypeError):
            return False
        return True

    def _line(self, place: Place) -> int | None:
        node, line = self.root, None
        for step in place:
            if isinstance(node, yaml.MappingNode):
                children = {key.value: (key, value) for key, value in node.value if isinstance(key, yaml.ScalarNode)}
            elif isinstance(node, yaml.SequenceNode):
                children = {str(index): (item, item) for index, item in enumerate(node.value)}
            else:
                break
            if str(step) in children:
                start, node = children[str(step)]
                line = start.start_mark.line + 1
        return line


def _describe(model: type[BaseModel], fault: dict[str, Any]) -> str:
    if fault["type"] == "extra_forbidden":
        return f"unknown key. {suggest(fault['loc'][-1], _keys_at(model, fault['loc'][:-1]))}"
    if fault["type"] == "missing":
        return "this is required. Add it."
    if fault["type"] == "value_error":
        return _sentence(fault["ctx"]["error"])
    if fault["type"] in ("model_type", "dict_type"):
        return "expected settings of the form 'key: value'."
    if fault["type"] == "tuple_type":
        return "expected a list, such as [1, 365]."
    return f"{fault['msg'].replace('Tuple', 'The list').replace('Input should', 'This should')}."


def _sentence(error: object) -> str:
    return str(error) if str(error).endswith((".", "?")) else f"{error}."


def _keys_at(model: type[BaseModel], place: Place) -> list[str]:
    for step in place:
        if field := model.model_fields.get(str(step)):
            model = next(_models_in(field.annotation), model)
    return [field.alias or key for key, field in model.model_fields.items()]


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
