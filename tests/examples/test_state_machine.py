"""The state machine.

Step Functions itself is not simulated. cfn-lint checks the definition, and these tests follow
its paths and error names through what the real `verify` function answers.
"""

import json
import re

import pytest

from sample_orders import orders
from standin.scenes import EVIL, EXTERNAL, sealed
from standin.world import ANALYST


@pytest.fixture
def definition(examples):
    return json.loads((examples / "state-machine.asl.json").read_text())


def select(path, data):
    for name, index in re.findall(r"\.(\w+)|\[(\d+)\]", path):
        data = data[name or int(index)]
    return data


def fill(template, data):
    if not isinstance(template, dict):
        return template
    return {
        name.removesuffix(".$"): select(value, data) if name.endswith(".$") else fill(value, data)
        for name, value in template.items()
    }


def holds(rule, data):
    try:
        select(rule["Variable"], data)
    except (LookupError, TypeError):
        return not rule["IsPresent"]
    return rule["IsPresent"]


def worker_inputs(state, data, world):
    """What the state sends to the worker, in one or more invocations."""
    if state["Type"] == "Task":
        return [fill(state["Parameters"], data)["Payload"]]
    source, size = fill(state["ItemReader"]["Parameters"], data), state["ItemBatcher"]["MaxItemsPerBatch"]
    items = json.loads(world.cloud.s3.buckets[source["Bucket"]].current(source["Key"]).body)
    return [{"Items": items[start : start + size]} for start in range(0, len(items), size)]


def follow(definition, world, query):
    """Goes on from the Athena task's output. Returns the state that comes next, or "retry", and its input."""
    states = definition["States"]
    verify = states[states[definition["StartAt"]]["Next"]]
    reply, error = world.verifier.call(fill(verify["Parameters"], {"QueryExecution": query.describe()})["Payload"])
    if error:
        if any(error["errorType"] in retrier["ErrorEquals"] for retrier in verify["Retry"]):
            return "retry", None
        (catcher,) = (catcher for catcher in verify["Catch"] if error["errorType"] in catcher["ErrorEquals"])
        return states[catcher["Next"]], {"Error": error["errorType"], "Cause": json.dumps(error)}
    data, choice = select(verify["OutputPath"], {"Payload": reply}), states[verify["Next"]]
    chosen = (rule["Next"] for rule in choice["Choices"] if holds(rule, data))
    return states[next(chosen, choice["Default"])], data


def test_cfn_lint_accepts_it_and_would_see_a_mistake(definition, run, tmp_path):
    def lint():
        function = "arn:aws:lambda:us-east-1:111122223333:function:f"
        properties = {
            "Definition": definition,
            "DefinitionSubstitutions": {"VerifyFunction": function, "ProcessFunction": function},
            "RoleArn": {"Fn::Sub": "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/pipeline"},
        }
        resource = {"Type": "AWS::StepFunctions::StateMachine", "Properties": properties}
        (tmp_path / "template.json").write_text(json.dumps({"Resources": {"Pipeline": resource}}))
        return run("cfn-lint", "template.json")

    assert lint().returncode == 0
    del definition["States"]["Verify"]["Resource"]
    assert "E3601" in lint().stdout


@pytest.fixture
def process(run, examples):
    """Runs the worker on one input."""
    program = "import json, sys, process_files; print(json.dumps(process_files.handler(json.loads(sys.argv[1]), None)))"
    return lambda event: run("python", "-c", program, json.dumps(event), PYTHONPATH=str(examples))


@pytest.mark.parametrize("count", [0, 3, 2000])
def test_the_map_reads_the_sealed_list_whatever_the_key_holds_by_then(definition, world, count):
    query = sealed(world, EXTERNAL, into="s3://lake/sales/", names=["{engine}_{uuid}"] * count)
    state, data = follow(definition, world, query)
    world.results.put(query.key, EVIL, ANALYST)
    assert [item["uri"] for event in worker_inputs(state, data, world) for item in event["Items"]] == query.files


@pytest.mark.parametrize("is_select", [False, True])
def test_the_worker_reads_the_verified_bytes_or_fails(definition, world, process, is_select):
    query = world.select() if is_select else world.query(bodies=[orders(1), orders(2)])
    uris = query.files or [query.uri]
    world.drain()
    (event,) = worker_inputs(*follow(definition, world, query), world)
    assert json.loads(process(event).stdout) == {"bytes": sum(len(world.body(world.locate(uri)[1])) for uri in uris)}
    world.write(uris[-1], orders(666), ANALYST)
    done = process(event)
    assert (done.returncode, done.stdout) == (1, "")
    assert "FileChanged" in done.stderr


def test_an_unsealed_manifest_is_retried(definition, world):
    assert follow(definition, world, world.query())[0] == "retry"


def test_a_forgery_or_a_failed_query_fails_the_execution(definition, world):
    forged = sealed(world)
    world.results.put(forged.key, EVIL, ANALYST)
    for query, error in ((forged, "Untrusted"), (world.query(state="FAILED"), "Unusable")):
        state, data = follow(definition, world, query)
        assert (state["Type"], select(state["ErrorPath"], data)) == ("Fail", error)
        assert query.id in select(state["CausePath"], data)
