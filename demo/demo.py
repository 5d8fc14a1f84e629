"""The real binaries against simulated AWS. Every step is checked, so the demo fails if the guard does."""

import json
import sys
import textwrap

from standin.world import ANALYST, Query, Unmet, World, lines, require

PLANTED = "s3://lake/uploads/fake-orders.parquet"


def heading(text: str) -> None:
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n{text}")


def show(text: str) -> None:
    print(textwrap.indent(text.rstrip(), "   "), flush=True)


def verify(world: World, query: Query, status: int) -> None:
    done = world.cli("verify", query.id, "--wait", "1")
    show(f"\n$ manifest-guard verify {query.id}\n{done.stdout}{done.stderr}[exit {done.returncode}]")
    require(done.returncode == status, f"verify should have exited with {status}")


def show_last_email(world: World) -> None:
    sent = [message["args"] for message in world.cloud.published if message["topic"] == "alerts"][-1]
    email = f"Subject: {sent['Subject']}\n\n{json.loads(sent['Message'])['email']}"
    show("\n" + textwrap.indent(email.rstrip(), "| ", lambda _: True))


def genuine(world: World) -> Query:
    heading("1. The etl role runs a CTAS. The guard checks its manifest and seals it, and nobody is alerted.")
    query: Query = world.query(ago=240)
    world.drain()
    world.expect_trusted(query)
    verify(world, query, 0)
    return query


def overwritten(world: World, query: Query) -> None:
    heading("2. Four minutes later an analyst swaps in a file of their own. A reader who asks is told at once.")
    forgery = lines([*query.files[:-1], PLANTED])
    world.write(PLANTED, b"fake rows", ANALYST)
    world.results.put(query.key, forgery, ANALYST)
    verify(world, query, 1)

    heading("3. The event reaches the guard. It keeps the forgery as evidence, restores the manifest, and sends this.")
    world.drain()
    world.expect_forged(query.key, forgery, "foreign-entry", "omitted-file", restored=query)
    show_last_email(world)
    verify(world, query, 0)


def never_sealed(world: World) -> None:
    heading("4. Another manifest is forged before the guard could seal it. With nothing to restore, it is quarantined.")
    query, forgery = world.query(), lines([PLANTED])
    world.results.put(query.key, forgery, ANALYST)
    world.drain()
    world.expect_forged(query.key, forgery, "foreign-entry")
    show_last_email(world)
    verify(world, query, 1)


def swapped_rows(world: World) -> None:
    heading(
        "5. The analyst swaps a data file while its query still runs. The manifest is genuine, and the rows are not."
    )
    query = world.query()
    world.write(query.files[0], b"fake rows", ANALYST, at=query.completed - 0.1)
    world.drain()
    world.expect(world.locate(query.files[0])[1], "untrusted", "changed-file")
    verify(world, query, 1)


def select_result(world: World) -> None:
    heading("6. A plain SELECT has no manifest. Its result is trusted by its receipt, until someone writes over it.")
    query = world.select(ago=60)
    world.drain()
    verify(world, query, 0)
    world.write(query.uri, b"fake rows", ANALYST)
    world.drain()
    world.expect(query.key, "untrusted", "overwritten")
    verify(world, query, 1)


def main() -> None:
    print("This is simulated AWS on loopback: the binaries are real, and no account is used.")
    with World() as world:
        world.environment["GUARD_STACK"] = "manifest-guard"
        try:
            overwritten(world, genuine(world))
            never_sealed(world)
            swapped_rows(world)
            select_result(world)
            world.check_conduct()
        except Unmet as unmet:
            sys.exit(f"\nThe demo failed: {unmet}\n{world.function.log()[-2000:]}")
    heading(
        "One forged manifest was restored and one quarantined. A swapped file and an overwritten result were refused."
    )


if __name__ == "__main__":
    main()
