"""A server's URL, as libpq's settings and as text that is safe to show."""

import re
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from dicombar.errors import UsageError

# Stricter than libpq, which takes the rest of a password with a bare @, / or ? in it for a host,
# a port or a database, and then quotes those in its messages.
_URL = re.compile(
    r"""(?P<scheme>postgres(?:ql)?://)
        (?: (?P<user>[^:@/?=]*) (?::[^@/?]*)? @ )?
        (?P<place>[^@/?=]* (?:/[^@?=]*)?)
        (?: \? (?P<parameters>[^@]*) )?""",
    re.VERBOSE,
)
_PORTS = re.compile(r"[0-9,]*")
_SECRET = re.compile(r"password|secret|^scram_")


@dataclass(frozen=True)
class Url:
    shown: str
    """The URL without its secrets."""
    settings: dict[str, Any] = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        parts, settings = _URL.fullmatch(text), _settings_of(text)
        if not parts or settings is None or not _PORTS.fullmatch(settings.get("port", "")):
            raise UsageError(
                "the index's URL is malformed (it is not shown, since it may hold a password)",
                mend="write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
                "with %40, %2F, %3F and %25 for any @, /, ? and % within a part",
            )
        user = f"{parts['user']}@" if parts["user"] else ""
        pairs = (parts["parameters"] or "").split("&")
        kept = "&".join(p for p in pairs if not _SECRET.search(unquote(p.partition("=")[0])))
        return cls(parts["scheme"] + user + parts["place"] + (kept and f"?{kept}"), settings)


def _settings_of(text: str) -> dict[str, Any] | None:
    try:
        return conninfo_to_dict(text)
    except (psycopg.Error, UnicodeError):
        return None  # these errors quote the URL, so none may be chained to ours
