"""The package, real boto3 and real awswrangler, against the built guard and verify functions on simulated AWS."""

import os

import awswrangler as wr
import pytest

from sample_athena import SelectingAthena
from standin.athena import Pipeline
from standin.cloud import json_response


@pytest.fixture
def world(monkeypatch):
    with Pipeline(SelectingAthena()) as world:
        for name in [name for name in os.environ if name.startswith(("AWS_", "GUARD_", "WR_"))]:
            monkeypatch.delenv(name)
        for name, value in {**world.client, "AWS_CONFIG_FILE": os.devnull}.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr("boto3.DEFAULT_SESSION", None)
        yield world
        wr.config.reset()
        print(world.verifier.log()[-4000:])  # pytest shows it if the test failed
        world.check_conduct()


@pytest.fixture
def unguarded(world):
    """For tests of parsing: no binary runs, and the function trusts what the query wrote."""

    def trust(args):
        query = world.cloud.queries.get(args["Payload"].get("query_id"))
        uris = (query.files or [query.uri] * (query.kind == "SELECT")) if query else []
        stored = {uri: world.results.current(world.locate(uri)[1]) for uri in uris}
        files = [{"uri": uri, "etag": found.etag, "size": len(found.body)} for uri, found in stored.items()]
        return json_response({"verdict": "trusted", "files": files})

    world.cloud.Invoke, world.cloud.after_query = trust, lambda query: None
    return world
