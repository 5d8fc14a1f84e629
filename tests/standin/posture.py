"""What `init`, `policy` and `audit` read: stacks, workgroups, query history and buckets' configuration."""

import json
import time
from xml.sax.saxutils import escape

from . import s3
from .cloud import Cloud, json_response, query_error, query_response
from .s3 import ACCOUNT
from .wire import Response

QUEUE = f"arn:aws:sqs:us-east-1:{ACCOUNT}:events"
DEAD_LETTERS = f"arn:aws:sqs:us-east-1:{ACCOUNT}:dead-letters"
ALERT_TOPIC = f"arn:aws:sns:us-east-1:{ACCOUNT}:alerts"
BLOCKS = ("BlockPublicAcls", "IgnorePublicAcls", "BlockPublicPolicy", "RestrictPublicBuckets")


def role(name):
    return f"arn:aws:iam::{ACCOUNT}:role/{name}"


def element(name, *children, **fields):
    inner = "".join(children) + "".join(f"<{key}>{escape(str(value))}</{key}>" for key, value in fields.items())
    return f"<{name}>{inner}</{name}>"


def notification(rule_id, arn, prefix, events=("s3:ObjectCreated:*", "s3:ObjectRemoved:*")):
    kind = "Topic" if ":sns:" in arn else "Queue"
    where = element("Filter", element("S3Key", element("FilterRule", Name="Prefix", Value=prefix)))
    return element(f"{kind}Configuration", where, *(element("Event", it) for it in events), Id=rule_id, **{kind: arn})


def expiry(prefix, days, status="Enabled"):
    return element("Rule", element("Filter", Prefix=prefix), element("Expiration", Days=days), Status=status)


def encryption(algorithm, **key):
    return element("Rule", element("ApplyServerSideEncryptionByDefault", SSEAlgorithm=algorithm, **key))


def public_access_block(*off):
    return "".join(element(name, str(name not in off).lower()) for name in BLOCKS)


def tag(key, value):
    return element("TagSet", element("Tag", Key=key, Value=value))


def workgroup(location=None, enforced=True, key=None, **more):
    results = {"OutputLocation": location} if location else {}
    if key:
        results["EncryptionConfiguration"] = {"EncryptionOption": "SSE_KMS", "KmsKey": key}
    return {"ResultConfiguration": results, "EnforceWorkGroupConfiguration": enforced, **more}


def denial(call):
    """The AccessDenied of the service that `call` went to."""
    if "x-amz-target" in call.request.headers:
        return json_response({"__type": "AccessDeniedException", "Message": "not authorized"}, 400)
    if call.name in ("ListEventSourceMappings", "GetFunctionConcurrency"):
        return Response(403, b"{}", {"x-amzn-ErrorType": "AccessDeniedException"})
    return s3.error(403, "AccessDenied") if call.bucket else query_error(403, "AccessDenied")


def _configuration(root, missing=None):
    def get(self, bucket, *_):
        inner = self.configuration.get((bucket.name, root))
        return s3.error(404, missing) if inner is None and missing else s3.xml(root, inner or "")

    return get


class ConfiguredS3(s3.S3):
    def __init__(self, caller):
        super().__init__(caller)
        self.configuration = {}  # inner XML, by bucket name and root element
        self.policies = {}  # text, by bucket name

    GetBucketNotification = _configuration("NotificationConfiguration")
    GetBucketLifecycle = _configuration("LifecycleConfiguration", "NoSuchLifecycleConfiguration")
    GetBucketTagging = _configuration("Tagging", "NoSuchTagSet")
    GetBucketPublicAccessBlock = _configuration(
        "PublicAccessBlockConfiguration", "NoSuchPublicAccessBlockConfiguration"
    )
    GetBucketEncryption = _configuration(
        "ServerSideEncryptionConfiguration", "ServerSideEncryptionConfigurationNotFoundError"
    )

    def GetBucketPolicy(self, bucket, *_):
        text = self.policies.get(bucket.name)
        return Response(body=text.encode()) if text else s3.error(404, "NoSuchBucketPolicy")

    def PutBucketPolicy(self, bucket, _, request):
        if len(request.body) > 20_480:
            return s3.error(400, "MalformedPolicy")
        self.policies[bucket.name] = request.body.decode()
        return Response(204)

    def DeleteBucketPolicy(self, bucket, *_):
        self.policies.pop(bucket.name, None)
        return Response(204)


class Account(Cloud):
    """Has one stack, `guard`, whose outputs match `World`'s settings. Tests change `outputs` and `parameters`."""

    S3 = ConfiguredS3
    PAGE = 50

    def __init__(self):
        super().__init__()
        self.created, self.updated = time.time() - 30 * 86400, None
        self.parameters = {"Attach": "bucket", "ResultsKmsKeys": ""}
        self.outputs = {
            "GuardWatch": "s3://results/athena/",
            "GuardDataLocations": "s3://lake/",
            "GuardWriters": role("etl"),
            "GuardOwner": ACCOUNT,
            "GuardVault": "vault",
            "GuardMode": "quarantine",
            "GuardVersion": "1.2.3",
            "GuardAlertTopic": ALERT_TOPIC,
            "QueueArn": QUEUE,
            "GuardRoleArn": role("manifest-guard"),
            "VerifyRoleArn": role("guard-verify"),
            "CanaryRoleArn": role("guard-canary"),
            "VerifyFunction": "guard-verify",
            "CanaryFunction": "guard-canary",
        }
        self.workgroups = {"primary": workgroup("s3://results/athena/")}
        self.subscriptions = {ALERT_TOPIC: ["security@example.com"]}  # endpoints, by topic
        self.unconfirmed = set()  # endpoints
        self.mapping_state, self.reserved_concurrency = "Enabled", None  # of the guard; no state is no mapping
        self.messages = {"events": 0, "dead-letters": 0}  # visible ones, by queue

    def route(self, request):
        if request.path.startswith("/2015-03-31/event-source-mappings"):
            return "ListEventSourceMappings", request.query
        if request.path.startswith("/2019-09-30/functions/"):
            return "GetFunctionConcurrency", {}
        return super().route(request)

    def deny(self, name):
        self.before = lambda call: denial(call) if call.name == name else None

    def DescribeStacks(self, args):
        if args["StackName"] != "guard":
            return query_error(400, "ValidationError")
        outputs = (element("member", OutputKey=k, OutputValue=v) for k, v in self.outputs.items())
        parameters = (element("member", ParameterKey=k, ParameterValue=v) for k, v in self.parameters.items())
        stack = element(
            "member",
            element("Outputs", *outputs),
            element("Parameters", *parameters),
            StackName="guard",
            StackStatus="CREATE_COMPLETE",
            CreationTime=s3.iso(self.created),
            **({"LastUpdatedTime": s3.iso(self.updated)} if self.updated else {}),
        )
        return query_response("DescribeStacks", element("Stacks", stack))

    def ListSubscriptionsByTopic(self, args):
        topic = args["TopicArn"]
        members = (
            element(
                "member",
                Endpoint=endpoint,
                Protocol="email" if "@" in endpoint else "sqs",
                SubscriptionArn="PendingConfirmation" if endpoint in self.unconfirmed else f"{topic}:{number}",
            )
            for number, endpoint in enumerate(self.subscriptions.get(topic, []))
        )
        return query_response("ListSubscriptionsByTopic", element("Subscriptions", *members))

    def ListEventSourceMappings(self, args):
        function = f"arn:aws:lambda:us-east-1:{ACCOUNT}:function:guard-guard"
        mapping = {"UUID": "mapping-1", "FunctionArn": function, "State": self.mapping_state}
        exists = self.mapping_state and args["EventSourceArn"] == QUEUE
        return json_response({"EventSourceMappings": [mapping] if exists else []})

    def GetFunctionConcurrency(self, _):
        reserved = self.reserved_concurrency
        return json_response({} if reserved is None else {"ReservedConcurrentExecutions": reserved})

    def GetQueueAttributes(self, args):
        name = args["QueueUrl"].rpartition("/")[2]
        redrive = {"RedrivePolicy": json.dumps({"deadLetterTargetArn": DEAD_LETTERS})} if name == "events" else {}
        return json_response({"Attributes": {"ApproximateNumberOfMessages": str(self.messages[name]), **redrive}})

    def _page(self, field, items, args):
        start = int(args.get("NextToken", 0))
        end = start + min(args.get("MaxResults", self.PAGE), self.PAGE)
        return json_response({field: items[start:end], **({"NextToken": str(end)} if end < len(items) else {})})

    def ListWorkGroups(self, args):
        return self._page("WorkGroups", [{"Name": name, "State": "ENABLED"} for name in self.workgroups], args)

    def GetWorkGroup(self, args):
        name = args["WorkGroup"]
        return json_response({"WorkGroup": {"Name": name, "State": "ENABLED", "Configuration": self.workgroups[name]}})

    def ListQueryExecutions(self, args):
        queries = [query for query in self.queries.values() if query.workgroup == args.get("WorkGroup", "primary")]
        newest_first = sorted(queries, key=lambda query: -query.submitted)
        return self._page("QueryExecutionIds", [query.id for query in newest_first], args)
