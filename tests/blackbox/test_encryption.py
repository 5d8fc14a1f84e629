"""What an object says of itself: its encryption, its owner and its headers."""

import pytest
from steps import checks, finding, with_its_files_proven

from standin import s3
from standin.scenes import EVIL, forge_unseen, sealed, verify
from standin.world import ANALYST, lines


@pytest.mark.parametrize(
    "key", [s3.KMS_KEY.rpartition("/")[2], "alias/results", f"arn:aws:kms:us-east-1:{s3.ACCOUNT}:alias/results"]
)
def test_a_query_may_name_its_key_by_id_or_alias(world, key):
    query = world.query(encryption="SSE_KMS")
    query.kms_key = key
    world.drain()
    world.expect_trusted(query)


def test_another_kms_key_is_the_wrong_encryption(world):
    query = world.query(encryption="SSE_KMS")
    query.kms_key = s3.DEFAULT_KMS_KEY
    world.drain()
    assert checks(world.expect(query.key, "untrusted")) == {"wrong-encryption"}


def test_a_buckets_own_encryption_is_no_finding_and_is_restored(world):
    query = with_its_files_proven(world, encryption="SSE_S3")
    forge_unseen(world, query, lines(query.files), at=query.completed - 0.05, sse="aws:kms")
    for body in (EVIL, EVIL * 2):
        world.expect_forged(query.key, forge_unseen(world, query, body), restored=query)
        assert world.results.current(query.key).kms_key == s3.KMS_KEY
    verify(world, query.id, "trusted")


def test_dual_layer_encryption_is_sse_kms(world):
    query = world.query(ago=60, encryption="SSE_KMS")
    headers = {"x-amz-server-side-encryption-aws-kms-key-id": s3.KMS_KEY}
    forge_unseen(world, query, lines(query.files), at=query.completed - 0.05, sse="aws:kms:dsse", headers=headers)
    world.expect_trusted(query)


def test_client_side_encryption_is_never_taken_for_a_forgery(world):
    query = world.query(ago=60, encryption="CSE_KMS")
    forge_unseen(world, query, b"\xff\x00ciphertext", ANALYST, at=query.completed + 0.2)
    assert "CSE_KMS" in finding(world.expect(query.key, "untrusted"), "cannot-verify")["message"]
    assert world.body(query.key)


def test_a_bucket_with_acls_trusts_its_owners_object(world):
    world.results.acls_enabled = True
    verify(world, sealed(world).id, "trusted")


@pytest.mark.parametrize(
    "headers",
    [
        {"Expires": "never"},
        {"Content-Disposition": "caf\udce9"},
        {"Content-Encoding": "gzip"},
        {"x-amz-meta-a": 'ü, "x'},
    ],
)
def test_an_objects_headers_do_not_shield_it(world, headers):
    query = sealed(world)
    world.expect_forged(query.key, forge_unseen(world, query, EVIL, headers=headers), restored=query)
