"""`manifest-guard show`."""

import json
import shlex
import sqlite3

import pytest

from standin import s3
from standin.cloud import GUARD, json_response, outage
from standin.scenes import EVIL, forge_unseen, sealed
from standin.world import ANALYST, STRANGER, lines


def show(world, *arguments, status=0):
    done = world.cli("show", *map(str, arguments))
    assert done.returncode == status, done.stderr
    return done


def forge(world, query, body):
    world.results.put(query.key, body, ANALYST)
    world.drain()
    return world.expect_forged(query.key, body, restored=query)


def section(page, heading):
    return [line.strip() for line in page.partition(f"\n{heading}")[2].partition("\n\n")[0].splitlines()[1:]]


def test_the_alerts_command_shows_the_timeline_and_the_diff(world):
    query = sealed(world)
    report = forge(world, query, lines(query.files[1:]) + EVIL)
    email = json.loads(next(it for it in world.cloud.published if it["topic"] == "alerts")["args"]["Message"])["email"]
    page = show(world, *shlex.split(email.partition("next: manifest-guard show")[2])).stdout
    assert [row.split("  ")[1] for row in section(page, "Timeline")[1:]] == [
        "query submitted",
        "written",
        "query succeeded",
        "written",
        "restored",
    ]
    assert section(page, "The evidence") == [
        f"- {query.files[0]}",
        f"+ {EVIL.decode()[:-1]}",
        "1 removed, 1 added, 2 kept",
    ]
    assert report["evidence"] in page and "\x1b" not in page
    for name in (query.id, f"s3://results/{query.key}", f" {report['id'].upper()}\n"):
        assert show(world, name, "--region", "us-east-1").stdout == page


def test_the_next_steps_run(world):
    query = sealed(world)
    report = forge(world, query, EVIL)
    command = section(show(world, query.id).stdout, "Next")[1].partition(": manifest-guard ")[2]
    assert report["id"] in world.cli(*shlex.split(command)).stdout


def test_the_command_that_verify_suggests_runs(world):
    world.environment["GUARD_MODE"] = "alert"
    query = sealed(world)
    assert "next:" not in world.cli("verify", query.id).stdout
    world.results.put(query.key, EVIL, ANALYST)
    world.drain()
    page = show(world, *shlex.split(world.cli("verify", query.id).stdout.partition("next: manifest-guard show")[2]))
    assert "(still in place)" in page.stdout and "+ s3://other/evil.parquet" in page.stdout


def test_colour_is_ours_alone(world):
    query = sealed(world, folder="athena/\x1b]0;x\x07\x9b\u202e/tables/")
    forge(world, query, b"s3://other/\x1b[2J\r\n")
    world.environment["CLICOLOR_FORCE"] = "1"
    page = show(world, query.id).stdout
    assert "\x1b[32m+ s3://other/\\u{1b}[2J\\r\x1b[0m" in page
    for ours in ("\x1b[0m", "\x1b[1m", "\x1b[31m", "\x1b[32m", "\n"):
        page = page.replace(ours, "")
    assert page.isprintable()


def test_a_quarantined_forgery_has_no_seal_to_compare_with(world):
    query = world.query(ago=60)
    forge_unseen(world, query, EVIL, STRANGER)
    page = show(world, query.id).stdout
    assert "there is no seal" in page and "+ s3://other/evil.parquet" in page and "Run the query again" in page


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (lambda: b"\xff\x00" * 500_000, "it is no text: 1000000 bytes"),
        (lambda: lines(f"s3://other/{n}" for n in range(100_000)), "3 removed, 100000 added"),
        (lambda: b"x" * (65 << 20), "over the limit of 64 MiB"),
    ],
    ids=["binary", "long", "oversized"],
)
def test_a_huge_forgery_gives_a_short_page_and_is_saved_whole(world, tmp_path, body, said):
    report = forge(world, sealed(world), body())
    page = show(world, report["id"], "--evidence", tmp_path / "forged").stdout
    assert said in page and len(page) < 8000
    assert (tmp_path / "forged").read_bytes() == body()


def test_evidence_never_replaces_a_file(world, tmp_path):
    report = forge(world, sealed(world), EVIL)
    (tmp_path / "mine").write_text("mine")
    (tmp_path / "link").symlink_to(tmp_path / "elsewhere")
    for name in ("mine", "link"):
        assert "exists" in show(world, report["id"], "--evidence", tmp_path / name, status=2).stderr
    assert (tmp_path / "mine").read_text() == "mine" and not (tmp_path / "elsewhere").exists()


def test_evidence_that_is_altered_gone_or_absent_is_not_saved(world, tmp_path):
    query = sealed(world)
    assert "no evidence" in show(world, query.id, "--evidence", tmp_path / "a", status=2).stderr
    report = forge(world, query, EVIL)
    world.write(report["evidence"], b"other bytes", GUARD)
    assert "SHA-256" in show(world, query.id, "--evidence", tmp_path / "a", status=2).stderr
    world.remove(report["evidence"], GUARD)
    assert "is gone" in show(world, query.id, "--evidence", tmp_path / "a", status=2).stderr
    assert "is gone" in show(world, query.id).stdout
    assert not list(tmp_path.iterdir())


def test_each_forgery_of_a_key_has_its_own_diff(world):
    query = sealed(world)
    first, second = forge(world, query, b"s3://other/first\n"), forge(world, query, b"s3://other/second\n")
    assert "+ s3://other/first" in show(world, first["id"]).stdout
    latest = show(world, query.id).stdout
    assert "+ s3://other/second" in latest and first["id"] in latest and second["id"] in latest


def test_a_report_is_shown_without_its_record(world):
    report = forge(world, sealed(world), EVIL)
    [record] = (key for key in world.vault.versions if key.startswith("records/"))
    world.vault.put(record, b"{", GUARD)
    done = show(world, report["id"])
    assert done.stdout.startswith("forged: ") and "the timeline is missing" in done.stderr
    world.vault.delete(record, GUARD)
    assert "+ s3://other/evil.parquet" in show(world, report["id"]).stdout


def test_a_report_on_a_data_file_has_no_timeline(world):
    world.results.put("athena/notes.bin", b"", STRANGER)
    world.drain()
    page = show(world, world.reports()[0]["id"]).stdout
    assert page.startswith("untrusted: s3://results/athena/notes.bin") and "Timeline" not in page


def test_a_running_query_has_no_verdict_yet(world):
    query = world.query(ago=-600, took=601)
    world.deliver()
    assert show(world, query.id).stdout.startswith("no verdict yet: ")


@pytest.mark.parametrize(
    ("wanted", "said"),
    [
        ("0123456789abcdef", "no report 0123456789abcdef"),
        ("00000000-0000-4000-8000-000000000000", "no record of 00000000-"),
        ("0123", "give a report id"),
    ],
)
def test_what_is_not_there_is_an_error(world, wanted, said):
    sealed(world)
    assert said in show(world, wanted, status=2).stderr


def who_read(page, reads):
    """Runs the page's query on a trail of these `(reader, key, time)`, and returns the readers that it finds."""
    trail = sqlite3.connect(":memory:")
    trail.create_function("json_extract_scalar", 2, lambda text, path: json.loads(text)[path[2:]])
    trail.execute(
        "CREATE TABLE logs (arn, requestparameters, eventtime, eventname, errorcode, sourceipaddress, useragent)"
    )
    for reader, key, at in reads:
        row = (reader, json.dumps({"bucketName": "results", "key": key}), s3.iso(at)[:19] + "Z")
        trail.execute("INSERT INTO logs VALUES (?, ?, ?, 'GetObject', NULL, '', '')", row)
    # SQLite has no structs, so the table's alias stands in for one.
    query = "\n".join(section(page, "Who read it")[2:]).replace("cloudtrail_logs", "logs AS useridentity")
    return [arn for _, arn, *_ in trail.execute(query)]


def test_the_cloudtrail_query_finds_who_read_the_forgery(world):
    query = sealed(world, ago=600, folder="athena/it's/tables/")
    written = query.completed + 300
    world.results.put(query.key, EVIL, ANALYST, at=written)
    world.drain()
    restored = written + world.expect_forged(query.key, EVIL, restored=query)["exposed_seconds"]
    page = show(world, query.id).stdout
    assert section(page, "Who read it")[0].endswith("UTC (5 minutes).")
    times = {"before": written - 2, "first": written, "last": restored, "after": restored + 3}
    reads = [(reader, query.key, at) for reader, at in times.items()] + [("elsewhere", "athena/other", written)]
    assert who_read(page, reads) == ["first", "last"]


def test_a_forgery_is_still_in_place_while_its_restore_fails(world):
    query = sealed(world)
    forge(world, query, b"s3://other/first\n")
    world.results.put(query.key, EVIL, ANALYST)
    world.cloud.before = lambda call: (call.name, call.bucket) == ("PutObject", "results") and outage(call)
    for _ in range(3):  # the third delivery reports the failure
        world.deliver()
        page = show(world, query.id).stdout
        assert "still in place)" in page.splitlines()[0] and "Stop the pipelines" in page
        assert "nothing replace them" in page and section(page, "Now")[0].startswith("verify says forged")
    failure = world.expect(query.key, "forged", action="failed")
    world.cloud.before = lambda _: None
    world.drain()
    assert show(world, query.id).stdout.splitlines()[0].endswith("(restored)")
    page = show(world, failure["id"]).stdout
    assert "no longer in place" in section(page, "Next")[0] and " until " in section(page, "Who read it")[0]


def test_a_swapped_file_leads_the_page_of_its_query_and_has_its_own(world):
    query = sealed(world)
    world.write(query.files[0], b"other rows", ANALYST)
    world.drain()
    page = show(world, query.id).stdout
    assert page.startswith("untrusted: ") and "changed-file" in page and "no fault" not in page
    assert "What else this principal did" not in page, "the manifest's writer is no suspect"
    page = show(world, world.expect(world.locate(query.files[0])[1], "untrusted", "changed-file")["id"]).stdout
    assert len(section(page, "Timeline")[1:]) == 2 and "nothing replace them" in page


def test_a_select_result_is_shown_from_its_receipts(world):
    query = world.select(ago=60)
    world.drain()
    assert show(world, query.id).stdout.startswith(f"trusted: {query.uri}")
    world.write(query.uri, b"other rows", ANALYST)
    world.drain()
    for name in (query.id, query.uri, world.expect(query.key, "untrusted", "overwritten")["id"]):
        page = show(world, name).stdout
        assert page.startswith(f"untrusted: {query.uri}") and "overwritten" in page
        assert ["sam@example.com" in row for row in section(page, "Timeline")[1:]] == [False, True]
        assert who_read(page, [("before", query.key, query.completed), ("after", query.key, query.completed + 90)]) == [
            "after"
        ]


def test_the_right_to_read_the_vault_is_enough(world):
    query, select = sealed(world), world.select(ago=60)
    untouched = sealed(world)
    forge(world, query, EVIL)

    def only_the_vault(call):
        if call.bucket != "vault":
            return (
                s3.error(403, "AccessDenied")
                if call.bucket
                else json_response({"__type": "AccessDeniedException"}, 400)
            )
        return None

    world.cloud.before = only_the_vault
    page = show(world, query.id).stdout
    assert "(restored)" in page and "+ s3://other/evil.parquet" in page and section(page, "Who read it")
    assert section(page, "Now")[0].startswith("Not checked")
    assert "Only verify can tell" in show(world, untouched.id).stdout
    assert len(section(show(world, select.uri).stdout, "Timeline")[1:]) == 1
