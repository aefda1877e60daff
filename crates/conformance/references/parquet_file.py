"""A small Parquet file with a column of each common type, compressed as Polars does."""

from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
from store import CRATES

noon = datetime(2024, 3, 1, 12, tzinfo=timezone(timedelta(hours=1)))
early = datetime(1900, 1, 1, 1, tzinfo=noon.tzinfo)
columns = {
    "small": pa.array([1, None, -3], pa.int8()),
    "float": pa.array([0.5, None, 2], pa.float32()),
    "decimal": pa.array([Decimal("1.25"), None, Decimal("-0.10")]),
    "flag": [True, None, False],
    "text": ["é", "", "7"],
    "category": pa.array(["b", None, "a"]).dictionary_encode(),
    "day": [date(1969, 12, 31), None, date(2024, 2, 29)],
    "moment": pa.array([noon, None, early], pa.timestamp("ns", "Europe/Berlin")),
    "wait": [timedelta(seconds=1.5), None, timedelta(minutes=1)],
    "nothing": [None] * 3,
    "id": [2**53 + 1, 2**53, 1],
    "list": [[1], [], None],
}
pq.write_table(pa.table(columns), CRATES / "data" / "tests" / "types.parquet", compression="zstd")
