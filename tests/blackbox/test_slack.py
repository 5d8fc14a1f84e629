"""The slack function, between the alert topic and a webhook on loopback."""

import asyncio
import json
import time

import pytest
from alerting import ALARM, PROTECTION, relay

from standin.cloud import Cloud, json_response, outage
from standin.scenes import EVIL, sealed
from standin.wire import Response, Server
from standin.world import MAX_RECEIVES, STRANGER

SECRET_ARN = "arn:aws:secretsmanager:us-east-1:111122223333:secret:slack-AbCdEf"
TOKEN = "XyZzYtoken"


class WithSecret(Cloud):
    def __init__(self):
        super().__init__()
        self.secret, self.delays_asked = "", []

    def GetSecretValue(self, args):
        assert args["SecretId"] == SECRET_ARN
        return json_response({"SecretString": self.secret})

    def ChangeMessageVisibility(self, args):
        self.delays_asked.append(args["VisibilityTimeout"])
        return json_response({})


class Slack:
    """A webhook that gives `answers` in turn and then accepts, and the function that posts to it."""

    def __init__(self, world):
        self.world, self.answers, self.requests, self.accepted = world, [], [], []
        self.server = Server(self._webhook)
        world.cloud.secret = self.url()
        self.function = world.deploy("slack", GUARD_SLACK_SECRET=SECRET_ARN, GUARD_STACK="guard")

    def url(self, name="first"):
        return f"http://{self.server.address}/services/{name}/{TOKEN}"

    async def _webhook(self, request):
        self.requests.append((time.monotonic(), request))
        if self.answers:
            answer = self.answers.pop(0)
            return await answer() if callable(answer) else answer
        assert (request.method, request.headers["content-type"]) == ("POST", "application/json")
        self.accepted.append(json.loads(request.body))
        return Response(200, b"ok")

    def relay(self, *messages):
        return relay(self.world, self.function, *messages)


@pytest.fixture
def cloud():
    return WithSecret()


@pytest.fixture
def slack(world):
    slack = Slack(world)
    yield slack
    slack.server.close()
    assert TOKEN not in slack.function.log(), "the log holds the webhook's URL"


def shown(payload):
    return "\n".join(block["text"]["text"] for block in payload["blocks"])


def test_a_forgery_reaches_slack_and_its_key_stays_text(world, slack):
    query = sealed(world, folder="athena/<!channel> <https://evil.example|click>/tables/")
    world.results.put(query.key, EVIL, STRANGER)
    world.drain()
    report = world.expect_forged(query.key, EVIL, restored=query)
    assert slack.relay(json.dumps(report)) == 0
    [payload] = slack.accepted
    assert f"manifest-guard show {report['id']} --stack guard --region us-east-1" in shown(payload)
    assert "&lt;!channel&gt;" in shown(payload) and "forged (restored)" in payload["text"]
    assert "<" not in json.dumps(payload) and "https://evil" not in json.dumps(payload)


def test_alarms_raw_deliveries_and_other_messages_are_relayed_in_order(world, slack):
    world.send(json.dumps(ALARM))
    assert slack.relay(ALARM, "Deploy starts at noon") == 0
    assert [shown(payload).splitlines()[-1] for payload in slack.accepted] == [
        "Redrive them.",
        "Redrive them.",
        "Deploy starts at noon",
    ]
    assert [call.name for call in world.cloud.calls] == ["GetSecretValue"]


def test_a_notice_is_put_into_words(slack):
    assert slack.relay(PROTECTION) == 0
    assert shown(slack.accepted[0]).splitlines()[1:3] == ["the lock is gone", *PROTECTION["details"]]


def test_a_short_rate_limit_is_waited_out(slack):
    slack.answers = [Response(429, b"rate_limited", {"Retry-After": 2})]
    assert slack.relay(ALARM) == 0
    (refused, _), (again, _) = slack.requests
    assert again - refused >= 2, "it posted before Retry-After"
    assert len(slack.accepted) == 1


def test_a_long_rate_limit_hands_back_the_rest_of_the_batch(world, slack):
    slack.answers = [Response(200, b"ok"), Response(429, b"", {"Retry-After": 600})]
    assert slack.relay("one", "two", "three") == 2
    assert len(world.cloud.delays_asked) == 2 and all(500 < delay <= 600 for delay in world.cloud.delays_asked)
    assert slack.relay() == 2
    assert len(slack.requests) == 2, "it posted while the limit held"


def test_a_500_fails_only_its_message_and_backs_off(world, slack):
    slack.answers = [Response(500, b"rollup_error"), Response(200, b"ok"), Response(503), None]
    assert [slack.relay("one", "two"), slack.relay(), slack.relay(), slack.relay()] == [1, 1, 1, 0]
    assert world.cloud.delays_asked == [5, 20, 80]
    assert shown(slack.accepted[0]).endswith("one")
    assert "Slack answered 500 rollup_error" in slack.function.log()


def test_a_webhook_that_hangs_does_not_time_the_function_out(slack):
    slack.function.timeout = 6
    slack.answers = [lambda: asyncio.sleep(60)] * 3
    assert slack.relay("one", "two", "three") == 3


@pytest.mark.parametrize(
    ("status", "code"), [(403, "invalid_token"), (404, "no_service"), (410, "channel_is_archived")]
)
def test_a_revoked_webhook_ends_in_the_dead_letter_queue(world, slack, status, code):
    slack.answers = [Response(status, code.encode())] * MAX_RECEIVES
    slack.relay(ALARM)
    while world.queue:
        slack.relay()
    assert len(world.dead_letters) == 1 and not slack.accepted
    assert f"Slack answered {status} {code}: put a working webhook's URL in the secret" in slack.function.log()


def test_a_secret_that_is_rotated_during_a_batch_is_read_again(world, slack):
    async def revoke():
        world.cloud.secret = slack.url("second") + "\n"
        return Response(404, b"no_service")

    slack.answers = [revoke]
    assert slack.relay("one", "two") == 0
    assert [request.path.split("/")[2] for _, request in slack.requests] == ["first", "second", "second"]


def test_blocks_that_slack_refuses_fall_back_to_text(slack):
    slack.answers = [Response(400, b"invalid_blocks")]
    assert slack.relay(ALARM) == 0
    [payload] = slack.accepted
    assert "blocks" not in payload and "guard-dead-letters" in payload["text"]


def test_a_redirect_is_not_followed_and_an_echoed_url_is_not_logged(slack):
    slack.answers = [Response(307, slack.url().encode(), {"Location": slack.url("elsewhere")})]
    assert slack.relay(ALARM) == 1
    assert len(slack.requests) == 1 and "Slack answered 307" in slack.function.log()


@pytest.mark.parametrize(
    ("change", "said"),
    [(lambda url: url.replace("http", "ftp"), "must hold an https:// URL"), (lambda url: f"{url} {url}", "one URL")],
)
def test_a_wrong_secret_is_named_but_not_shown(world, slack, change, said):
    world.cloud.secret = change(slack.url())
    assert slack.relay(ALARM) == 1
    assert said in slack.function.log() and SECRET_ARN in slack.function.log() and not slack.requests


def test_a_secret_that_is_out_of_reach_loses_no_alert(world, slack):
    denial = json_response({"__type": "AccessDeniedException", "Message": "no"}, 400)
    for fault in (outage, lambda _: denial):
        world.cloud.before = lambda call, fault=fault: fault(call) if call.name == "GetSecretValue" else None
        assert slack.relay(*[] if world.queue else [ALARM]) == 1
    assert "grant secretsmanager:GetSecretValue" in slack.function.log()
    world.cloud.before = lambda _: None
    assert slack.relay() == 0 and len(slack.accepted) == 1


def test_the_url_in_place_of_the_secrets_arn_stops_start_up(world, slack):
    function = world.deploy("slack", GUARD_SLACK_SECRET=slack.url())
    assert function.invoke({"Records": []}) is None
    assert "GUARD_SLACK_SECRET" in function.log() and TOKEN not in function.log()
