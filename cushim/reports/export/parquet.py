"""The tables as Parquet files: TABLE/rank=N/part-K.parquet, with one part for each process."""

from contextlib import ExitStack
from pathlib import Path

import pyarrow.parquet as pq

from cushim.reports.export.subject import Subject
from cushim.reports.export.tables import NO_RANK, SCHEMAS, batches_of

OWN_FILES = r"\w+/rank=-?\d+/part-\d+\.parquet"
# These mostly rise in small steps. Any other column has few values, and gets a dictionary.
_DELTAS = ("start_ns", "call")
_UNIQUE = (*_DELTAS, "duration_ns", "value")


def write_parquet(folder: Path, subject: Subject) -> None:
    """A table with no rows gets a file too, so that a query on it finds its columns."""
    rank = NO_RANK if subject.rank is None else subject.rank
    with ExitStack() as files:
        writers = {}
        for table, schema in SCHEMAS.items():
            path = folder / table / f"rank={rank}" / f"part-{subject.position}.parquet"
            path.parent.mkdir(parents=True, exist_ok=True)
            # The folder's name holds the rank, and Spark refuses a column that is in both places.
            stored = schema.remove(schema.get_field_index("rank"))
            writer = pq.ParquetWriter(
                files.enter_context(path.open("wb")),
                stored,
                compression="zstd",
                use_dictionary=[name for name in stored.names if name not in _UNIQUE],
                column_encoding={
                    name: "DELTA_BINARY_PACKED" for name in _DELTAS if name in stored.names
                },
                write_statistics=[name for name in ("start_ns", "window") if name in stored.names],
            )
            writers[table] = files.enter_context(writer)
        for table, batch in batches_of(subject):
            writers[table].write_batch(batch.select(writers[table].schema.names))
