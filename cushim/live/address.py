"""Where `cushim serve` listens."""

import re
from typing import NamedTuple

from cushim.errors import UsageError

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 9742
_LAST_PORT = 65535
_FORMS = (
    r"(?P<port>[0-9]+)",
    r"\[(?P<host>[^\[\]]+)\](?::(?P<port>[0-9]+))?",
    r"(?P<host>[\w.*-]*):(?P<port>[0-9]+)",
    r"(?P<host>[\w.-]+|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*)",
)


class Address(NamedTuple):
    host: str  # empty for every interface
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_address(text: str) -> Address:
    """A bare port is on loopback, and `:PORT` on every interface, as for Prometheus itself."""
    bare = re.sub(r"^http://|/(metrics)?$", "", text.strip())
    for form in _FORMS:
        if match := re.fullmatch(form, bare):
            host = match.groupdict().get("host", LOOPBACK)
            port = int(match.groupdict().get("port") or DEFAULT_PORT)
            if port > _LAST_PORT:
                raise UsageError(f"--listen {text}: a port is at most {_LAST_PORT}.")
            return Address("" if host == "*" else host, port)
    raise UsageError(
        f"--listen {text!r} is no address. Give PORT, HOST:PORT or [IPV6]:PORT, "
        "or :PORT for every interface."
    )
