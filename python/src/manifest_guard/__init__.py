"""Read only the Athena results that manifest-guard has verified."""

import importlib
from typing import TYPE_CHECKING

from ._errors import Error, FileChanged, FileMissing, InvalidInput, NotTrusted, Pending, Untrusted, Unusable
from ._files import File, Files
from ._pyathena import protect
from ._verify import verify

if TYPE_CHECKING:
    from ._parquet import read_arrow as read_arrow
    from ._parquet import stream_arrow as stream_arrow
    from ._read_parquet import read_parquet as read_parquet
    from ._read_sql import read_sql_arrow as read_sql_arrow
    from ._read_sql import read_sql_query as read_sql_query
    from ._read_sql import read_sql_table as read_sql_table
    from ._read_sql import stream_sql_arrow as stream_sql_arrow

# The readers are left out so that `import *` works without an extra.
__all__ = [
    "Error",
    "File",
    "FileChanged",
    "FileMissing",
    "Files",
    "InvalidInput",
    "NotTrusted",
    "Pending",
    "Untrusted",
    "Unusable",
    "protect",
    "verify",
]

# Each reader's module, and the extra that it needs.
_READERS = {
    "read_arrow": ("._parquet", "arrow"),
    "stream_arrow": ("._parquet", "arrow"),
    "read_parquet": ("._read_parquet", "pandas"),
    "read_sql_arrow": ("._read_sql", "pandas"),
    "read_sql_query": ("._read_sql", "pandas"),
    "read_sql_table": ("._read_sql", "pandas"),
    "stream_sql_arrow": ("._read_sql", "pandas"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Imports pyarrow, pandas and awswrangler only for the callers that need them: they are slow to load."""
        if name not in _READERS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module, extra = _READERS[name]
        try:
            return getattr(importlib.import_module(module, __name__), name)
        except ModuleNotFoundError as error:
            raise ImportError(f"{name} needs the extra manifest-guard[{extra}]: {error}") from error
