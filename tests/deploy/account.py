"""An account on ministack, with the stand-in's Athena and a webhook beside it."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import boto3
from botocore.exceptions import ClientError

from standin.wire import Response, Server

from .athena import Athena

ACCOUNT = "000000000000"
REGION = "us-east-1"
ROOT_USER = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}


def eventually(probe, what):
    """Returns the first true value of `probe`. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + 90
    while not (value := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return value


def allow(action, resource="*"):
    return {"Effect": "Allow", "Action": action, "Resource": resource}


def policy(*statements):
    return json.dumps({"Version": "2012-10-17", "Statement": statements})


class Account:
    def __init__(self, folder):
        self.folder, self.posts, self.athena = folder, [], Athena(self)

    @contextmanager
    def running(self):
        with ExitStack() as cleanup:
            athena, webhook = Server(self.athena.handle), Server(self._take_post)
            cleanup.callback(athena.close)
            cleanup.callback(webhook.close)
            self.webhook = f"http://{webhook.address}/services/hook"
            self._start_ministack(cleanup, athena.address)
            self.etl, self.analyst = self.role("etl", allow("*")), self.role("analyst", allow("s3:*"))
            self.admin = self.role("admin", allow("*"))
            yield self

    async def _take_post(self, request):
        self.posts.append(request.body.decode())
        return Response(body=b"ok")

    def _start_ministack(self, cleanup, athena):
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        # Built from nothing, so that no profile, proxy or GUARD_ setting of the caller's gets in.
        self.environment = ROOT_USER | {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "TMPDIR": str(self.folder),
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ENDPOINT_URL_ATHENA": f"http://{athena}",
            "AWS_REGION": REGION,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
            "SAM_CLI_TELEMETRY": "0",
            "SAM_CLI_POLL_DELAY": "0.5",
        }
        settings = {"AUTH": "true", "BIND_HOST": "127.0.0.1", "MINISTACK_HOST": "127.0.0.1", "GATEWAY_PORT": str(port)}
        self.log = self.folder / "ministack.log"
        process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("emulator.py")],
            env=self.environment | settings,
            stdout=cleanup.enter_context(self.log.open("w")),
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        cleanup.callback(process.wait)
        cleanup.callback(os.killpg, process.pid, signal.SIGKILL)  # with the functions that it started

        def is_listening():
            assert process.poll() is None, self.log.read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        eventually(is_listening, "ministack")

    def client(self, service, credentials=ROOT_USER):
        keys = {name.lower(): value for name, value in credentials.items()}
        return boto3.client(service, REGION, endpoint_url=self.environment["AWS_ENDPOINT_URL"], **keys)

    def role(self, name, *statements, managed=()):
        """Creates a role, and returns a session's credentials as environment variables."""
        iam = self.client("iam")
        trust = {"Effect": "Allow", "Principal": {"AWS": f"arn:aws:iam::{ACCOUNT}:root"}, "Action": "sts:AssumeRole"}
        arn = iam.create_role(RoleName=name, AssumeRolePolicyDocument=policy(trust))["Role"]["Arn"]
        if statements:
            iam.put_role_policy(RoleName=name, PolicyName=name, PolicyDocument=policy(*statements))
        for policy_arn in managed:
            iam.attach_role_policy(RoleName=name, PolicyArn=policy_arn)
        session = self.client("sts").assume_role(RoleArn=arn, RoleSessionName="sam")["Credentials"]
        return {
            "AWS_ACCESS_KEY_ID": session["AccessKeyId"],
            "AWS_SECRET_ACCESS_KEY": session["SecretAccessKey"],
            "AWS_SESSION_TOKEN": session["SessionToken"],
        }

    def read(self, bucket, key):
        try:
            return self.client("s3").get_object(Bucket=bucket, Key=key)["Body"].read()
        except ClientError as error:
            if error.response["Error"]["Code"] != "NoSuchKey":
                raise
            return None

    def open_queue(self, name):
        """Creates a queue that any service may send to, and returns its ARN."""
        arn = f"arn:aws:sqs:{REGION}:{ACCOUNT}:{name}"
        anyone = policy(allow("sqs:SendMessage", arn) | {"Principal": "*"})
        self.client("sqs").create_queue(QueueName=name, Attributes={"Policy": anyone})
        return arn

    def open_topic(self, name):
        """Creates a topic that S3 may publish to, and returns its ARN."""
        sns = self.client("sns")
        arn = sns.create_topic(Name=name)["TopicArn"]
        from_s3 = policy(allow("sns:Publish", arn) | {"Principal": {"Service": "s3.amazonaws.com"}})
        sns.set_topic_attributes(TopicArn=arn, AttributeName="Policy", AttributeValue=from_s3)
        return arn

    def subscribers(self, topic):
        return [
            it["Endpoint"] for it in self.client("sns").list_subscriptions_by_topic(TopicArn=topic)["Subscriptions"]
        ]

    def queue_url(self, arn):
        return self.client("sqs").get_queue_url(QueueName=arn.rpartition(":")[2])["QueueUrl"]

    def receive(self, arn):
        sqs, url = self.client("sqs"), self.queue_url(arn)
        messages = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10, VisibilityTimeout=3600)
        return [message["Body"] for message in messages.get("Messages", [])]

    def posted(self, *words):
        """Waits for a post to the webhook that has all of `words`."""
        return eventually(lambda: [p for p in self.posts if all(word in p for word in words)], f"a post with {words}")
