"""`previous.py FOLDER` prepares an earlier release's source for a build in today's target directory.

Cargo reuses a compiled dependency only if its version and features are the same. So the release gets today's lock file
and today's dependencies, with whatever only it needs added. Its package and binaries get other names, so that they
replace nothing of today's.
"""

import json
import shutil
import sys
import tomllib
from pathlib import Path
from typing import Any

Table = dict[str, Any]


def as_toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {as_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_toml, value)) + "]"
    return json.dumps(value)


def dependencies(earlier: Table, today: Table) -> Table:
    """Today's, with the features of both. One that only the earlier release has is no longer optional."""
    merged = {}
    for name in earlier | today:
        old, new = (
            {"version": entry} if isinstance(entry, str) else entry
            for entry in (earlier.get(name, {}), today.get(name, {}))
        )
        features = sorted({*old.get("features", []), *new.get("features", [])})
        merged[name] = (new or old | {"optional": False}) | {"features": features}
    return merged


def main(source: Path) -> None:
    root = Path(__file__).parents[1]
    earlier, today = (tomllib.loads((folder / "Cargo.toml").read_text()) for folder in (source, root))
    package = {name: earlier["package"][name] for name in ("version", "edition", "description")}
    manifest = {
        "package": package | {"name": "previous-manifest-guard", "autobins": False, "autotests": False},
        "workspace": {},
        "lib": {"name": "manifest_guard"},
        "bin": [{"name": f"previous-{it['name']}", "path": f"src/bin/{it['name']}.rs"} for it in earlier["bin"]],
        "dependencies": dependencies(earlier["dependencies"], today["dependencies"]),
        **{name: today[name] for name in ("features", "dev-dependencies", "profile")},
    }
    (source / "Cargo.toml").write_text("".join(f"{name} = {as_toml(value)}\n" for name, value in manifest.items()))
    shutil.copy(root / "Cargo.lock", source)
    # Building an example turns on the features that dev-dependencies add, as `make build` does.
    (source / "examples/nothing.rs").write_text("fn main() {}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
