"""Generated rows of every Athena type, as the Parquet of a CTAS and as the CSV of a SELECT."""

import datetime
import decimal
import io
import math
import random
import uuid
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

TEXTS = [
    "",
    " ",
    "Oslo",
    "Zürich 🚲",
    "NaN",
    "NULL",
    "None",
    "007",
    '"',
    'a,"b"',
    "two\nlines",
    "\n",
    "a\r\nb\rc",
    "\\",
]


class Type(NamedTuple):
    name: str  # as Glue spells it
    arrow: pa.DataType | None  # None for a type that only a SELECT can give
    generate: object
    text: object = str  # how Athena prints a value


def _integer(bits):
    limit = 1 << bits - 1
    return lambda random: random.choice([-limit, limit - 1, 0, random.randrange(-limit, limit)])


def _float(random):
    return random.choice([math.nan, math.inf, -math.inf, 0.0, 2.0**40, random.randrange(-4000, 4000) / 8])


def _float_text(value):
    return {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}.get(str(value)) or f"{value:.16E}".replace("E+", "E")


def _moment(random):
    return datetime.datetime(1900, 1, 1) + datetime.timedelta(milliseconds=random.randrange(6 * 10**12))


def _moment_text(value):
    return value.isoformat(" ", "milliseconds")


def _decimal(digits, scale):
    return lambda random: decimal.Decimal(f"{random.randrange(1 - 10**digits, 10**digits)}E-{scale}")


def _small(random):
    return random.randrange(100)


TYPES = [
    Type("boolean", pa.bool_(), lambda r: r.random() < 0.5, lambda value: str(value).lower()),
    Type("tinyint", pa.int8(), _integer(8)),
    Type("smallint", pa.int16(), _integer(16)),
    Type("int", pa.int32(), _integer(32)),
    Type("bigint", pa.int64(), _integer(64)),
    Type("float", pa.float32(), _float, _float_text),
    Type("double", pa.float64(), lambda r: r.choice([_float(r), r.uniform(-1, 1) * 10.0 ** _small(r)]), _float_text),
    Type("decimal(9,2)", pa.decimal128(9, 2), _decimal(9, 2)),
    Type("decimal(38,0)", pa.decimal128(38, 0), _decimal(38, 0)),
    Type("string", pa.string(), lambda r: r.choice(TEXTS)),
    Type("varchar(20)", pa.string(), lambda r: r.choice(TEXTS)),
    Type("char(4)", pa.string(), lambda r: r.choice(["ab  ", "0001"])),
    Type("binary", pa.binary(), lambda r: r.randbytes(r.randrange(4)), lambda value: value.hex(" ")),
    Type("date", pa.date32(), lambda r: _moment(r).date()),
    Type("timestamp", pa.timestamp("ms"), _moment, _moment_text),
    Type("array<int>", pa.list_(pa.int32()), lambda r: [_small(r)] * r.randrange(3)),
    Type("array<timestamp>", pa.list_(pa.timestamp("ms")), lambda r: [_moment(r)], lambda value: f"[{value[0]}]"),
    Type(
        "map<string,int>", pa.map_(pa.string(), pa.int32()), lambda r: [("k", _small(r))], lambda v: f"{{k={v[0][1]}}}"
    ),
    Type(
        "struct<w:int,d:decimal(3,1)>",
        pa.struct([("w", pa.int32()), ("d", pa.decimal128(3, 1))]),
        lambda r: {"w": _small(r), "d": None},
        lambda value: f"{{w={value['w']}, d=null}}",
    ),
    Type("timestamp with time zone", None, _moment, lambda value: _moment_text(value) + " UTC"),
    Type("time", None, lambda r: _moment(r).time(), lambda value: value.isoformat("milliseconds")),
    Type("time with time zone", None, lambda r: _moment(r).time().isoformat("milliseconds") + "+01:00"),
    Type("json", None, lambda r: r.choice(['{"a":1}', "1", '"x"'])),
    Type("uuid", None, lambda r: uuid.UUID(int=r.getrandbits(128))),
]
BY_NAME = {kind.name: kind for kind in TYPES}
STORABLE = [kind for kind in TYPES if kind.arrow]


class Rows:
    """`columns` are (name, Type), and `values` has a list for each."""

    def __init__(self, columns, values):
        self.columns, self.values = columns, values

    @classmethod
    def generated(cls, types, count, seed, nulls=0.2, names=None):
        source = random.Random(seed)
        values = [[None if source.random() < nulls else kind.generate(source) for _ in range(count)] for kind in types]
        return cls(list(zip(names or (f"c{n}" for n in range(len(types))), types, strict=True)), values)

    @classmethod
    def of(cls, **columns):
        """Each argument is `name=(type, values)`."""
        return cls([(name, BY_NAME[kind]) for name, (kind, _) in columns.items()], [v for _, v in columns.values()])

    def table(self):
        arrays = [pa.array(values, kind.arrow) for (_, kind), values in zip(self.columns, self.values, strict=True)]
        return pa.table(arrays, [name for name, _ in self.columns])

    def parquet(self, start=0, count=None, **writing):
        """Timestamps are INT96, as Athena's."""
        file = io.BytesIO()
        table = self.table().slice(start, count)
        pq.write_table(table, file, store_schema=False, use_deprecated_int96_timestamps=True, **writing)
        return file.getvalue()

    def texts(self):
        """The rows as Athena prints them, with None for NULL."""
        pairs = zip(self.columns, self.values, strict=True)
        return list(
            zip(*([v if v is None else kind.text(v) for v in values] for (_, kind), values in pairs), strict=True)
        )

    def csv(self):
        def line(texts):
            return ",".join("" if text is None else '"' + text.replace('"', '""') + '"' for text in texts) + "\n"

        return "".join(map(line, [[name for name, _ in self.columns], *self.texts()])).encode()

    def serve(self, cloud, rows_a_file=10):
        """Makes these rows the result of the next queries."""
        cloud.select_columns = [(name, kind.name) for name, kind in self.columns]
        cloud.columns, cloud.csv = dict(cloud.select_columns), self.csv()
        if all(kind.arrow for _, kind in self.columns):
            cloud.bodies = [self.parquet(start, rows_a_file) for start in range(0, len(self.values[0]), rows_a_file)]
