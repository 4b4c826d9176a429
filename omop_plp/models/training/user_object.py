"""A user's own scikit-learn or imbalanced-learn object, as a step of a study."""

from typing import Any, ClassVar

from pydantic import Field, model_validator

from omop_plp._utils.errors import InputError
from omop_plp.study.base import Step, Text


class Own(Step):
    """A step that is a user's object. A resolved study holds only its name and checksum, so it cannot be fitted."""

    shorthand: ClassVar[str | None] = "object"
    libraries: ClassVar[tuple[str, ...]] = ("sklearn.base",)
    method: ClassVar[str]

    object: Any = Field(None, exclude=True, repr=False)
    called: Text | None = None
    checksum: str = ""

    @model_validator(mode="before")
    @classmethod
    def _has_code(cls, options: dict[str, Any]) -> dict[str, Any]:
        if (given := options.get("object")) is None and "checksum" in options:
            return options
        if isinstance(given, type) or not (hasattr(given, cls.method) and hasattr(given, "get_params")):
            raise ValueError(f"a study file cannot name code. In Python, give an object with '{cls.method}' itself")
        import joblib
        from sklearn.base import clone

        return {"called": type(given).__name__, **options, "checksum": joblib.hash(clone(given))}

    @property
    def label(self) -> str:
        return self.called or self.name

    def check_usable(self) -> None:
        if self.object is None:
            raise InputError(
                f"'{self.label}' was given as a Python object. Run the study from Python, with the object."
            )

    def fresh(self, seed: int) -> Any:
        """Return a copy to fit, seeded wherever the user left a seed open."""
        from sklearn.base import clone

        open_seeds = [
            name for name, value in self.object.get_params().items() if name.endswith("random_state") and value is None
        ]
        return clone(self.object).set_params(**dict.fromkeys(open_seeds, seed))
