"""`serve.py moto|ministack|standin COMMAND…` runs the command beside that S3 server, with the cases' buckets."""

import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

import boto3
from botocore.config import Config

sys.path.insert(0, str(Path(__file__).parents[1]))

from standin.bucket import Bucket
from standin.cloud import Cloud
from standin.wire import Server

# The account that moto and ministack give every bucket, and so the one that the cases expect.
ACCOUNT = "123456789012"


@contextlib.contextmanager
def standin():
    """The project's own S3, on which the black-box tests and the benchmark rest."""
    cloud = Cloud()
    cloud.s3.buckets = {
        name: Bucket(name, account=ACCOUNT, versioned=name == "results") for name in ("results", "vault")
    }
    for bucket in cloud.s3.buckets.values():
        bucket.acls_enabled = True
    with contextlib.closing(Server(cloud.handle)) as server:
        os.environ["AWS_ENDPOINT_URL"] = f"http://{server.address}"
        yield


@contextlib.contextmanager
def other_server(name):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    os.environ |= {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}", "BIND_HOST": "127.0.0.1", "GATEWAY_PORT": port}
    arguments = {
        "moto": ["-m", "moto.server", "--host", "127.0.0.1", "--port", port],
        "ministack": ["-c", "from ministack import app; app.main()"],
    }
    server = subprocess.Popen([sys.executable, *arguments[name]], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        # The retries outlast the server's start.
        s3 = boto3.client("s3", config=Config(retries={"mode": "standard", "max_attempts": 10}))
        for bucket in ("results", "vault"):
            s3.create_bucket(Bucket=bucket, ObjectOwnership="ObjectWriter")
        s3.put_bucket_versioning(Bucket="results", VersioningConfiguration={"Status": "Enabled"})
        yield
    finally:
        server.terminate()
        server.wait()


with standin() if sys.argv[1] == "standin" else other_server(sys.argv[1]):
    sys.exit(subprocess.call(sys.argv[2:]))
