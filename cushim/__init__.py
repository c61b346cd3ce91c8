"""Measure the GPU work of an unmodified CUDA program, between triggers."""

from __future__ import annotations

# Every command imports this module, and `wrap` must start its program promptly.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from os import PathLike

    from pyarrow import Table

__version__ = "0.1.0"


def load(
    path: str | PathLike[str],
    *,
    rank: int | str | Iterable[int] | None = None,
    window: int | str | Iterable[int] | None = None,
    kernel: str | None = None,
) -> dict[str, Table]:
    """A folder of recordings, or one process's file, as Arrow tables by name.

    They are the tables of `cushim export --format parquet`, and the keywords are its filters. What
    a recording lacks is said through `warnings`. Raises `cushim.errors.CushimError` if nothing can
    be read, or nothing passes a filter.
    """
    from cushim.reports.export.load import load_tables

    return load_tables(path, rank, window, kernel)
