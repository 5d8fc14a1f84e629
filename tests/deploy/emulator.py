"""Runs ministack, corrected where it differs from AWS in a way that the stack depends on."""

import re
from contextvars import ContextVar
from urllib.parse import unquote_plus

from ministack import app
from ministack.core import iam_actions, iam_evaluator
from ministack.services import iam, lambda_svc, s3
from ministack.services.cloudformation import changesets, engine, handlers, provisioners, stacks

# ministack copies the request's context to the thread that sends its events.
caller = ContextVar("caller", default="")


def role_and_session(arn):
    match = re.fullmatch(r".*:assumed-role/([^/]+)/(.+)", arn)
    return (iam._roles[match[1]], match[2]) if match else (None, None)


def principal_id():
    """The request's principal, as an S3 event spells it."""
    identity = iam_evaluator.resolve_caller_identity(caller.get())
    role, session = role_and_session(identity["userArn"])
    return f"AWS:{role['RoleId']}:{session}" if role else f"AWS:{identity['userId']}"


def name_the_writer_in_events():
    """ministack calls every writer EXAMPLE."""
    enforce, fire = iam_evaluator.enforce, s3._fire_s3_event

    def remembering(access_key, *args, **details):
        caller.set(access_key)
        return enforce(access_key, *args, **details)

    def naming(*args, record_extra=None, **details):
        extra = {**(record_extra or {}), "userIdentity": {"principalId": principal_id()}}
        fire(*args, record_extra=extra, **details)

    iam_evaluator.enforce, s3._fire_s3_event = remembering, naming


def give_the_role_as_principal_arn():
    """In IAM, aws:PrincipalArn is the role's ARN. ministack gives the session's."""
    resolve = iam_evaluator._resolve_condition_key

    def correcting(key, context):
        role, _ = role_and_session(context.principal_arn)
        return role["Arn"] if role and key.lower() == "aws:principalarn" else resolve(key, context)

    iam_evaluator._resolve_condition_key = correcting


def count_loopback_as_tls():
    """The vault refuses plain HTTP, and the binaries trust no test certificate."""
    app.pin_request_origin = lambda address, _: iam_evaluator.pin_request_origin(address, True)


def date_objects_in_whole_seconds():
    """S3 does so everywhere. ministack's listings have milliseconds, so a file can look newer than its manifest."""
    build = s3._build_object_record

    def rounding(*args, **details):
        record = build(*args, **details)
        return record | {"last_modified": re.sub(r"\.\d+", ".000", record["last_modified"])}

    s3._build_object_record = rounding


def read_the_concurrency_as_a_number():
    """A Ref gives a string, which CloudFormation converts to the property's type and ministack does not."""
    limit = lambda_svc._sqs_esm_concurrency

    def converting(mapping, *args):
        scaling = {name: int(value) for name, value in mapping["ScalingConfig"].items()}
        return limit(mapping | {"ScalingConfig": scaling}, *args)

    lambda_svc._sqs_esm_concurrency = converting


def split_text_in_conditions():
    """CloudFormation evaluates Fn::Split and Fn::Sub in a condition. ministack leaves them as they are."""
    evaluate = engine._evaluate_conditions

    def evaluating(template, parameters):
        def resolved(node):
            if isinstance(node, list):
                return [resolved(item) for item in node]
            if not isinstance(node, dict):
                return node
            if "Fn::Split" in node:
                return engine._resolve_refs(node, {}, parameters, {}, {}, "", "")
            return {name: resolved(value) for name, value in node.items()}

        return evaluate(template | {"Conditions": resolved(template.get("Conditions", {}))}, parameters)

    for module in (changesets, engine, handlers, stacks):
        module._evaluate_conditions = evaluating


def take_alarms_with_metric_math():
    """ministack refuses them. Here they exist and have their actions, but their expression is never evaluated."""
    record = provisioners._cw_metric_alarm_record

    def simplifying(name, properties):
        if "Metrics" in properties:
            properties = properties | {"Metrics": None, "Namespace": "Math", "MetricName": name}
        return record(name, properties)

    provisioners._cw_metric_alarm_record = simplifying


def authorize_unsubscribing_by_topic():
    """In IAM, the resource of sns:Unsubscribe is the subscription's topic. ministack gives *."""
    extract = iam_actions.extract_resource_arn

    def correcting(service, method, path, headers, body, query, *args):
        subscription = service == "sns" and iam_actions._query_param(query, "SubscriptionArn")
        return (
            subscription.rpartition(":")[0]
            if subscription
            else extract(service, method, path, headers, body, query, *args)
        )

    iam_actions.extract_resource_arn = correcting


def decode_notification_filters():
    """S3 takes a filter's prefix form-encoded. ministack compares it as it is."""
    matches = s3._key_matches_filter
    s3._key_matches_filter = lambda key, prefix, suffix: matches(key, prefix and unquote_plus(prefix), suffix)


if __name__ == "__main__":
    name_the_writer_in_events()
    give_the_role_as_principal_arn()
    count_loopback_as_tls()
    date_objects_in_whole_seconds()
    read_the_concurrency_as_a_number()
    split_text_in_conditions()
    take_alarms_with_metric_math()
    authorize_unsubscribing_by_topic()
    decode_notification_filters()
    app.main()
