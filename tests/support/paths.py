"""Places in the checkout. cushim itself may be installed elsewhere."""

from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
BENCHMARKS = CHECKOUT / "benchmarks"
DOCS = CHECKOUT / "docs"
EXAMPLES = CHECKOUT / "examples"
DATA = CHECKOUT / "tests" / "data"
PROGRAMS = CHECKOUT / "tests" / "support" / "programs"
GPU_PROGRAMS = CHECKOUT / "tests" / "gpu" / "programs"
