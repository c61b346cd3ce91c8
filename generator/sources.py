"""The files that proxies are made from. This module is quick to import."""

import hashlib
from pathlib import Path

import cushim

# Not the package's own folder: an sdist holds no links, and these lie at its top.
_TOP = Path(__file__).parent.parent
SHIM = _TOP / "shim"
TEMPLATES = _TOP / "templates"
LICENCE = _TOP / "LICENSE"
PLUGIN_HEADER = SHIM / "measure" / "listeners" / "cushim_plugin.h"


def c_sources() -> list[Path]:
    return sorted(SHIM.rglob("*.[ch]"))


def digest_of(paths: list[Path]) -> str:
    digest = hashlib.sha256(cushim.__version__.encode())
    for path in paths:
        digest.update(bytes(path.relative_to(_TOP)) + b"\0" + path.read_bytes())
    return digest.hexdigest()[:16]


def generator_sources() -> list[Path]:
    return sorted(Path(__file__).parent.rglob("*.py"))


def sources_digest() -> str:
    """Tells this cushim's output from another's, also between two commits of one version."""
    return digest_of([*c_sources(), *sorted(TEMPLATES.rglob("*.j2")), *generator_sources()])
