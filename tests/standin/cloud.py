"""One loopback endpoint for S3, Athena, SNS, SQS, IAM, STS and Lambda, with a call log, delays and faults."""

import asyncio
import inspect
import json
import re
import time
from dataclasses import dataclass
from urllib.parse import parse_qsl

from . import s3
from .s3 import ACCOUNT
from .wire import Request, Response

ROLES = {"etl": "AROAETLPIPELINE000001", "analyst": "AROAANALYST0000000002", "manifest-guard": "AROAMANIFESTGUARD0003"}
USERS = {"alice": "AIDAALICE000000000004"}
GUARD = f"AWS:{ROLES['manifest-guard']}:manifest-guard"

# Seconds a call takes when delays are on. A listing adds 50 µs a key, which gives S3's 80 ms for a full page.
DELAYS = {
    "PutObject": 0.035,
    "CopyObject": 0.05,
    "ListObjectsV2": 0.03,
    "ListObjectVersions": 0.03,
    "GetQueryExecution": 0.04,
    "BatchGetQueryExecution": 0.05,
}
OTHER_DELAY = 0.025


@dataclass
class Call:
    name: str
    bucket: str
    key: str
    request: Request
    at: float


class Arguments(dict):
    """The arguments of a call, and in `caller` the principal id of whoever made it."""

    def __init__(self, arguments, caller):
        super().__init__(arguments)
        self.caller = caller


def json_response(value, status=200):
    return Response(status, json.dumps(value).encode(), {"Content-Type": "application/x-amz-json-1.1"})


def query_response(action, inner):
    return Response(body=f"<{action}Response><{action}Result>{inner}</{action}Result></{action}Response>".encode())


def query_error(status, code):
    error = f"<Error><Type>Sender</Type><Code>{code}</Code><Message>{code}</Message></Error>"
    return Response(status, f"<ErrorResponse>{error}</ErrorResponse>".encode())


def outage(call):
    """The retryable error of the service that `call` went to."""
    if "x-amz-target" in call.request.headers or "QueryExecution" in call.name:
        return json_response({"__type": "ThrottlingException", "message": "Rate exceeded"}, 400)
    return s3.error(503, "SlowDown") if call.bucket else query_error(500, "InternalError")


class Cloud:
    """Each API call outside S3 is a method of that name, plain or async: `(arguments) -> Response`."""

    S3 = s3.S3

    def __init__(self):
        self.s3 = self.S3(self.caller)
        self.queries, self.published, self.calls, self.unsupported = {}, [], [], set()
        self.roles, self.delays = dict(ROLES), False
        self.principals = {}  # by access key id; any other key is the guard's
        self.identity = None  # a principal id that STS gives everyone, in place of that of their access key
        self.functions = {}  # by name, for Invoke
        # May return a Response to send instead of serving the call, or something to await first.
        self.before = lambda call: None
        # May return a Response to send although the call was served.
        self.after = lambda call: None

    def caller(self, request):
        access_key = re.search(r"Credential=([^/]*)/", request.headers.get("authorization", ""))
        return self.principals.get(access_key and access_key[1], GUARD)

    def route(self, request):
        """Returns the API name and arguments of a request, or None if it is for S3."""
        if target := request.headers.get("x-amz-target"):
            return target.split(".")[-1], json.loads(request.body)
        if request.path.startswith("/query-executions/"):  # botocore 1.45 speaks REST to Athena
            return "GetQueryExecution", {"QueryExecutionId": request.path.rpartition("/")[2]}
        if function := re.fullmatch(r"/2015-03-31/functions/(.+)/invocations", request.path):
            return "Invoke", {"FunctionName": function[1], "Payload": json.loads(request.body or "{}")}
        if request.method == "POST" and request.path == "/":
            args = dict(parse_qsl(request.body.decode()))
            return args["Action"], args
        return None

    async def handle(self, request):
        if routed := self.route(request):
            name, args, bucket, key = routed[0], Arguments(routed[1], self.caller(request)), "", ""
        else:
            name, bucket, key = s3.operation(request)
        call = Call(name, bucket, key, request, time.time())
        self.calls.append(call)
        if not hasattr(self.s3 if bucket else self, name):
            self.unsupported.add(name)
            return s3.error(501, "NotImplemented")
        if self.delays:
            await asyncio.sleep(DELAYS.get(name, OTHER_DELAY))
        if inspect.isawaitable(fault := self.before(call)):
            await fault
        elif fault:
            return fault
        response = self.s3.handle(name, bucket, key, request) if bucket else getattr(self, name)(args)
        if inspect.isawaitable(response):
            response = await response
        if self.delays and name in ("ListObjectsV2", "ListObjectVersions"):
            await asyncio.sleep(response.body.count(b"<Key>") * 50e-6)
        return self.after(call) or response

    async def Invoke(self, args):
        name = args["FunctionName"]
        if not (function := self.functions.get(name.rpartition(":function:")[2])):
            body = json.dumps({"Type": "User", "Message": f"Function not found: {name}"}).encode()
            return Response(404, body, {"x-amzn-ErrorType": "ResourceNotFoundException"})
        # In a thread, because the function calls back into this server.
        reply, error = await asyncio.to_thread(function.call, args["Payload"])
        return Response(
            200, json.dumps(error or reply).encode(), {"X-Amz-Function-Error": "Unhandled"} if error else {}
        )

    def GetQueryExecution(self, args):
        if query := self.queries.get(args["QueryExecutionId"]):
            return json_response({"QueryExecution": query.describe()})
        message = f"QueryExecution {args['QueryExecutionId']} was not found"
        return json_response(
            {"__type": "InvalidRequestException", "AthenaErrorCode": "QUERY_EXECUTION_NOT_FOUND", "Message": message},
            400,
        )

    def BatchGetQueryExecution(self, args):
        ids = args["QueryExecutionIds"]
        return json_response(
            {
                "QueryExecutions": [self.queries[i].describe() for i in ids if i in self.queries],
                "UnprocessedQueryExecutionIds": [
                    {"QueryExecutionId": i, "ErrorCode": "QUERY_EXECUTION_NOT_FOUND"}
                    for i in ids
                    if i not in self.queries
                ],
            }
        )

    def Publish(self, args):
        subject = args.get("Subject", "x")
        size = sum(len(value.encode()) for name, value in args.items() if name.startswith("Message"))
        if size > 262_144 or len(subject) >= 100 or not subject.isprintable():
            return query_error(400, "InvalidParameter")
        message = args["Message"]
        if args.get("MessageStructure") == "json":
            forms = json.loads(message)
            message = forms.get("sqs", forms["default"])
        self.published.append(
            {"topic": args["TopicArn"].rsplit(":", 1)[1], "message": message, "args": args, "at": time.time()}
        )
        return query_response("Publish", f"<MessageId>{len(self.published)}</MessageId>")

    def PublishBatch(self, args):
        entries = {}
        for name, value in args.items():
            if name.startswith("PublishBatchRequestEntries."):
                _, _, number, field = name.split(".", 3)
                entries.setdefault(number, {"TopicArn": args["TopicArn"]})[field] = value
        if len(entries) > 10 or sum(len(entry["Message"].encode()) for entry in entries.values()) > 262_144:
            return query_error(400, "BatchRequestTooLong")
        sent = {entry["Id"]: self.Publish(entry).status == 200 for entry in entries.values()}
        good = "".join(f"<member><Id>{i}</Id><MessageId>{i}</MessageId></member>" for i, ok in sent.items() if ok)
        fault = "<Code>InvalidParameter</Code><SenderFault>true</SenderFault>"
        bad = "".join(f"<member><Id>{i}</Id>{fault}</member>" for i, ok in sent.items() if not ok)
        return query_response("PublishBatch", f"<Successful>{good}</Successful><Failed>{bad}</Failed>")

    def GetQueueUrl(self, args):
        return json_response({"QueueUrl": f"http://127.0.0.1/{ACCOUNT}/{args['QueueName']}"})

    def ChangeMessageVisibility(self, _):
        return json_response({})

    def ChangeMessageVisibilityBatch(self, args):
        return json_response({"Successful": [{"Id": entry["Id"]} for entry in args["Entries"]], "Failed": []})

    def GetCallerIdentity(self, args):
        user = (self.identity or args.caller).removeprefix("AWS:")
        unique_id, _, session = user.partition(":")
        name = next((name for name, known in (self.roles | USERS).items() if known == unique_id), "unknown")
        arn = (
            f"arn:aws:sts::{ACCOUNT}:assumed-role/{name}/{session}"
            if session
            else f"arn:aws:iam::{ACCOUNT}:user/{name}"
        )
        return query_response(
            "GetCallerIdentity", f"<Account>{ACCOUNT}</Account><Arn>{arn}</Arn><UserId>{user}</UserId>"
        )

    @staticmethod
    def _principal(kind, name, unique_id):
        return (
            f"<Path>/</Path><{kind}Name>{name}</{kind}Name><{kind}Id>{unique_id}</{kind}Id>"
            f"<Arn>arn:aws:iam::{ACCOUNT}:{kind.lower()}/{name}</Arn><CreateDate>2020-01-01T00:00:00Z</CreateDate>"
        )

    def _get(self, kind, known, args):
        name = args[f"{kind}Name"]
        if name not in known:
            return query_error(404, "NoSuchEntity")
        return query_response(f"Get{kind}", f"<{kind}>{self._principal(kind, name, known[name])}</{kind}>")

    def _list(self, kind, known):
        members = "".join(f"<member>{self._principal(kind, *item)}</member>" for item in known.items())
        return query_response(f"List{kind}s", f"<{kind}s>{members}</{kind}s><IsTruncated>false</IsTruncated>")

    def GetRole(self, args):
        return self._get("Role", self.roles, args)

    def GetUser(self, args):
        return self._get("User", USERS, args)

    def ListRoles(self, _):
        return self._list("Role", self.roles)

    def ListUsers(self, _):
        return self._list("User", USERS)
