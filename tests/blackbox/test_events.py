"""The forms that events take, CloudTrail's among them, and what each tells the topics."""

import json
import time
import uuid

import pytest
from steps import checks, denial, edit_event, on, stored

from standin import s3
from standin.cloud import ROLES
from standin.scenes import EVIL, forge_unseen, sealed, verify
from standin.world import ANALYST, ETL, STRANGER, lines


def trail(world, name, role, key, **more):
    session = {"sessionIssuer": {"arn": f"arn:aws:iam::{s3.ACCOUNT}:role/{role}"}}
    detail = {
        "eventID": str(uuid.uuid4()),
        "eventName": name,
        "eventTime": s3.iso(time.time()),
        "userIdentity": {"principalId": f"{ROLES[role]}:job", "sessionContext": session},
        "requestParameters": {"bucketName": "results", "key": key},
    }
    world.send(json.dumps({"detail-type": "AWS API Call via CloudTrail", "detail": detail | more}))
    world.drain()


def test_cloudtrail_shows_only_an_unlisted_reader_of_a_manifest(world):
    world.environment["GUARD_READERS"] = "arn:aws:iam::111122223333:role/reader"
    query = sealed(world, folder="athena/a+b 50%25/tables/")
    trail(world, "GetObject", "etl", query.key)
    trail(world, "GetObject", "manifest-guard", query.key)
    trail(world, "GetObject", "analyst", world.locate(query.files[0])[1])
    trail(world, "GetObject", "analyst", query.key, errorCode="AccessDenied")
    world.expect_quiet()
    trail(world, "GetObject", "analyst", query.key)
    assert checks(world.expect(query.key, "untrusted")) == {"unlisted-reader"}
    verify(world, query.id, "trusted")


def test_a_refused_write_is_reported_and_stays_out_of_the_record(world):
    query = sealed(world)
    records = stored(world, "records/")
    trail(world, "PutObject", "etl", query.key)
    world.expect_quiet()
    trail(world, "PutObject", "etl", query.key, errorCode="AccessDenied")
    assert checks(world.expect(query.key, "untrusted")) == {"denied-write"}
    assert stored(world, "records/") == records


def test_new_fields_minor_versions_and_a_null_version_pass(world):
    query = world.query(data_events=False)
    edit_event(world.queue[0], lambda event: event.update(eventVersion="2.10", novel={"a": 1}))
    edit_event(world.queue[0], lambda event: event["s3"]["object"].update(versionId=None))
    world.drain()
    world.expect_trusted(query)


@pytest.mark.parametrize("name", ["ObjectTagging:Put", "ObjectRestore:Completed", "Novel"])
def test_other_event_names_are_ignored(world, name):
    world.query(by=STRANGER, data_events=False)
    edit_event(world.queue[0], lambda event: event.update(eventName=name))
    world.drain()
    assert not world.reports() and not world.dead_letters


def test_what_is_no_known_event_goes_to_the_dead_letter_queue(world):
    world.query(data_events=False)
    edit_event(world.queue[0], lambda event: event.update(eventVersion="3.0"))
    for body in ("", "null", "[]", "{}", '{"Records": [{}]}', '{"detail-type": "Object Created", "detail": {}}'):
        world.send(body)
    world.drain()
    assert len(world.dead_letters) == 7 and not world.reports()


def test_one_message_may_hold_several_records(world):
    queries = [world.query(), world.query()]
    records = [json.loads(message["body"])["Records"][0] for message in world.queue]
    world.queue.clear()
    world.send(json.dumps({"Records": records}))
    world.drain()
    for query in queries:
        world.expect_trusted(query)


def test_a_bare_event_that_must_wait_fails_its_invocation(world):
    world.query(ago=-3600, took=3608, data_events=False)
    assert world.function.invoke(json.loads(world.queue[0]["body"])) is None
    assert not world.reports()


def test_a_results_name_inside_a_tables_folder_is_a_data_file(world):
    key = f"athena/tables/{uuid.uuid4()}/p=a/{uuid.uuid4()}.csv"
    world.results.put(key, b"rows", STRANGER)
    world.drain()
    world.expect(key, "untrusted", "unlisted-writer")


def test_an_object_is_judged_without_its_event_on_the_fourth_delivery(world):
    query = world.query(ago=60, data_events=False)
    world.results.put(query.key, EVIL, ETL, notify=False)
    for _ in range(3):
        world.deliver()
    assert world.body(query.key) == EVIL and not world.reports()
    world.deliver()
    assert "writer" in world.expect_forged(query.key, EVIL, "cannot-verify")["not_checked"]


def test_a_retry_whose_event_was_merged_is_not_removed(world):
    query = world.query(ago=60, data_events=False)
    query.files.reverse()
    world.results.put(query.key, lines(query.files), ETL, at=query.completed - 0.01, notify=False)
    world.drain()
    assert checks(world.expect(query.key, "untrusted")) == {"cannot-verify", "overwritten"}
    world.expect_genuine(query)


def test_each_severity_reaches_the_message_attributes(world):
    forge_unseen(world, sealed(world), EVIL)
    world.query(by=ANALYST, data_events=False)
    world.drain()
    world.cloud.before = on("GetQueryExecution", denial)
    world.query()
    world.drain()
    on_the_topic = (message for message in world.cloud.published if message["topic"] == "verdicts")
    sent = {json.loads(message["message"])["id"]: message["args"] for message in on_the_topic}.values()
    assert [{value for name, value in args.items() if name.endswith("StringValue")} for args in sent] == [
        {"trusted", "info"},
        {"forged", "critical"},
        {"untrusted", "high"},
        {"untrusted", "warning"},
    ]


def test_one_principals_storm_does_not_silence_anothers_alert(world):
    for n in range(9):
        world.results.put(f"athena/junk/{n}", b"x", STRANGER)
    world.results.put("athena/junk/last", b"x", ANALYST)
    world.drain()
    world.expect("athena/junk/last", "untrusted", "unlisted-writer")
    assert len({alert["incident"] for alert in world.reports(topic="alerts")}) == 2
