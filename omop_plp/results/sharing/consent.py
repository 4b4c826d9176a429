"""SQL from another site runs only once it has been shown and agreed to."""

from omop_plp._utils.errors import InputError
from omop_plp._utils.hashing import digest
from omop_plp.results.sharing.package import sql_of
from omop_plp.study.study import Study


def require_consent(study: Study, given: str | None, source: str) -> None:
    """Raise InputError unless the study has no SQL, or `given` is the code that is made from exactly its SQL."""
    if (statements := sql_of(study)) and given != (code := digest(statements)[:16]):
        shown = "\n\n".join("\n".join(f"    {_visible(line)}" for line in sql.splitlines()) for sql in statements)
        raise InputError(
            f"{source} holds SQL that would run on your database:\n\n{shown}\n\n"
            f"If you agree to it, add --allow-sql {code} (in Python, load_study(..., allow_sql='{code}'))."
        )


def _visible(line: str) -> str:
    """Control characters could hide part of a line on a terminal."""
    return "".join(letter if letter.isprintable() else " " if letter == "\t" else repr(letter)[1:-1] for letter in line)
