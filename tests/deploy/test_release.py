"""A release's files, used with no checkout and no Rust. The binaries in it are the debug ones."""

import hashlib
import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from botocore.exceptions import ClientError

from standin.world import BINARIES

from .account import ACCOUNT
from .stack import PROJECT, SAM, Stack, passes

TERRAFORM = PROJECT / ".tools/terraform"
CLI = "manifest-guard-linux-x86_64"


@pytest.fixture(scope="module")
def release(account):
    folder = account.folder / "release"
    given = [f"RELEASE={folder}", f"DIST={account.folder / 'dist'}", f"CLIS=linux-x86_64={BINARIES / 'manifest-guard'}"]
    subprocess.run(["make", "--silent", "package", *given], cwd=PROJECT, check=True)
    return folder


def test_every_file_has_its_checksum(release):
    sums = dict(line.split()[::-1] for line in (release / "SHA256SUMS").read_text().splitlines())
    files = [path for path in release.iterdir() if path.name != "SHA256SUMS"]
    assert sums == {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
    assert sorted(path.suffix for path in files) == ["", ".gz", ".whl", ".yaml", ".zip"]


def test_the_manuals_commands_deploy_lock_and_uninstall(account, release):
    stack = Stack(account, "manual")
    shutil.copytree(release, stack.folder, dirs_exist_ok=True)
    stack.executable = stack.folder / CLI
    answers = ["--results", f"s3://{stack.bucket}/athena", "--writers", "etl", "--data-buckets", "lake,archive"]
    assert "make dist" not in passes(stack.cli("init", *answers, "--yes"))
    passes(stack.run(SAM, "deploy", "--no-confirm-changeset"))
    passes(stack.selftest())

    # The stand-in's Athena writes directly. Under the strictest policy, each of the stack's roles must still work.
    strictest = ["--scope", "all", "--readers", f"arn:aws:iam::{ACCOUNT}:role/admin", "--allow-direct", "etl"]
    passes(stack.cli("policy", *strictest, "--apply", "--yes", "--skip-queries", "--skip-workgroups"))
    assert "undid" in passes(stack.selftest("--query"))
    with pytest.raises(ClientError, match="AccessDenied"):
        stack.forge(stack.trusted_query().key)

    passes(stack.cli("policy", "--remove", "--apply", "--yes"))
    stack.delete()
    assert stack.notifications() == stack.before
    stack.forge("athena/anyones-manifest.csv")


def test_terraform_applies_and_destroys_the_module(account, release):
    stack, bucket = Stack(account, "terra"), "owned-by-terraform"
    stack.s3.create_bucket(Bucket=bucket)
    with tarfile.open(release / "manifest-guard-terraform.tar.gz") as module:
        module.extractall(stack.folder, filter="data")
    shutil.copy(Path(__file__).parent / "terraform/main.tf", stack.folder)
    variables = {"cli": str(release / CLI), "writers": [stack.parameters["Writers"]]}
    (stack.folder / "terraform.tfvars.json").write_text(json.dumps(variables))

    def terraform(*arguments):
        quiet = {"CHECKPOINT_DISABLE": "1", "TF_INPUT": "0"}
        return stack.run(TERRAFORM / "bin/terraform", *arguments, "-no-color", credentials=quiet)

    passes(terraform("init", f"-plugin-dir={TERRAFORM / 'plugins'}"))
    passes(terraform("apply", "-auto-approve"))
    passes(stack.selftest())
    query = stack.trusted_query(f"s3://{bucket}/env=prod/")
    with pytest.raises(ClientError, match="AccessDenied"):
        stack.forge(query.key, bucket)
    passes(terraform("plan", "-detailed-exitcode"))

    stack.s3.delete_bucket_policy(Bucket=bucket)
    stack.undoes_a_forgery(query)

    stack_id, vault = stack.describe()["StackId"], stack.outputs["GuardVault"]
    passes(terraform("destroy", "-auto-approve"))
    assert stack.describe(stack_id)["StackStatus"] == "DELETE_COMPLETE"
    assert stack.notifications(bucket) == {}
    assert stack.report(query.key, "forged", vault)["action"] == "restored"
