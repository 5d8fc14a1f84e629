"""The bounds of each check, and the limits on a manifest and a report."""

from dataclasses import replace

import pytest
from steps import INSERT, LARGE, calls, checks, finding, on, verdicts, with_its_files_proven

from standin import s3
from standin.scenes import EXTERNAL, forge_unseen, sealed
from standin.world import ETL, lines

SALES = "s3://lake/sales/"


@pytest.mark.parametrize(("delay", "found"), [(4.9, set()), (5.1, {"late-write"})])
def test_a_write_is_late_after_five_seconds(world, delay, found):
    query = world.query(ago=60)
    forge_unseen(world, query, lines(query.files), at=query.completed + delay)
    assert [checks(report) for report in world.reports()] == [found]


def test_blank_lines_and_a_missing_last_line_feed_pass(world):
    query = world.query(ago=60)
    forge_unseen(world, query, b"\n" + "\n\n".join(query.files).encode(), at=query.completed - 0.05)
    world.expect(query.key, "trusted")


@pytest.mark.parametrize("at", [0, 979, 980, 2499])
def test_one_omission_is_found_anywhere_in_a_long_listing(world, at):
    query = world.query(names=[f"p={n % 7} +é/{{engine}}_{{uuid}}" for n in range(2500)], ago=60, data_events=False)
    files = sorted(query.files)
    omitted = files.pop(at)
    forge_unseen(world, query, lines(files), at=query.completed - 0.05)
    report = world.expect(query.key, "untrusted")
    assert checks(report) == {"omitted-file"} and finding(report, "omitted-file")["examples"] == [omitted]


@pytest.mark.parametrize(("folders", "verdict"), [(1000, "trusted"), (1001, "untrusted")])
def test_a_shared_location_has_at_most_1000_folders(world, folders, verdict):
    world.query(**INSERT, names=[f"p={n}/{{engine}}_{{uuid}}" for n in range(folders)], ago=60)
    world.drain()
    assert verdicts(world) == {verdict}


@pytest.mark.parametrize(("count", "found"), [(1_000_000, set()), (1_000_001, {"cannot-verify"})])
def test_a_manifest_has_at_most_a_million_lines(world, count, found):
    query = world.query(ago=60)
    forge_unseen(world, query, b"\n" * (count - 3) + lines(query.files), at=query.completed - 0.05)
    assert [checks(report) for report in world.reports()] == [found]


def test_an_object_past_the_size_limit_over_a_seal_is_copied_and_undone(world):
    query = sealed(world, **LARGE)
    body = forge_unseen(world, query, bytes((64 << 20) + 1))
    world.expect_forged(query.key, body, "malformed", restored=query)
    assert calls(world, "CopyObject")


def test_a_report_full_of_control_characters_fits_sns(world):
    query = world.query(EXTERNAL, into=SALES, names=["\1" * 900 + "/{engine}_{uuid}"] * 24, ago=60)
    for n, uri in enumerate(query.files[:12]):
        world.write(uri, b"later", ETL)
        world.write(SALES + "\2" * 900 + str(n), b"stray", ETL, at=query.completed - 2)
    extra = [start + "\3" * 900 + str(n) for start in (SALES, "s3://other/", "") for n in range(12)]
    body = forge_unseen(world, query, lines((query.files[:12] + extra) * 2))
    report = world.expect_forged(query.key, body, "malformed", "duplicate-entry", "foreign-entry", "omitted-file")
    assert all(len(finding["examples"]) <= 10 for finding in report["findings"])


def test_an_empty_page_does_not_end_a_listing(world):
    more = f"<IsTruncated>true</IsTruncated><NextContinuationToken>{b'a'.hex()}</NextContinuationToken>"
    world.cloud.before = hook = on("ListObjectsV2 results/", lambda call: s3.xml("ListBucketResult", more), times=1)
    sealed(world)
    assert hook.hits


@pytest.mark.parametrize("bucket", ["results", "vault"])
def test_a_listing_that_is_cut_short_is_asked_for_again(world, bucket):
    def cut(call):
        page = world.cloud.s3.handle(call.name, call.bucket, call.key, call.request)
        return replace(page, body=page.body[: page.body.rindex(b"<Contents>")])

    query = with_its_files_proven(world)
    world.cloud.before = hook = on(f"ListObjectsV2 {bucket}/", cut, times=1)
    world.write(query.uri, lines(query.files), ETL, at=query.completed - 0.05)
    world.drain()
    world.expect_trusted(query)
    assert hook.hits and world.expect(query.key, "trusted")["not_checked"] == []
