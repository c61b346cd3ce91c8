"""Check a plugin before the program starts. It is read and not loaded, since it may need libraries
that only the program brings."""

import os
import re
import struct
from collections.abc import Collection
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from cushim.errors import UsageError
from cushim.generator.sources import PLUGIN_HEADER
from cushim.launch import core

_CURE = "Build it as a shared library, with the headers in src/include of `cushim generate --out`."


def _read(path: Path) -> tuple[int | None, list[str]]:
    """Its version, and the names that it exports."""
    with path.open("rb") as file:
        elf = ELFFile(file)
        addresses = {
            symbol.name: symbol["st_value"]
            for table in elf.iter_sections("SHT_DYNSYM")
            for symbol in table.iter_symbols()
            if symbol["st_shndx"] != "SHN_UNDEF"
        }
        if "cushim_plugin" not in addresses:
            return None, []
        file.seek(next(elf.address_offsets(addresses["cushim_plugin"])))
        return struct.unpack("I", file.read(4))[0], list(addresses)


def check_plugin(given: str, entry_points: Collection[str]) -> Path:
    """Its full path. `entry_points` are the driver's."""
    path = Path(given).absolute()
    if not os.path.isfile(path):
        raise UsageError(f"there is no plugin at {path}. Give the path of a shared library.")
    try:
        version, exports = _read(path) if core.is_real_library(path) else (None, [])
    except (OSError, ELFError, StopIteration, struct.error):
        version, exports = None, []
    if version is None:
        raise UsageError(f"{path} is not a library with a CUSHIM_PLUGIN for this machine. {_CURE}")
    header = PLUGIN_HEADER.read_text()
    (wanted,) = re.findall(r"#define CUSHIM_PLUGIN_VERSION (\d+)", header)
    if version != int(wanted):
        raise UsageError(f"{path} is a plugin of version {version}, not {wanted}. {_CURE}")
    for export in exports:
        hook = re.fullmatch(r"cushim_(?:before|after)_(\w+)", export)
        if hook and hook[1] not in entry_points:
            raise UsageError(
                f"{path} hooks {hook[1]}, which the driver's proxy does not have. "
                "Make the proxies and the plugin's headers with one `cushim generate`."
            )
    return path
