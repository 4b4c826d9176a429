"""The names by which a model is known."""

from collections.abc import Iterable, Mapping
from typing import Any

MODEL = {"developed_on": str, "outcome": str, "learner": str, "sampler": str, "selector": str, "remedy": str}

# Most studies have neither.
USUAL_STEPS = {"selector": "none", "remedy": "none"}


def described(model: Mapping[str, Any], keys: Iterable[str] = MODEL) -> str:
    """A model's names. Its selector and its remedy are named only if it has them."""
    return ", ".join(model[key] for key in keys if model[key] != USUAL_STEPS.get(key))
