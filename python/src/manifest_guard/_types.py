"""Athena's column types, as Glue and GetQueryResults spell them, and their Arrow types."""

import re
from typing import Any, NamedTuple

import pyarrow as pa

NUMBERS_AND_BOOLEANS = {
    "boolean": pa.bool_(),
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "int": pa.int32(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "utinyint": pa.uint8(),
    "usmallint": pa.uint16(),
    "uinteger": pa.uint32(),
    "ubigint": pa.uint64(),
    "float": pa.float32(),
    "real": pa.float32(),
    "double": pa.float64(),
}
_SCALARS = {**NUMBERS_AND_BOOLEANS, "date": pa.date32(), "timestamp": pa.timestamp("us")}


class Column(NamedTuple):
    name: str
    type: str  # such as "bigint", "decimal(9,2)" or "array<string>"

    @classmethod
    def of_result(cls, info: dict[str, Any]) -> "Column":
        """`info` is an item of GetQueryResults' `ColumnInfo`."""
        kind = info["Type"].lower()
        if kind == "decimal":
            kind = f"decimal({info['Precision']},{info.get('Scale', 0)})"
        elif kind == "timestamp" and info.get("Precision") in (7, 8, 9):
            kind = "timestamp(9)"
        return cls(info["Name"], kind)

    @property
    def kind(self) -> str:
        """The type without its parameters."""
        return _kind(self.type)


def csv_type(athena_type: str) -> pa.DataType:
    """Any type that is not a number, boolean, date or timestamp stays the text that Athena wrote."""
    if decimal := re.fullmatch(r"decimal\((\d+)(?:, ?(\d+))?\)", athena_type):
        return pa.decimal128(int(decimal[1]), int(decimal[2] or 0))
    if athena_type == "timestamp(9)":
        return pa.timestamp("ns")
    return _SCALARS.get(athena_type, pa.string())


def parquet_type(glue_type: str) -> pa.DataType:
    """The type that a file would have, for a table that has no files."""
    kind = _kind(glue_type)
    if kind not in ("array", "map", "struct"):
        return pa.binary() if kind in ("binary", "varbinary") else csv_type(glue_type.strip().lower())
    members = _split(glue_type[glue_type.index("<") + 1 : glue_type.rindex(">")])
    if kind == "array":
        return pa.list_(parquet_type(members[0]))
    if kind == "map":
        return pa.map_(*map(parquet_type, members))
    fields = (member.split(":", 1) for member in members)
    return pa.struct([(name.strip(), parquet_type(member)) for name, member in fields])


def _kind(athena_type: str) -> str:
    return re.split("[(<]", athena_type)[0].strip().lower()


def _split(members: str) -> list[str]:
    """Splits at the commas that are outside all brackets."""
    found, depth = [""], 0
    for character in members:
        depth += (character in "<(") - (character in ">)")
        if character == "," and not depth:
            found.append("")
        else:
            found[-1] += character
    return found
