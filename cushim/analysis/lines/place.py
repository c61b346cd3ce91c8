"""How a Python line is named to the user, in tables and in findings."""

from collections.abc import Mapping
from typing import Any

from cushim.text import printable


def place(row: Mapping[str, Any]) -> str:
    """As in "train.py:41 `loss.item()`". Without the text, it names the function."""
    what = f"`{row['text']}`" if row["text"] else f"in {row['function']}"
    return printable(f"{row['name']} {what}")
