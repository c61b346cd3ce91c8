"""The report's object for the steady steps, which docs/reports.md explains."""

from typing import TypedDict

from cushim.analysis.ledger.model import DeviceRow
from cushim.analysis.totals.model import CopyRow, KernelRow


class Steady(TypedDict):
    steps: int
    devices: list[DeviceRow]
    kernels: list[KernelRow]
    copies: list[CopyRow]
