"""`manifest-guard reports`."""

import csv
import hashlib
import io
import json
import time

import pytest

from standin import s3
from standin.cloud import GUARD
from standin.scenes import EVIL, sealed
from standin.world import ANALYST, STRANGER

DAY = 86_400


def reports(world, *flags, status=0):
    world.cloud.calls.clear()
    done = world.cli("reports", *flags)
    assert done.returncode == status, done.stderr
    return done


def as_json(world, *flags):
    return [json.loads(line) for line in reports(world, "--json", *flags).stdout.splitlines()]


def calls(world, name):
    return sum(call.name == name for call in world.cloud.calls)


def file_copies(world, report, count, days_ago=0):
    """Files copies of a report under new ids, as the guard would have that long ago."""
    at = time.time() - days_ago * DAY
    ids = [hashlib.sha256(f"{report['verdict']} {days_ago} {n}".encode()).hexdigest()[:16] for n in range(count)]
    for report_id in ids:
        body = json.dumps({**report, "id": report_id, "event": {**report["event"], "time": s3.iso(at)}})
        world.vault.put(f"reports/{s3.iso(at)[:10]}/{report['verdict']}/{report_id}", body.encode(), GUARD, at=at)
    return ids


@pytest.fixture
def happened(world):
    """A trusted manifest, the analyst's forgery of it, and a stranger's file: one report each, by verdict."""
    query = sealed(world)
    world.results.put(query.key, EVIL, ANALYST, at=query.completed + 30)
    world.results.put("athena/=x\x1b[2J\n\u202e.bin", b"", "AWS:AROASTRANGER000000009:=HYPERLINK(1)")
    world.drain()
    return {report["verdict"]: report for report in world.reports()}


def test_the_table_and_json_give_what_was_published(world, happened):
    assert {report["verdict"]: report for report in as_json(world)} == happened
    header, *rows = reports(world).stdout.splitlines()
    assert header.split()[2:] == ["REPORT", "VERDICT", "ACTION", "PRINCIPAL", "CHECKS", "OBJECT"]
    assert [row.split()[2] for row in rows] == [happened[it]["id"] for it in ("untrusted", "forged", "trusted")]
    assert all(row.isprintable() for row in rows)


def test_csv_holds_no_formula(world, happened):
    rows = {row["verdict"]: row for row in csv.DictReader(io.StringIO(reports(world, "--csv").stdout))}
    assert rows["untrusted"]["session"] == "'=HYPERLINK(1)" and rows["untrusted"]["object"].isprintable()
    assert (rows["forged"]["action"], rows["forged"]["evidence"]) == ("restored", happened["forged"]["evidence"])


def test_a_verdict_is_filtered_without_reading_the_others(world, happened):
    assert {report["verdict"] for report in as_json(world, "--verdict", "Forged,trusted", "--verdict", "forged")} == {
        "forged",
        "trusted",
    }
    assert calls(world, "GetObject") == 2


@pytest.mark.parametrize(
    "principal",
    [
        "role/Analyst",
        "arn:aws:iam::111122223333:role/analyst",
        "arn:aws:sts::111122223333:assumed-role/analyst/sam@example.com",
        ANALYST,
        " sam@example.com ",
    ],
)
def test_a_principal_is_found_by_any_of_its_names(world, happened, principal):
    assert as_json(world, "--principal", principal) == [happened["forged"]]
    assert as_json(world, "--principal", principal, "--summary")[0]["total"] == 1


def test_since_bounds_the_period(world, happened):
    for days_ago in (2, 6.9, 7.1, 40):
        file_copies(world, happened["forged"], 1, days_ago)
    day = s3.iso(time.time() - 40 * DAY)[:10]
    periods = [(), ("--since", "36h"), ("--since", "30d"), ("--since", day)]
    assert [len(as_json(world, "--verdict", "forged", *period)) for period in periods] == [3, 1, 4, 5]


def test_until_ends_the_period_and_includes_its_day(world, happened):
    ids = {days_ago: file_copies(world, happened["forged"], 1, days_ago)[0] for days_ago in (9, 10, 11)}
    moment = s3.iso(time.time() - 10 * DAY)

    def between(since, until):
        return [report["id"] for report in as_json(world, "--since", since, "--until", until)]

    assert between("30d", moment[:10]) == [ids[10], ids[11]]
    assert between(moment[:10], moment[:10]) == [ids[10]]
    assert between(moment, "2d") + between("30d", moment) == list(ids.values()), "periods that meet share no report"
    [summary] = as_json(world, "--summary", "--since", "30d", "--until", moment[:10])
    assert (summary["total"], summary["until"]) == (2, s3.iso(time.time() - 9 * DAY)[:10] + "T00:00:00Z")
    assert "give an earlier --since" in reports(world, "--until", "8d", status=2).stderr


def test_a_large_day_is_counted_from_a_few_listings(world, happened):
    file_copies(world, happened["trusted"], 12_000, days_ago=2)
    [summary] = as_json(world, "--summary")
    assert summary["verdicts"] == {"trusted": 12_001, "unusable": 0, "untrusted": 1, "forged": 1}
    assert calls(world, "GetObject") == 0 and calls(world, "ListObjectsV2") < 30
    assert sum("start-after" in call.request.query for call in world.cloud.calls) >= 11, "the day was not split"


def test_a_long_table_keeps_the_alerts(world, happened):
    [old_forgery] = file_copies(world, happened["forged"], 1, days_ago=5)
    file_copies(world, happened["trusted"], 300, days_ago=1)
    done = reports(world)
    assert len(done.stdout.splitlines()) == 201 and old_forgery in done.stdout.splitlines()[-1]
    assert "200 of 304 reports" in done.stderr and calls(world, "GetObject") == 200
    assert len({report["id"] for report in as_json(world)}) == 304
    assert sorted(report["verdict"] for report in as_json(world, "--limit", "3")) == sorted(happened)


def test_an_empty_period_says_so(world):
    done = reports(world)
    assert done.stdout == "" and "no reports match" in done.stderr


def test_a_corrupt_report_is_named_and_hides_no_other(world, happened):
    [key] = (key for key in world.vault.keys() if key.endswith(happened["forged"]["id"]))  # noqa: SIM118 (no dict)
    world.vault.put(key, b"{", STRANGER)
    done = reports(world, "--json", status=2)
    assert len(done.stdout.splitlines()) == 2 and key in done.stderr


@pytest.mark.parametrize(("call", "permission"), [("ListObjectsV2", "s3:ListBucket"), ("GetObject", "s3:GetObject")])
def test_a_denial_is_named_once(world, happened, call, permission):
    file_copies(world, happened["trusted"], 100)
    world.cloud.before = lambda made: s3.error(403, "AccessDenied") if made.name == call else None
    assert reports(world, status=2).stderr.count(f"grant {permission}") == 1


@pytest.mark.parametrize("flags", [("--since", "soon"), ("--verdict", "bad"), ("--principal", " "), ("--limit", "0")])
def test_a_wrong_flag_is_named(world, flags):
    assert flags[0] in reports(world, *flags, status=2).stderr
