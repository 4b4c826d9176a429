"""Where the SQL templates, cohorts and studies that ship with the package are."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel carries them inside the package; a checkout has them beside it.
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent

SQL = _ROOT / "sql"
COHORTS = _ROOT / "cohorts"
STUDIES = _ROOT / "studies"
