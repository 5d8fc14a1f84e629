"""A results bucket that is already in use, and the stack that guards it."""

import json
import shutil
import subprocess
import zipfile
from pathlib import Path

from standin.world import BINARIES, lines

from .account import ACCOUNT, REGION, eventually

PROJECT = Path(__file__).parents[2]
SAM = PROJECT / ".tools/sam/bin/sam"
PREVIOUS = PROJECT / ".tools/previous"
EVENTS = ["s3:ObjectCreated:*", "s3:ObjectRemoved:*"]
EVIL = b"s3://other/evil.parquet\n"


def passes(done):
    # sam prints the cause in a table's row, long before the end of the rollback.
    start = done.stdout.find("_FAILED ") if "_FAILED " in done.stdout else -3000
    assert done.returncode == 0, done.stdout[start:][:3000]
    return done.stdout


def pack(binaries, zip_path):
    """Makes a Lambda zip of a debug binary."""
    zip_path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(zip_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as out:
        out.write(binaries / "manifest-guard-lambda", "bootstrap")


def rule(name, prefix, events=EVENTS, **target):
    """A notification rule, in the form in which S3 gives it back."""
    filters = {"Key": {"FilterRules": [{"Name": "Prefix", "Value": prefix}]}}
    return {"Id": name, **target, "Events": events, "Filter": filters}


class Stack:
    def __init__(self, account, name):
        self.account, self.name, self.bucket, self.s3 = account, name, f"{name}-results", account.client("s3")
        self.location = f"s3://{self.bucket}/athena/"
        self.parameters = {"ResultLocations": self.location, "Writers": f"arn:aws:iam::{ACCOUNT}:role/etl"}
        self.folder, self.executable = account.folder / name, BINARIES / "manifest-guard"
        self.folder.mkdir()
        self.s3.create_bucket(Bucket=self.bucket)
        self.older_queue = account.open_queue(f"{name}-uploads")
        older = rule("uploads", "uploads/", EVENTS[:1], QueueArn=self.older_queue)
        self.notify(QueueConfigurations=[older], EventBridgeConfiguration={})
        self.before = self.notifications()

    def check_out(self, source=PROJECT, dist="dist"):
        """Makes the folder what a checkout is after `make dist`."""
        shutil.copy(source / "template.yaml", self.folder)
        (self.folder / "dist").unlink(missing_ok=True)
        (self.folder / "dist").symlink_to(self.account.folder / dist)
        return self

    def notify(self, bucket=None, **configuration):
        self.s3.put_bucket_notification_configuration(
            Bucket=bucket or self.bucket, NotificationConfiguration=configuration
        )

    def notifications(self, bucket=None):
        configuration = self.s3.get_bucket_notification_configuration(Bucket=bucket or self.bucket)
        del configuration["ResponseMetadata"]
        # S3 takes a filter's name in either case.
        return json.loads(json.dumps(configuration).replace('"prefix"', '"Prefix"'))

    def run(self, *command, credentials=None):
        return subprocess.run(
            command,
            cwd=self.folder,
            env=self.account.environment | (credentials or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
            check=False,
        )

    def _sam_deploy(self, parameters):
        overrides = [f'{name}="{value}"' for name, value in (self.parameters | parameters).items()]
        flags = ["--stack-name", self.name, "--resolve-s3", "--capabilities", "CAPABILITY_IAM"]
        return self.run(SAM, "deploy", *flags, "--parameter-overrides", *overrides)

    def deploy(self, **parameters):
        passes(self._sam_deploy(parameters))
        self.parameters |= parameters

    @property
    def outputs(self):
        return {output["OutputKey"]: output["OutputValue"] for output in self.describe()["Outputs"]}

    def fail_to_deploy(self, **parameters):
        """Returns the reasons that CloudFormation gives, once it has rolled back."""
        done = self._sam_deploy(parameters)
        assert done.returncode != 0, done.stdout[-3000:]
        eventually(lambda: self.describe()["StackStatus"].endswith("ROLLBACK_COMPLETE"), "the rollback")
        events = self.account.client("cloudformation").describe_stack_events(StackName=self.name)["StackEvents"]
        return "\n".join(event.get("ResourceStatusReason", "") for event in events)

    def describe(self, name=None):
        return self.account.client("cloudformation").describe_stacks(StackName=name or self.name)["Stacks"][0]

    def delete(self):
        stack_id = self.describe()["StackId"]
        done = self.run(SAM, "delete", "--stack-name", self.name, "--region", REGION, "--no-prompts")
        assert self.describe(stack_id)["StackStatus"] == "DELETE_COMPLETE", done.stdout

    def resource(self, logical_id):
        found = self.account.client("cloudformation").describe_stack_resource(
            StackName=self.name, LogicalResourceId=logical_id
        )
        return found["StackResourceDetail"]["PhysicalResourceId"]

    def template(self):
        """The resources as deployed, for the properties that ministack does not keep."""
        cloudformation = self.account.client("cloudformation")
        return cloudformation.get_template(StackName=self.name, TemplateStage="Processed")["TemplateBody"]["Resources"]

    def may(self, role, action, resource):
        results = self.account.client("iam").simulate_principal_policy(
            PolicySourceArn=f"arn:aws:iam::{ACCOUNT}:role/{self.resource(role + 'Role')}",
            ActionNames=[action],
            ResourceArns=[resource],
        )
        return results["EvaluationResults"][0]["EvalDecision"] == "allowed"

    def selftest(self, *flags, credentials=None):
        return self.cli("selftest", "--wait", "60", *flags, credentials=credentials)

    def cli(self, *arguments, credentials=None):
        command = [self.executable, *arguments, "--stack", self.name]
        return self.run(*command, credentials=credentials or self.account.etl)

    def report(self, key, verdict, vault=None):
        """Waits for the vault's copy of such a report."""
        vault = vault or self.outputs["GuardVault"]

        def find():
            listed = self.s3.list_objects_v2(Bucket=vault, Prefix="reports/").get("Contents", [])
            reports = (json.loads(self.account.read(vault, o["Key"])) for o in listed if f"/{verdict}/" in o["Key"])
            return next((report for report in reports if report["object"]["key"] == key), None)

        return eventually(find, f"a {verdict} report on {key}")

    def trusted_query(self, location=None):
        query = self.account.athena.run(location or self.location)
        self.report(query.key, "trusted")
        return query

    def undoes_a_forgery(self, query):
        self.forge(query.key, query.bucket)
        assert self.report(query.key, "forged")["action"] == "restored"
        assert self.account.read(query.bucket, query.key) == lines(query.files)

    def forge(self, key, bucket=None):
        self.account.client("s3", self.account.analyst).put_object(Bucket=bucket or self.bucket, Key=key, Body=EVIL)
