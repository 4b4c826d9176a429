"""Gathers what a driver needs to sign in to a server, and keeps the secrets among it out of messages."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus, unquote, unquote_plus

import sqlalchemy

from omop_plp._utils.errors import InputError
from omop_plp.omop.database.messages import whole_message
from omop_plp.omop.database.site import SECRET_NAME, Site
from omop_plp.study.document import read_text

# A secret within a URL, an ODBC string or a Spark Connect address.
_ASSIGNED_SECRET = rf"(?i){SECRET_NAME}\s*=\s*(?:\{{((?:[^}}]|\}}\}})*)\}}|([^;]+))"
_SHORTEST_HIDDEN_LINE = 16


class Login:
    """A site's URL, password and connection settings. The secrets that the site names are read when it is made."""

    def __init__(self, site: Site) -> None:
        self._location, self._secrets = site.location, set[str]()
        self.password = self._named("password_env", {"env": site.password_env}) if site.password_env else None
        self.settings = {key: self._resolved(f"connection.{key}", one) for key, one in site.connection.items()}
        for part in site.location.split("&"):
            for text in (part, unquote(part), unquote_plus(part)):
                self._secrets.update(_secrets_within(text))

    @cached_property
    def url(self) -> sqlalchemy.URL:
        advice = "Write it as ENGINE://user:password@host:port/database, with '@' in a password as %40."
        try:
            url = sqlalchemy.make_url(self._location)
        except (sqlalchemy.exc.ArgumentError, ValueError):
            raise InputError(f"The database URL cannot be read. {advice}") from None
        # Part of the password would be taken for the host or database, and so be repeated in the driver's error.
        if "@" in f"{url.host}{url.database}":
            raise InputError(f"The database URL has more than one '@'. {advice}")
        self.keep_secret(url.password)
        for key, value in url.query.items():
            self._resolved(key, value)
        return url if self.password is None else url.set(password=self.password)

    def arguments(self, **from_url: object) -> dict[str, Any]:
        """Return a driver's arguments: these parts of the URL, then its query, and over both the site's settings."""
        return {key: value for key, value in from_url.items() if value} | dict(self.url.query) | self.settings

    def keep_secret(self, secret: str | None) -> None:
        if secret:
            self._secrets.add(secret)

    def reason(self, error: BaseException) -> str:
        """Return a driver's message, with asterisks in place of every secret."""
        message = str(error)
        for form in sorted({form for secret in self._secrets for form in _forms(secret)}, key=len, reverse=True):
            message = message.replace(form, "***")
        return whole_message(message) or type(error).__name__

    def _resolved(self, place: str, value: Any) -> Any:
        """Return a setting with the secrets that it names filled in, and remember every secret in it."""
        if isinstance(value, Mapping):
            if value.keys() in ({"env"}, {"file"}):
                return self._named(place, value)
            return {key: self._resolved(f"{place}.{key}", one) for key, one in value.items()}
        if isinstance(value, list | tuple):
            return [self._resolved(place, one) for one in value]
        if isinstance(value, str):
            self._secrets.update(_secrets_within(value))
        if re.search(f"{SECRET_NAME}$", place, re.IGNORECASE) and not isinstance(value, bool | None):
            self.keep_secret(value := str(value))
        return value

    def _named(self, place: str, name: Mapping[str, Any]) -> str:
        # The name is not repeated, since it may be the secret itself, written in the wrong place.
        if "env" in name:
            secret = os.environ.get(name["env"])
            if secret is None:
                raise InputError(f"The environment variable that the site file names as {place} is not set. Set it.")
        else:
            try:
                secret = read_text(Path(name["file"]).expanduser()).rstrip("\n")
            except InputError:
                raise InputError(
                    f"The file that the site file names as {place} cannot be read as text. Check its path and rights."
                ) from None
        self._secrets.update(filter(None, [secret, *_secrets_within(secret)]))
        return secret


def _secrets_within(text: str) -> Iterator[str]:
    return filter(None, (braced or plain for braced, plain in re.findall(_ASSIGNED_SECRET, text)))


def _forms(secret: str) -> set[str]:
    """Return the ways in which a message may show a secret. A key's lines may each be shown alone."""
    lines = (line for line in re.split(r"\n|\\n", secret) if len(line) >= _SHORTEST_HIDDEN_LINE)
    escaped = (quote(secret, safe=""), quote_plus(secret), repr(secret)[1:-1], secret.replace("}", "}}"))
    return {secret, *escaped, *lines}


def typed(value: object) -> object:
    """Return a number or a boolean in place of its text, since a URL or an environment variable holds only text."""
    if not isinstance(value, str):
        return value
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value) if "." in value else int(value)
    return value
