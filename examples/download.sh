#!/usr/bin/env bash
# Runs a SELECT, CTAS, INSERT or UNLOAD and downloads its verified files into a new folder: all of them, or none.
# Needs the AWS CLI and jq. The exit status is verify's if that refuses.
#
#   download.sh "UNLOAD (SELECT …) TO 's3://…' WITH (format = 'PARQUET')" orders --stack manifest-guard
set -euo pipefail

if (($# < 2)) || [[ -e $2 ]]; then
    echo "usage: $0 SQL NEW_FOLDER [flags of manifest-guard verify]" >&2
    exit 2
fi
sql=$1 folder=${2%/}
shift 2

staging=$(mktemp -d "$folder.XXXXXX")
trap 'rm -rf "$staging"' EXIT

query_id=$(aws athena start-query-execution --query-string "$sql" --work-group "${WORKGROUP:-primary}" \
    --query QueryExecutionId --output text)

# verify waits for the query too, so there is no loop that polls Athena.
report=$(manifest-guard verify "$query_id" --json --wait 1800 "$@") || {
    status=$?
    jq '{verdict, findings}' <<<"$report" >&2
    exit "$status"
}

# The AWS CLI would replace a key such as file:///etc/passwd with that file's text. It does so only once, so each key
# is handed over in a file. Downloads are numbered: a key never becomes a local path.
mkdir -m 700 "$staging/keys" "$staging/files"
export AWS_CLI_FILE_ENCODING=UTF-8 PYTHONUTF8=1
jq --join-output '.files[] | .uri, "\u0000", .etag, "\u0000"' <<<"$report" | {
    number=0
    while IFS= read -r -d '' uri && IFS= read -r -d '' etag; do
        path=${uri#s3://}
        printf %s "${path#*/}" >"$staging/keys/$number"
        # --if-match fails on a file that changed since it was verified.
        printf '%s\0' "--bucket=${path%%/*}" "--key=file://$staging/keys/$number" "--if-match=\"$etag\"" \
            "$staging/files/part-$number"
        number=$((number + 1))
    done
} | xargs -0 -r -n 4 -P 8 aws s3api get-object >/dev/null

mv "$staging/files" "$folder"
