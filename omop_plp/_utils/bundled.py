"""The folders of the SQL templates, cohorts and studies that ship with the package."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]
# A wheel carries them inside the package; a checkout has them beside it.
_ROOT = PACKAGE / "_bundled" if (PACKAGE / "_bundled").is_dir() else PACKAGE.parent

SQL = _ROOT / "sql"
COHORTS = _ROOT / "cohorts"
STUDIES = _ROOT / "studies"
