"""Who wrote each file in a data location. The proof is that every version of the file has the one ETag."""

import pytest
from steps import (
    IN_THE_LAKE,
    INSERT,
    UNPROVEN,
    as_stored,
    calls,
    copy_in_place,
    denial,
    exit_status,
    finding,
    on,
    verdicts,
)

from standin.cloud import outage
from standin.scenes import EXTERNAL, sealed, verify
from standin.world import ETL, STRANGER, engine_id

DAY = 86_400
PARTNER = "444455556666"


def assert_unproven(world, query):
    message = finding(verify(world, query.id, "untrusted", "cannot-verify"), "cannot-verify")["message"]
    assert "--allow-unproven-files" in message
    report = verify(world, query.id, "trusted", flags=UNPROVEN)
    assert "file-writers" in report["not_checked"] and report["files"] == as_stored(world, query.files)
    world.expect_quiet()
    return message


@pytest.mark.parametrize("statement", [IN_THE_LAKE, INSERT], ids=["CTAS", "INSERT"])
def test_files_with_one_version_are_proven(world, statement):
    query = sealed(world, **statement)
    assert "file-writers" not in world.expect(query.key, "trusted")["not_checked"]
    assert "file-writers" not in verify(world, query.id, "trusted")["not_checked"]


def test_an_unversioned_bucket_proves_nothing_and_the_message_names_both_cures(world):
    world.lake.versioned = False
    query = sealed(world, **IN_THE_LAKE)
    assert world.expect(query.key, "trusted")["not_checked"] == ["file-writers"]
    assert "versioning" in assert_unproven(world, query)


def test_versioning_that_was_turned_on_afterwards_proves_nothing(world):
    world.lake.versioned = False
    query = world.query(**IN_THE_LAKE, ago=60)
    world.lake.versioned = True
    for uri in query.files:
        copy_in_place(world, uri, STRANGER, at=query.completed - 0.1)
    world.drain()
    assert_unproven(world, query)


@pytest.mark.parametrize("statement", [IN_THE_LAKE, INSERT], ids=["CTAS", "INSERT"])
@pytest.mark.parametrize("way", ["overwrite", "delete first", "suspend versioning"])
def test_a_file_swapped_during_the_run_has_two_etags(world, statement, way):
    query = world.query(**statement, ago=60)
    if way == "delete first":
        world.lake.delete(world.locate(query.files[1])[1], STRANGER, at=query.completed - 0.15)
    world.lake.versioned = way != "suspend versioning"
    world.write(query.files[1], b"other rows", STRANGER, at=query.completed - 0.1)
    world.drain()
    assert finding(world.expect(query.key, "untrusted"), "changed-file")["examples"] == [query.files[1]]
    verify(world, query.id, "untrusted", "changed-file", flags=UNPROVEN)
    world.expect_genuine(query)


@pytest.mark.parametrize("page_size", [1, 2, 3])
def test_athenas_version_is_found_when_a_page_ends_inside_its_key(world, page_size):
    query = world.query(**IN_THE_LAKE, names=["p=a b+ü/{engine}_{uuid}"] * 3, ago=60)
    swapped = sorted(query.files)[1]
    for _ in range(3):
        world.write(swapped, b"other rows", STRANGER, at=query.completed - 0.1)
    world.cloud.s3.page_size = page_size
    world.drain()
    assert finding(world.expect(query.key, "untrusted"), "changed-file")["examples"] == [swapped]


@pytest.mark.parametrize("at", [0, 499, 999, 1000, 2499])
def test_one_swap_is_found_anywhere_in_a_long_listing(world, at):
    query = world.query(**IN_THE_LAKE, names=["{engine}_{uuid}"] * 2500, ago=60)
    swapped = sorted(query.files)[at]
    world.write(swapped, b"other rows", STRANGER, at=query.completed - 0.1)
    world.drain()
    assert finding(world.expect(query.key, "untrusted"), "changed-file")["examples"] == [swapped]


def test_a_copy_of_the_same_bytes_is_no_change(world):
    query = world.query(**IN_THE_LAKE, ago=60)
    copy_in_place(world, query.files[0], STRANGER, at=query.completed - 0.1)
    world.drain()
    assert verify(world, query.id, "trusted")["not_checked"] == []


def test_an_earlier_tables_deleted_files_are_not_in_the_location(world):
    for uri in world.query(**IN_THE_LAKE, ago=900, manifest=False).files:
        world.remove(uri, ETL)
    verify(world, sealed(world, **IN_THE_LAKE).id, "trusted")


def test_a_file_under_a_delete_marker_is_missing(world):
    query = world.query(**IN_THE_LAKE, ago=60)
    world.remove(query.files[0], ETL)
    world.drain()
    world.expect(query.key, "unusable", "missing-file")
    world.expect_quiet()


def test_versions_that_are_read_after_a_day_prove_nothing(world):
    assert_unproven(world, sealed(world, **IN_THE_LAKE, ago=DAY + 60))


def test_the_seal_keeps_the_proof_when_versioning_ends(world):
    query = sealed(world, **IN_THE_LAKE)
    world.lake.versioned = False
    for versions in world.lake.versions.values():
        versions[0].id, versions[0].rows = None, {}
    assert verify(world, query.id, "trusted")["not_checked"] == []


def test_a_swap_after_the_seal_is_found_even_if_athenas_version_is_deleted(world):
    query = sealed(world, **IN_THE_LAKE)
    key = world.locate(query.files[0])[1]
    athenas = world.lake.current(key)
    world.lake.put(key, b"16 other bytes..", STRANGER, at=query.completed - 0.1)
    world.lake.delete(key, STRANGER, athenas.id)
    verify(world, query.id, "untrusted", "changed-file", flags=UNPROVEN)


@pytest.mark.parametrize("answer", [outage, denial])
def test_versions_that_cannot_be_listed_prove_nothing(world, answer):
    world.cloud.before = on("ListObjectVersions lake/", answer)
    query = world.query(**IN_THE_LAKE, ago=60)
    world.write(query.files[0], b"other rows", STRANGER, at=query.completed - 0.1)
    world.drain()
    assert exit_status(world, query.id) != 0
    message = finding(world.expect(query.key, "untrusted"), "cannot-verify")["message"]
    assert verdicts(world) == {"untrusted"} and "ListBucketVersions" in message


def test_a_data_location_may_be_in_another_account(world):
    world.add_bucket("partner", account=PARTNER, versioned=True)
    world.environment["GUARD_DATA_LOCATIONS"] += f", s3://partner/={PARTNER}"
    query = sealed(world, EXTERNAL.replace("lake", "partner"), into="s3://partner/sales/")
    assert verify(world, query.id, "trusted")["not_checked"] == []


def test_a_sealed_ctas_is_verified_without_listing_the_table_that_grew_around_it(world):
    query = sealed(world, **IN_THE_LAKE, ago=600)
    later = engine_id(query.completed + 300)
    for n in range(8000):
        world.lake.put(f"sales/{later}_{n}", b"rows", ETL)
    world.cloud.calls.clear()
    verify(world, query.id, "trusted")
    listings = calls(world, "ListObjectsV2") + calls(world, "ListObjectVersions")
    assert sum(call.bucket == "lake" for call in listings) <= 2
