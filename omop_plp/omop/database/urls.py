"""Reads a server's URL, and keeps its secrets out of messages."""

import os
import re
from urllib.parse import quote, quote_plus

import sqlalchemy

from omop_plp._utils.errors import InputError
from omop_plp.omop.database.base import first_line
from omop_plp.omop.database.site import Site

_SECRET_KEY = r"password|pwd|token|secret|credentials_base64|credentials_info"


def url_of(site: Site) -> sqlalchemy.URL:
    advice = "Write it as ENGINE://user:password@host:port/database, with '@' in a password as %40."
    try:
        url = sqlalchemy.make_url(site.location)
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise InputError(f"The database URL cannot be read. {advice}") from None
    # Part of the password would be taken for the host or database, and so be repeated in the driver's error.
    if "@" in f"{url.host}{url.database}":
        raise InputError(f"The database URL has more than one '@'. {advice}")
    if site.password_env is None:
        return url
    if site.password_env not in os.environ:
        raise InputError("The environment variable that the site file names as password_env is not set. Set it.")
    return url.set(password=os.environ[site.password_env])


def without_secrets(error: BaseException, url: sqlalchemy.URL) -> str:
    """Return the first line of an error, with asterisks in place of the URL's passwords and tokens."""
    secrets = [url.password]
    for key, values in url.normalized_query.items():
        secrets += values if re.search(_SECRET_KEY, key, re.IGNORECASE) else []
        secrets += re.findall(rf"(?:{_SECRET_KEY})\s*=\s*([^;]+)", ";".join(values), re.IGNORECASE)
    message = str(error)
    for secret in filter(None, secrets):
        for form in (secret, quote(secret, safe=""), quote_plus(secret)):
            message = message.replace(form, "***")
    return first_line(Exception(message.strip() or type(error).__name__))
