"""The `verify` function, as Step Functions and the Python package call it."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from steps import IN_THE_LAKE, as_stored, log_lines, metrics

from standin.cloud import outage
from standin.scenes import EVIL, keep_versions, list_the_analyst, sealed
from standin.world import ACCOUNT, ANALYST, ETL, STRANGER, lines

ETL_ROLE, ANALYST_ROLE = (f"arn:aws:iam::{ACCOUNT}:role/{name}" for name in ("etl", "analyst"))


@pytest.fixture
def function(world):
    unneeded = dict.fromkeys(("GUARD_SELF", "GUARD_ALERT_TOPIC", "GUARD_VERDICT_TOPIC"), "")
    return world.deploy("verify", timeout=120, **unneeded)


def trusted(function, query_id, **request):
    reply = function.invoke({"query_id": query_id, **request})
    assert reply and reply["verdict"] == "trusted", function.error
    return reply


def refused(function, query_id, error, check, **request):
    assert function.invoke({"query_id": query_id, "wait": 0, **request}) is None
    assert function.error["errorType"] == error, function.error
    report = json.loads(function.error["errorMessage"])
    assert check in [finding["check"] for finding in report["findings"]]
    assert not report.get("files") and not report.get("seal")
    return report


def assert_sealed(world, query, seal):
    assert seal["bucket"] == "vault"
    for name in ("manifest", "files"):
        assert seal[name] == f"s3://vault/{seal[f'{name}_key']}"
        assert seal[f"{name}_key"].startswith("seals/"), "readers are granted only that prefix"
    assert world.vault.current(seal["manifest_key"]).body == lines(query.files)
    assert json.loads(world.vault.current(seal["files_key"]).body) == as_stored(world, query.files)


def test_a_trusted_query_gives_its_files_and_its_seal_and_nothing_is_written(world, function):
    query = sealed(world)
    world.cloud.calls.clear()
    for target in (query.id, f"s3://results/{query.key}"):
        reply = trusted(function, target)
        assert reply["files"] == as_stored(world, query.files)
        assert_sealed(world, query, reply["seal"])
    assert all(call.name.startswith(("Get", "Head", "List")) for call in world.cloud.calls)


def test_an_empty_result_has_an_empty_list(world, function):
    query = sealed(world, names=[])
    reply = trusted(function, query.id)
    assert reply["files"] == []
    assert_sealed(world, query, reply["seal"])


@pytest.mark.parametrize(("count", "inline"), [(1200, True), (1600, False), (10_000, False)])
def test_past_200_kib_the_seal_stands_in_for_the_files(world, function, count, inline):
    query = sealed(world, **IN_THE_LAKE, names=["{engine}_{uuid}"] * count)
    reply = trusted(function, query.id)
    assert ("files" in reply) == inline
    assert len(json.dumps(reply, separators=(",", ":"))) <= 200 * 1024
    assert_sealed(world, query, reply["seal"])


def test_a_forgery_is_untrusted_until_it_is_undone(world, function):
    query = sealed(world)
    world.results.put(query.key, EVIL, ANALYST)
    assert refused(function, query.id, "Untrusted", "foreign-entry")["verdict"] == "forged"
    world.drain()
    assert_sealed(world, query, trusted(function, query.id)["seal"])


def test_a_failed_query_or_a_deleted_file_is_unusable(world, function):
    query = sealed(world)
    world.remove(query.files[0], ETL)
    refused(function, query.id, "Unusable", "missing-file")
    refused(function, world.query(state="FAILED").id, "Unusable", "failed-query")


def test_an_unsealed_or_running_query_or_an_outage_is_pending(world, function):
    assert refused(function, world.query().id, "Pending", "cannot-verify")["retryable"]
    refused(function, world.query(ago=-3600, took=3608).id, "Pending", "cannot-verify")
    world.cloud.before = lambda call: call.name == "GetQueryExecution" and outage(call)
    refused(function, world.query().id, "Pending", "cannot-verify")


def test_it_waits_for_the_seal(world, function):
    query, looked = world.query(), threading.Event()
    world.cloud.after = lambda call: call.bucket == "vault" and looked.set()
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(trusted, function, query.id)
        assert looked.wait(60)
        world.drain()
        assert len(answer.result()["files"]) == 3


def test_a_long_wait_is_cut_to_fit_the_timeout(world):
    refused(world.deploy("verify", timeout=12), world.query().id, "Pending", "cannot-verify", wait=900)


def test_writers_can_narrow(world, function):
    list_the_analyst(world)
    query = sealed(world, by=ANALYST)
    refused(function, query.id, "Untrusted", "unlisted-writer", writers=[ETL_ROLE])
    trusted(function, query.id, writers=[ETL_ROLE, ANALYST_ROLE])
    trusted(function, query.id)  # the first request left nothing behind in the warm instance


@pytest.mark.parametrize("writer", [ANALYST_ROLE, "*"])
def test_writers_cannot_widen(world, function, writer):
    query = world.query(by=ANALYST)
    world.drain()
    refused(function, query.id, "Untrusted", "unlisted-writer", writers=[writer])


def test_any_writer_does_not_excuse_a_manifest_with_no_record(world, function):
    refused(function, world.query(ago=7200).id, "Untrusted", "cannot-verify", writers=["*"])


def test_an_old_manifest_has_no_seal_where_the_stack_takes_any_writer(world, function):
    world.environment["GUARD_WRITERS"] = "*"
    reply = trusted(function, world.query(ago=7200).id)
    assert (len(reply["files"]), reply["seal"]) == (3, None)
    assert "writer" in reply["not_checked"]


def test_workgroups_can_narrow_and_cannot_widen(world, function):
    world.environment["GUARD_WORKGROUPS"] = "primary,etl"
    query, other = sealed(world), world.query(workgroup="adhoc")
    world.drain()
    trusted(function, query.id, workgroups=["primary"])
    for workgroups in (["etl"], ["adhoc"]):
        refused(function, query.id, "Untrusted", "unlisted-workgroup", workgroups=workgroups)
    refused(function, other.id, "Untrusted", "unlisted-workgroup", workgroups=["adhoc"])


def test_allow_no_manifest_passes_a_merge_and_not_a_deletion(world, function):
    merge = world.select("MERGE INTO t USING u ON true WHEN MATCHED THEN DELETE", kind="MERGE", body=None)
    query = sealed(world)
    refused(function, merge.id, "Unusable", "missing-manifest")
    reply = function.invoke({"query_id": merge.id, "allow_no_manifest": True})
    assert reply and not reply.get("files"), function.error
    world.results.delete(query.key, ETL)
    refused(function, query.id, "Unusable", "missing-manifest", allow_no_manifest=True)


def test_a_select_gives_its_result_as_the_one_file(world, function):
    query = world.select()
    refused(function, query.id, "Pending", "cannot-verify")
    world.drain()
    reply = trusted(function, query.id)
    assert (reply["files"], reply["seal"]) == (as_stored(world, [query.uri]), None)


def test_allow_unproven_files_holds_for_one_request(world, function):
    world.lake.versioned = False
    query = sealed(world, **IN_THE_LAKE)
    assert trusted(function, query.id, allow_unproven_files=True)["not_checked"] == ["file-writers"]
    report = refused(function, query.id, "Untrusted", "cannot-verify")
    assert "allow_unproven_files" in json.dumps(report["findings"])


def test_own_query_names_the_caller_by_its_user_id(world, function):
    query, user_id = sealed(world), ETL.removeprefix("AWS:")
    trusted(function, query.id, own_query=user_id)
    assert function.invoke({"query_id": query.id, "own_query": user_id + "-2"}) is None
    assert function.error["errorType"] == "Untrusted"


def test_an_own_query_needs_no_seal_unless_its_files_do_not_fit_in_the_reply(world, function):
    keep_versions(world)
    own = {"own_query": ETL.removeprefix("AWS:")}
    small, large = world.query(), world.query(names=["{engine}_{uuid}"] * 1500)
    reply = trusted(function, small.id, wait=0, **own)
    assert (reply["files"], reply["seal"]) == (as_stored(world, small.files), None)
    refused(function, large.id, "Pending", "cannot-verify", **own)


def test_a_large_reply_spares_a_long_own_query_the_wait_for_its_seal(world, function):
    keep_versions(world)
    query = world.query(names=["{engine}_{uuid}"] * 1500)
    report = trusted(function, query.id, own_query=ETL.removeprefix("AWS:"), large_reply=True)
    assert (len(report["files"]), report["seal"]) == (1500, None)


def test_each_answer_is_logged_and_only_a_refusal_for_tampering_is_counted(world, function):
    world.lake.versioned = False
    good, swapped, forged, unproven = sealed(world), sealed(world), sealed(world), sealed(world, **IN_THE_LAKE)
    unlisted, failed = world.query(by=ANALYST), world.query(state="FAILED")
    world.drain()
    pending = world.query()
    world.write(swapped.files[0], b"other rows", STRANGER)
    world.write(forged.uri, EVIL, STRANGER)
    asked = [good, unproven, unlisted, failed, pending, swapped, forged]
    for query in asked:
        function.invoke({"query_id": query.id, "wait": 0})

    answers = [line for line in log_lines(function) if "verdict" in line]
    assert [query.id in json.dumps(line) for query, line in zip(asked, answers, strict=True)] == [True] * len(asked)
    assert [metrics(line).get("VerifyRefused", 0) for line in answers] == [0, 0, 0, 0, 0, 1, 1]
    assert good.files[0] not in function.log(), "a list of files would make a line too long for CloudWatch"


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        ({"query_id": None}, "query_id"),
        ({"query_id": ""}, "query"),
        ({"query_id": "../../records"}, "../../records"),
        ({"wait": -1}, "wait"),
        ({"wait": "soon"}, "wait"),
        ({"writers": ["etl"]}, "writers"),
        ({"writers": []}, "writers"),
        ({"workgroups": []}, "workgroups"),
        ({"allow_unproven_files": "yes"}, "allow_unproven_files"),
        ({"own_query": True}, "own_query"),
        ({"own_query": ""}, "own_query"),
        ({"own_query": ETL_ROLE}, "own_query"),
        ({"writer": [ETL_ROLE]}, "writer"),  # ignored, it would accept more writers than the caller meant
    ],
    ids=str,
)
def test_bad_input_is_named_and_the_instance_lives_on(world, function, mistake, named):
    query = sealed(world)
    assert function.invoke({"query_id": query.id, **mistake}) is None
    assert function.error["errorType"] == "InvalidInput"
    assert named in function.error["errorMessage"]
    trusted(function, query.id)


def test_it_takes_no_s3_event(world, function):
    world.query(data_events=False)
    assert function.invoke(json.loads(world.queue[0]["body"])) is None
    assert function.error["errorType"] == "InvalidInput"
    assert not world.vault.keys()
