"""boto3 clients, kept so that a second call pays for neither a new client nor a new connection."""

from __future__ import annotations

import functools
import os
import threading
from typing import TYPE_CHECKING, Any, cast
from weakref import WeakKeyDictionary

if TYPE_CHECKING:
    from boto3 import Session
    from botocore.config import Config

_CONFIGS: dict[str, dict[str, Any]] = {
    # The verify function may take 120 s, and boto3 would give up on it after 60.
    "lambda": {"read_timeout": 130, "retries": {"mode": "standard"}},
    "s3": {"max_pool_connections": 64},
}

_clients: WeakKeyDictionary[Session, dict[tuple[object, ...], Any]] = WeakKeyDictionary()
_lock = threading.Lock()  # A client can be shared between threads, but a session cannot.


def session_or_default(session: Session | None) -> Session:
    """The default is the one that `boto3.client` would use."""
    import boto3

    with _lock:
        if session is None and boto3.DEFAULT_SESSION is None:
            boto3.setup_default_session()
    return cast("Session", session or boto3.DEFAULT_SESSION)


def client(service: str, session: Session | None, config: Config | None = None, **settings: str | bool | None) -> Any:
    """`config` and `settings` are arguments of `Session.client`. A setting of None is left out."""
    from botocore.config import Config

    session = session_or_default(session)
    given = {name: value for name, value in settings.items() if value is not None}
    key = (service, config, *sorted(given.items()), os.getpid())  # A forked worker must not share its parent's sockets.
    with _lock:
        kept = _clients.setdefault(session, {})
        if key not in kept:
            ours = Config(**_CONFIGS.get(service, {}))
            kept[key] = cast(Any, session).client(service, config=config.merge(ours) if config else ours, **given)
        return kept[key]


class Clients:
    """The kept clients of one session."""

    def __init__(self, session: Session | None, region_name: str | None = None) -> None:
        self.session = session_or_default(session)
        self.region_name = region_name or self.session.region_name

    def client(self, service_name: str) -> Any:
        return client(service_name, self.session, region_name=self.region_name)

    def user_id(self) -> str:
        """STS's `UserId` for the session, which is how S3's events name it."""
        credentials = self.session.get_credentials()
        return _user_id(self.client("sts"), credentials.get_frozen_credentials().access_key if credentials else None)


@functools.lru_cache(maxsize=32)
def _user_id(sts: Any, _access_key: str | None) -> str:
    """Asked again for each access key, because refreshed credentials can have a new session name."""
    return str(sts.get_caller_identity()["UserId"])
