"""Outages, hangs and denials: what waits, what is reported, and when."""

import asyncio
import json
import time

import pytest
from steps import calls, checks, denial, evidence, finding, heal, on, redrive, stored

from standin import s3
from standin.cloud import json_response, outage
from standin.scenes import EVIL, EXTERNAL, forge_unseen, sealed
from standin.wire import Response
from standin.world import ANALYST, ETL, STRANGER, lines

NEEDED = [
    "GetQueryExecution",
    "GetObject results/",
    "ListObjectsV2 results/",
    "ListObjectsV2 vault/",
    "GetBucketOwnershipControls",
    "GetObject vault/records/",
    "PutObject vault/records/",
    "PutObject vault/seals/",
    "PutObject vault/engines/",
]


def delays(world):
    return [json.loads(call.request.body)["VisibilityTimeout"] for call in calls(world, "ChangeMessageVisibility")]


@pytest.mark.parametrize("where", NEEDED)
def test_an_outage_is_reported_on_the_third_delivery_and_a_redrive_ends_in_trust(world, where):
    world.cloud.before = on(where, outage)
    query = world.query(ago=60, data_events=False)
    world.deliver()
    world.deliver()
    assert world.queue and not world.reports()
    world.deliver()
    assert checks(world.expect(query.key, "untrusted")) == {"cannot-verify"}
    world.drain()
    assert len(world.dead_letters) == 1 and len({report["id"] for report in world.reports()}) == 1
    heal(world)
    redrive(world)
    world.expect(query.key, "trusted")
    assert stored(world, "seals/")


@pytest.mark.parametrize(
    "where", ["GetQueryExecution", "ListObjectsV2 results/", "PutObject vault/records/", "Publish"]
)
def test_a_hang_fails_its_message_and_not_the_batch(world, where):
    world.function.invoke({"Records": []})  # so that start-up is not charged to the short timeout
    world.function.timeout = 12
    world.cloud.before = on(where, lambda call: asyncio.sleep(100))
    query = world.query(ago=60)
    world.deliver()
    assert len(world.queue) == 1 and query.key in world.queue[0]["body"]
    heal(world)
    world.drain()
    world.expect_trusted(query)


def test_a_download_that_stops_halfway_is_not_judged(world):
    def cut(call):
        version = world.results.current(call.key)
        headers = {"ETag": version.etag, "Last-Modified": "Fri, 01 Jan 2027 00:00:00 GMT"}
        return Response(200, version.body[:50], {**headers, "Content-Length": len(version.body)})

    query = world.query(ago=60, data_events=False)
    world.cloud.before = on("GetObject results/", cut, times=1)
    world.drain()
    world.expect_trusted(query)


def test_one_buckets_outage_leaves_the_rest_of_the_batch_alone(world):
    world.cloud.before = on("ListObjectVersions lake/", outage)
    touched, spared = world.query(EXTERNAL, into="s3://lake/sales/"), world.query()
    world.deliver()
    world.expect_trusted(spared)
    assert len(world.queue) == 1 and touched.key in world.queue[0]["body"]


def test_a_running_query_is_handed_back_for_longer_and_longer(world):
    world.query(ago=-3600, took=3608, data_events=False)
    world.drain()
    assert delays(world) == [5, 30, 120, 300, 900] and not world.reports()


def test_a_queue_that_refuses_the_hand_back_loses_nothing(world):
    world.cloud.before = on(("GetQueueUrl", "ChangeMessageVisibility"), denial)
    query = world.query(ago=-3600, took=3608, data_events=False)
    world.deliver()
    query.completed = time.time()
    world.drain()
    world.expect_trusted(query)


def test_an_unlisted_writer_is_reported_while_the_query_runs_and_only_once(world):
    query = world.query(ago=-3600, took=3608, by=ANALYST, data_events=False)
    world.deliver()
    world.expect(query.key, "untrusted", "unlisted-writer")
    assert world.queue
    query.completed = time.time()
    world.drain()
    assert len({report["id"] for report in world.reports(topic="alerts")}) == 1


def test_waiting_for_the_query_does_not_use_up_the_wait_for_an_event(world):
    query = world.query(ago=-3600, took=3608, data_events=False, manifest=False)
    world.results.put(query.key, EVIL, STRANGER)
    for _ in range(3):
        world.deliver()
    with world.holding() as athenas:
        world.results.put(query.key, lines(query.files), ETL)
    query.completed = time.time()
    world.deliver()
    world.queue[:0] = athenas
    world.drain(count=1)
    world.expect(query.key, "trusted")
    assert not any("cannot-verify" in checks(report) for report in world.reports())


def test_a_query_that_is_queued_again_is_waited_for(world):
    query = world.query(ago=60, data_events=False)
    queued = query.describe()
    queued["Status"] = {"State": "QUEUED", "SubmissionDateTime": query.submitted}
    world.cloud.before = on("GetQueryExecution", lambda call: json_response({"QueryExecution": queued}), times=3)
    world.drain()
    world.expect_trusted(query)


def test_another_invalid_request_is_no_unknown_query(world):
    world.environment["GUARD_MODE"] = "strict"
    error = {"__type": "InvalidRequestException", "AthenaErrorCode": "INVALID_INPUT", "Message": "no"}
    world.cloud.before = on("GetQueryExecution", lambda call: json_response(error, 400))
    query = world.query()
    world.drain()
    assert checks(world.expect(query.key, "untrusted")) == {"cannot-verify"}
    world.expect_genuine(query)


@pytest.mark.parametrize(
    ("status", "code"),
    [(400, "KMS.ThrottlingException"), (400, "RequestTimeout"), (400, "ExpiredToken"), (403, "RequestTimeTooSkewed")],
)
def test_a_passing_error_with_a_4xx_status_is_an_outage(world, status, code):
    world.cloud.before = on("GetObject results/", lambda call: s3.error(status, code))
    query = world.query()
    world.deliver()
    heal(world)
    world.drain()
    world.expect_trusted(query)


def test_a_sealed_manifest_is_defended_while_athena_is_down(world):
    query = sealed(world)
    world.cloud.before = on("GetQueryExecution", outage)
    world.expect_forged(query.key, forge_unseen(world, query, EVIL, STRANGER), restored=query)


def test_the_alert_topics_outage_holds_back_no_verdict_and_counts_no_alert(world):
    world.cloud.before = lambda call: call.name == "Publish" and b"%3Aalerts" in call.request.body and outage(call)
    for n in range(5):
        world.results.put(f"athena/junk/{n}", b"x", STRANGER)
    world.deliver()
    assert (len(world.reports()), len(world.queue)) == (5, 1), "the one that claimed the alert comes again"
    heal(world)
    world.drain()
    assert [alert.get("more_held_back", False) for alert in world.reports(topic="alerts")] == [True]


def test_a_topic_that_denies_keeps_the_event(world):
    query = sealed(world)
    world.cloud.before = on("Publish", denial)
    forge_unseen(world, query, EVIL, STRANGER)
    heal(world)
    redrive(world)
    world.expect_forged(query.key, EVIL, restored=query)


@pytest.mark.parametrize("answer", [denial, outage])
@pytest.mark.parametrize("where", ["PutObject vault/records/", "DeleteObject"])
def test_a_forgery_that_cannot_be_removed_is_reported_as_failed(world, where, answer):
    query = world.query(ago=60)
    world.cloud.before = on(where, answer)
    forge_unseen(world, query, EVIL)
    world.expect(query.key, "forged", action="failed")
    assert world.body(query.key) == EVIL and all(report["action"] != "quarantined" for report in world.reports())


def test_a_refused_restore_keeps_its_evidence(world):
    query = sealed(world)
    world.cloud.before = on("PutObject results/", denial)
    forge_unseen(world, query, EVIL)
    assert evidence(world, world.expect(query.key, "forged", action="failed")) == EVIL


def test_a_record_that_cannot_be_read_stops_a_removal(world):
    query = sealed(world)
    world.cloud.before = on("GetObject vault/records/", denial)
    forge_unseen(world, query, EVIL)
    world.expect(query.key, "forged", action="failed")
    assert world.body(query.key) == EVIL


@pytest.mark.parametrize(
    ("status", "code"), [(404, "NoSuchBucket"), (400, "KMS.DisabledException"), (405, "MethodNotAllowed")]
)
def test_no_error_of_the_vault_passes_for_stored_evidence(world, status, code):
    query = world.query(ago=60)
    where = ("PutObject vault/evidence/", "CopyObject vault/evidence/")
    world.cloud.before = on(where, lambda call: s3.error(status, code))
    forge_unseen(world, query, EVIL)
    assert world.body(query.key) == EVIL


def test_a_report_is_filed_in_the_vault_after_its_outage(world):
    world.cloud.before = on("PutObject vault/reports/", outage)
    query = world.query(ago=60)
    world.deliver()
    heal(world)
    world.drain()
    report = world.expect(query.key, "trusted")
    [(key, body)] = stored(world, "reports/").items()
    assert key == f"reports/{report['event']['time'][:10]}/trusted/{report['id']}" and json.loads(body) == report


def test_a_swapped_file_is_remembered_after_the_vaults_outage(world):
    query = world.query(data_events=False)
    manifest = world.queue.pop()
    world.write(query.files[0], b"other rows", STRANGER, at=query.completed - 0.3)
    world.cloud.before = on("PutObject vault/receipts/", outage)
    world.deliver()
    heal(world)
    world.drain()
    world.queue.append(manifest)
    world.drain()
    world.expect(query.key, "untrusted", "changed-file")


def test_an_object_that_s3_will_not_give_is_still_judged_by_its_event(world):
    query = sealed(world)
    world.cloud.before = on("GetObject results/", lambda call: s3.error(400, "InvalidRequest"))  # as under SSE-C
    forge_unseen(world, query, EVIL)
    world.expect(query.key, "untrusted", "late-write", "replaced", "cannot-verify", action="failed")


@pytest.mark.parametrize(
    "reply",
    [
        Response(400, b"<html>400 Bad Request</html>"),
        json_response({"__type": "InvalidSignatureException", "message": "Signature expired"}, 400),
        json_response({"__type": "RequestExpired", "message": "Request has expired"}, 400),
    ],
)
def test_one_odd_reply_from_athena_does_not_cost_the_seal(world, reply):
    world.cloud.before = on("GetQueryExecution", lambda call: reply, times=1)
    sealed(world)


@pytest.mark.parametrize(
    ("where", "status", "code", "cause"),
    [
        ("GetObject results/", 403, "InvalidObjectState", "archived"),
        ("ListObjectVersions lake/", 301, "PermanentRedirect", "region"),
        ("ListObjectVersions lake/", 403, "AccessDenied", f"account {s3.ACCOUNT}"),
    ],
)
def test_a_refusal_names_its_likely_cause(world, where, status, code, cause):
    world.cloud.before = on(where, lambda call: s3.error(status, code))
    query = world.query(EXTERNAL, into="s3://lake/sales/")
    world.drain()
    assert cause in finding(world.expect(query.key, "untrusted"), "cannot-verify")["message"]
