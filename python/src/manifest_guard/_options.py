"""The options of the calls that run a query, with `awswrangler.config` applied."""

from __future__ import annotations

from typing import Any, Literal, cast

import awswrangler as wr
from boto3 import Session

from ._errors import InvalidInput
from ._verify import VerifyOptions


class Options(VerifyOptions, total=False):
    """Those of `verify`, and those of `awswrangler.athena.read_sql_query`."""

    athena_cache_settings: wr.typing.AthenaCacheSettings | None
    athena_query_wait_polling_delay: float
    boto3_session: Session | None
    categories: list[str] | None
    client_request_token: str | None
    ctas_approach: bool
    ctas_parameters: wr.typing.AthenaCTASSettings | None
    data_source: str | None
    dtype_backend: Literal["numpy_nullable", "pyarrow"]
    encryption: str | None
    keep_files: bool
    kms_key: str | None
    params: dict[str, Any] | list[str] | None
    paramstyle: Literal["qmark", "named"]
    pyarrow_additional_kwargs: dict[str, Any] | None
    result_reuse_configuration: dict[str, Any] | None
    s3_additional_kwargs: dict[str, Any] | None
    s3_output: str | None
    unload_approach: bool
    unload_parameters: wr.typing.AthenaUNLOADSettings | None
    use_threads: bool | int
    workgroup: str


def configured(name: str) -> Any:
    """A setting of `awswrangler.config`, or None."""
    return getattr(wr.config, name, None)


def given(options: Options, *names: str) -> dict[str, Any]:
    """Only what the caller gave is passed on, so that awswrangler's defaults still apply."""
    return {name: value for name, value in options.items() if name in names and value is not None}


def resolve(options: Options) -> Options:
    """Refuses options that cannot work. The result always has `workgroup` and `ctas_approach`."""
    if unknown := sorted(options.keys() - Options.__optional_keys__):
        raise TypeError(f"unexpected keyword argument: {', '.join(unknown)}")
    defaults = {
        name: configured(name) for name in ("athena_query_wait_polling_delay", "ctas_approach", "dtype_backend")
    }
    if options.get("unload_approach"):
        defaults["ctas_approach"] = False
    chosen = {name: value for name, value in defaults.items() if value is not None}
    resolved = cast(Options, {"ctas_approach": True, **chosen, **options})
    # In awswrangler this setting wins over the argument.
    resolved["workgroup"] = configured("workgroup") or options.get("workgroup") or "primary"
    if resolved.get("client_request_token"):
        resolved.setdefault("own_query", False)  # The token may name a query that another session started.
    _refuse_conflicts(resolved)
    return resolved


def _refuse_conflicts(options: Options) -> None:
    is_ctas, is_unload = options["ctas_approach"], options.get("unload_approach")
    if is_ctas and is_unload:
        raise InvalidInput("give ctas_approach=True or unload_approach=True, not both")
    if is_ctas and (options.get("data_source") or "AwsDataCatalog").lower() != "awsdatacatalog":
        raise InvalidInput("a data_source other than AwsDataCatalog needs ctas_approach=False")
    for name in ("client_request_token", "result_reuse_configuration"):
        if options.get(name) and (is_ctas or is_unload):
            raise InvalidInput(f"{name} needs a plain SELECT: ctas_approach=False and unload_approach=False")
    if ((options.get("unload_parameters") or {}).get("file_format") or "PARQUET").upper() != "PARQUET":
        raise InvalidInput("the file_format in unload_parameters must be PARQUET")
    if options.get("dtype_backend") not in (None, "numpy_nullable", "pyarrow"):
        raise InvalidInput(f"dtype_backend must be 'numpy_nullable' or 'pyarrow', not {options['dtype_backend']!r}")
    delay = options.get("athena_query_wait_polling_delay")
    if delay is not None and not (isinstance(delay, int | float) and delay >= 0):
        raise InvalidInput(f"athena_query_wait_polling_delay must be a number of seconds, not {delay!r}")
