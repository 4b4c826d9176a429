"""Writes api.md from the docstrings of the public API. Run it with: python3 dev.py docs"""

import inspect
import re
from pathlib import Path

import omop_plp as plp

PAGE = Path(__file__).with_name("api.md")
OPENING = """# Python API

<!-- This page is generated from the docstrings. After changing one, run: python3 dev.py docs -->

Each command has a function of the same name, except that `simulate` is `simulate_sites` and `report` is `write_report`.
A path is a string or a `pathlib.Path`. Bad input raises `InputError`. The examples assume this start:

```python
import omop_plp as plp

for file, name in zip(plp.simulate_sites(2000, 3, "."), ["north", "south", "east"], strict=True):
    file.rename(f"{name}.duckdb")
plp.init("study.yaml", target="treated_depression", outcomes=["nausea"])
plp.run("study.yaml", {"north": "north.duckdb"}, "results", report=False)
```
"""


def public() -> dict[str, object]:
    """Return the public functions, and then each public class with those of its methods that document a result."""
    exported = {name: getattr(plp, name) for name in plp.__all__ if not name.startswith("_")}
    found = {name: one for name, one in exported.items() if not inspect.isclass(one)}
    for name, one in exported.items():
        if inspect.isclass(one):
            methods = {f"{name}.{key}": method for key, method in vars(one).items() if inspect.isfunction(method)}
            found |= {name: one} | {key: method for key, method in methods.items() if "Returns" in sections(method)}
    return found


def sections(documented: object) -> dict[str, str]:
    """Return the text of each section of a numpydoc docstring. The summary has the title ''."""
    parts = re.split(r"^(\w[\w ]*)\n---+\n", inspect.cleandoc(documented.__doc__ or ""), flags=re.MULTILINE)
    return {title: text.strip() for title, text in zip(["", *parts[1::2]], parts[::2], strict=True)}


def items(section: str) -> list[tuple[str, str, str]]:
    """Return the names, the type and the description of each item of a section."""
    found = re.findall(r"^(?:([*\w, ]+?) : )?(\S.*)\n((?:    .*\n?)+)", section, re.MULTILINE)
    return [(names, kind, " ".join(text.split())) for names, kind, text in found]


def parameters(documented: object) -> list[inspect.Parameter]:
    """Return the parameters of a function, or of a class that users construct, without their annotations."""
    if inspect.isclass(documented) and "Parameters" not in sections(documented):
        return []
    if fields := getattr(documented, "model_fields", None):
        return [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in fields]
    given = inspect.signature(documented).parameters.values()
    return [one.replace(annotation=one.empty) for one in given if one.name != "self"]


def entry(name: str, documented: object) -> str:
    signature = "" if inspect.isclass(documented) else f"`{name}{inspect.Signature(parameters(documented))}`"
    parts = [f"{'###' if '.' in name else '##'} {name}", signature]
    for title, text in sections(documented).items():
        if title == "Examples":
            parts.append(f"```pycon\n{re.sub('  # doctest:.*', '', text)}\n```")
        elif title == "Returns":
            parts += [f"**Returns:** {kind}. {description}" for _, kind, description in items(text)]
        elif title in ("Parameters", "Attributes"):
            rows = [f"| `{names}` | {kind} | {description} |" for names, kind, description in items(text)]
            parts.append("\n".join([f"| {title[:-1]} | Type | Meaning |", "|---|---|---|", *rows]))
        else:
            parts.append(text)
    return "\n\n".join(filter(None, parts)) + "\n"


def page() -> str:
    contents = ", ".join(f"[{name}](#{name.lower()})" for name in public() if "." not in name)
    return "\n".join([OPENING, f"{contents}\n", *(entry(name, one) for name, one in public().items())])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
