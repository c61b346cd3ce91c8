"""The build backend: meson-python, with an editable install that needs no import hook.

meson-python's own would rebuild the proxies at every import, with tools that pip has deleted by
then. Ours is an ordinary wheel, which puts the checkout on the path; `make` rebuilds the proxies.
"""

from typing import Any

from mesonpy import (
    build_sdist,
    build_wheel,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
]

get_requires_for_build_editable = get_requires_for_build_wheel


def build_editable(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    settings = (config_settings or {}) | {"setup-args": ["-Deditable=true"]}
    return str(build_wheel(wheel_directory, settings, metadata_directory))
