"""What holds for every command: the exit status when AWS throttles, and strangers' text in the terminal."""

import pytest
from steps import IN_THE_LAKE, on

from standin.cloud import outage, query_error
from standin.posture import Account
from standin.scenes import EVIL, sealed
from standin.world import STRANGER

# A carriage return, an 8-bit CSI, a right-to-left override and an invisible tag character.
HOSTILE = "\r\x9b\u202e\U000e0041"


@pytest.fixture
def cloud():
    return Account()


@pytest.mark.parametrize("command", ["verify {id}", "scan", "show {id}", "reports", "audit", "policy", "selftest"])
def test_a_stack_that_cannot_be_described_for_now_is_no_answer_yet(world, command):
    query = sealed(world)
    world.cloud.before = on("DescribeStacks", lambda _: query_error(400, "Throttling"))
    assert world.cli(*command.format(id=query.id).split(), "--stack", "guard").returncode == 75


def test_a_scan_that_athena_throttles_is_no_answer_yet(world):
    world.query(ago=600)
    world.cloud.before = on(("GetQueryExecution", "BatchGetQueryExecution"), outage)
    assert world.cli("scan").returncode == 75


@pytest.mark.parametrize(
    "arguments",
    [
        ("verify", f"x{HOSTILE}y"),
        ("verify", f"s3://results/athena/{HOSTILE}-manifest.csv", "--wait", "0"),
        ("verify", "-", "--wait", f"1{HOSTILE}1"),
        ("verify", f"--flag{HOSTILE}x"),
        ("scan", f"s3://results/athena/{HOSTILE}/"),
        ("scan", "--stack", f"x{HOSTILE}y"),
        ("show", f"x{HOSTILE}y"),
        (f"command{HOSTILE}x",),
    ],
    ids=ascii,
)
def test_hidden_characters_in_an_argument_are_spelt_out(world, arguments):
    done = world.cli(*arguments)
    assert done.stdout + done.stderr and not set(HOSTILE) & set(done.stdout + done.stderr)


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_hidden_characters_in_a_key_reach_neither_the_terminal_nor_the_log(world, flags):
    world.environment["GUARD_LOG_LEVEL"] = "debug"
    query = sealed(world, **IN_THE_LAKE, folder=f"athena/a{HOSTILE}b/tables/")
    world.write(query.uri, EVIL + f"s3://other/a{HOSTILE}b\n".encode(), STRANGER)
    outputs = [world.cli(*command, *flags) for command in (("verify", query.id), ("scan",))]
    assert [done.returncode for done in outputs] == [1, 1]
    world.drain()
    assert not set(HOSTILE) & set("".join(done.stdout + done.stderr for done in outputs) + world.function.log())
