"""What a bucket holds, and the events that it sends. A test changes a bucket through these methods."""

import functools
import hashlib
import itertools
import math
import threading
import time
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from urllib.parse import quote_plus

ACCOUNT = "111122223333"
OWNER = "a" * 64
KMS_KEY, DEFAULT_KMS_KEY = (
    f"arn:aws:kms:us-east-1:{ACCOUNT}:key/{digit * 8}-0000-4000-8000-000000000000" for digit in "1f"
)
_serial = itertools.count(0x65A1B2C3D4E5F000)


@functools.lru_cache(maxsize=1024)  # a large listing has the same few times again and again
def iso(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + f".{int(seconds % 1 * 1000):03}Z"


@dataclass(slots=True)
class Version:
    body: bytes | None  # None is a delete marker
    etag: str
    modified: int
    id: str | None  # None is the `null` version, which was written while versioning was off
    principal: str
    sse: str = "AES256"
    kms_key: str = KMS_KEY
    owner: str = OWNER
    headers: dict = field(default_factory=dict)  # its content type and its user metadata, as `x-amz-meta-…`
    tagging: bytes = b"<Tagging><TagSet></TagSet></Tagging>"
    rows: dict = field(default_factory=dict)  # its XML in each kind of listing, kept for speed


class _Index:
    """The keys for which `belongs` is true, in order. A few changes to a large bucket do not sort it all again."""

    def __init__(self, versions, belongs):
        self._versions, self._belongs, self._keys, self.changed = versions, belongs, [], []
        self._sorting = threading.Lock()  # a test and the server both ask

    def sorted(self):
        with self._sorting:
            if len(self.changed) > 1000:
                self.changed.clear()
                self._keys = sorted(filter(self._belongs, list(self._versions)))
            while self.changed:
                key = self.changed.pop()
                first, last = bisect_left(self._keys, key), bisect_right(self._keys, key)
                self._keys[first:last] = [key] if self._belongs(key) else []
            return self._keys


class Bucket:
    """Setting `versioned` back to False suspends versioning: the versions that have an id stay."""

    def __init__(self, name, notify=None, account=ACCOUNT, versioned=False):
        self.name, self.account, self._notify = name, account, notify
        self.versioned = versioned
        self.acls_enabled = False
        self.clear()

    def current(self, key):
        stack = self.versions.get(key)
        return stack[-1] if stack and stack[-1].body is not None else None

    def keys(self):
        """The keys that hold an object, in order."""
        return list(self.with_objects.sorted())

    def clear(self):
        """Empties the bucket, and sends no event."""
        self.versions = {}  # by key, oldest first
        self.with_objects = _Index(self.versions, self.current)
        self.with_versions = _Index(self.versions, self.versions.get)

    def _changed(self, key):
        self.with_objects.changed.append(key)
        self.with_versions.changed.append(key)

    def put(self, key, body, principal, at=None, how="Put", notify=True, **details):
        """`details` are fields of the Version. Under KMS, equal bytes get another ETag each time."""
        at = at or time.time()
        salt = b"%d" % next(_serial) if details.get("sse", "").startswith("aws:kms") else b""
        version = self._push(key, body, hashlib.md5(salt + body).hexdigest(), at, principal, **details)
        if notify:
            self._event(
                f"ObjectCreated:{how}", key, principal, at, size=len(body), eTag=version.etag, versionId=version.id
            )
        return version

    def delete(self, key, principal, version_id=None, name=None, at=None):
        """Deletes the object, or for good the version with that id, which may be "null"."""
        at, stack = at or time.time(), self.versions.get(key, [])
        if version_id:
            self.versions[key] = [version for version in stack if (version.id or "null") != version_id]
        elif self.versioned or any(version.id for version in stack):
            version_id = self._push(key, None, "", at, principal).id
            name = name or "ObjectRemoved:DeleteMarkerCreated"
        else:
            self.versions.pop(key, None)
        self._changed(key)
        self._event(name or "ObjectRemoved:Delete", key, principal, at, versionId=version_id)

    def _push(self, key, body, etag, at, principal, **details):
        version = Version(
            body, etag, math.ceil(at), f"v{next(_serial):x}" if self.versioned else None, principal, **details
        )
        self.versions[key] = [old for old in self.versions.get(key, []) if self.versioned or old.id] + [version]
        self._changed(key)
        return version

    def _event(self, name, key, principal, at, **fields):
        if not self._notify:
            return
        fields = {name: value for name, value in fields.items() if value is not None}
        self._notify(
            key,
            {
                "eventVersion": "2.5",
                "eventSource": "aws:s3",
                "awsRegion": "us-east-1",
                "eventTime": iso(at),
                "eventName": name,
                "userIdentity": {"principalId": principal},
                "requestParameters": {"sourceIPAddress": "192.0.2.10"},
                "responseElements": {"x-amz-request-id": f"{next(_serial):X}", "x-amz-id-2": "x"},
                "s3": {
                    "s3SchemaVersion": "1.0",
                    "configurationId": "guard",
                    "bucket": {
                        "name": self.name,
                        "ownerIdentity": {"principalId": "A3NL1KOZZKExample"},
                        "arn": f"arn:aws:s3:::{self.name}",
                    },
                    "object": {"key": quote_plus(key, safe="/"), **fields, "sequencer": f"00{next(_serial):X}"},
                },
            },
        )
