#!/usr/bin/env bash
# Gathers a release in OUT from binaries that are built already.
# Usage: mk/package.sh OUT DIST PLATFORM=CLI...    where DIST is a folder as `make dist` leaves it
set -euo pipefail
out=$1 dist=$2
shift 2
root=$(cd "$(dirname "$0")/.." && pwd)

if [[ -e $out && -n $(ls -A "$out") ]]; then
    echo "$out is not empty: remove it, so that no file of another release gets in" >&2
    exit 1
fi
architecture=$(<"$dist/architecture")
mkdir -p "$out"

for cli in "$@"; do
    install -m 755 "${cli#*=}" "$out/manifest-guard-${cli%%=*}"
done

# A release's files lie side by side, so its template names the zip without a folder.
cp "$dist/manifest-guard-lambda.zip" "$out"
sed -e 's|CodeUri: dist/|CodeUri: |' -e "s|Default: x86_64|Default: $architecture|" "$root/template.yaml" >"$out/template.yaml"

# The module reads the template and the zip from where a checkout has them.
staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
mkdir -p "$staging"/manifest-guard/{terraform,dist}
cp "$root"/terraform/*.tf "$staging/manifest-guard/terraform"
cp "$root/template.yaml" "$root/LICENSE" "$staging/manifest-guard"
cp "$dist/manifest-guard-lambda.zip" "$dist/architecture" "$staging/manifest-guard/dist"
tar -czf "$out/manifest-guard-terraform.tar.gz" -C "$staging" manifest-guard

"$root/.tools/uv/bin/uv" build --quiet --wheel --out-dir "$staging" "$root/python"
cp "$staging"/*.whl "$out"

cd "$out"
if command -v sha256sum >/dev/null; then sha256=(sha256sum); else sha256=(shasum -a 256); fi
"${sha256[@]}" -- * >"$staging/SHA256SUMS"
mv "$staging/SHA256SUMS" .
