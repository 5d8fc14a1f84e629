"""The guard's log, and the metrics that CloudWatch takes from it."""

import json

from steps import log_lines, metrics, on

from standin.cloud import outage
from standin.scenes import EVIL, sealed
from standin.wire import Response
from standin.world import ETL, SECRET, STRANGER

CANARY = "AROACANARY00000000005"


def log(world):
    return log_lines(world.function)


def test_each_report_is_one_line_with_its_metrics(world):
    world.environment["GUARD_STACK"] = "guard"
    query = sealed(world, folder='athena/", "Forged": 9}\x1b/tables/')
    world.results.put(query.key, EVIL, STRANGER, at=query.completed + 30)
    world.drain()
    trusted, forged = log(world)
    assert [{key: line[key] for key in report} for line, report in zip(log(world), world.reports(), strict=True)] == (
        world.reports()
    )
    assert trusted["Stack"] == "guard" and metrics(trusted).keys() == {"Trusted", "WriteToVerdict"}
    measured = metrics(forged)
    assert measured.pop("Exposed") == forged["exposed_seconds"] >= measured.pop("WriteToVerdict") / 1000 >= 29.9
    assert measured == {"Forged": 1, "Restored": 1}


def test_a_heartbeat_is_counted_and_a_test_alert_is_not(world):
    world.environment.update(GUARD_STACK="guard", GUARD_CANARY=CANARY)
    world.results.put("athena/_manifest-guard/canary", b'{"test_alert": true}', f"AWS:{CANARY}:canary")
    world.drain()
    assert [metrics(line) for line in log(world)] == [{"Heartbeat": 1}, {}]
    [alert] = (sent["args"] for sent in world.cloud.published if sent["topic"] == "alerts")
    assert "TEST" in alert["Subject"] and json.loads(alert["Message"])["email"].startswith("test: ")


def test_a_batch_with_no_report_logs_nothing(world):
    world.results.put("athena/tables/t/file.parquet", b"rows", ETL)
    world.drain()
    assert log(world) == []


def test_a_failed_message_is_logged_with_its_id(world):
    world.send("no event")
    world.deliver()
    [line] = log(world)
    assert (line["level"], line["message_id"]) == ("WARN", world.queue[0]["id"])


def test_a_message_is_counted_as_retrying_from_its_fourth_delivery(world):
    world.cloud.before = on("GetQueryExecution", outage)
    world.query(ago=60, data_events=False)
    for retrying in (0, 0, 0, 1, 2):
        world.deliver()
        assert sum(metrics(line).get("Retrying", 0) for line in log(world)) == retrying


def test_at_the_debug_level_each_event_has_a_span_with_its_key(world):
    world.environment["GUARD_LOG_LEVEL"] = " Debug"
    query, result = world.query(ago=60), world.select(metadata=None)
    world.drain()
    spans = [json.dumps(line.get("spans") or line.get("span")) for line in log(world) if line.get("level") == "DEBUG"]
    for uri in (query.uri, *query.files, result.uri):
        assert any(world.locate(uri)[1] in span for span in spans), uri


def test_at_the_debug_level_no_log_holds_sql_or_a_credential(world):
    credentials = {"AWS_SECRET_ACCESS_KEY": "the-secret-key", "AWS_SESSION_TOKEN": "the-session-token"}
    world.environment.update(credentials, GUARD_LOG_LEVEL="debug")
    verifier, query = world.deploy("verify"), sealed(world)
    world.write(query.uri, EVIL, STRANGER)
    world.cloud.after = on("GetQueryExecution", lambda _: Response(200, query.sql.encode()), times=2)  # not JSON
    unsealed = world.query(ago=60)
    world.drain()
    for asked in (query, unsealed, world.select()):
        verifier.invoke({"query_id": asked.id, "wait": 0})
    text = world.function.log() + verifier.log()
    assert '"DEBUG"' in text
    assert [secret for secret in (SECRET, "Signature=", *credentials.values()) if secret in text] == []
