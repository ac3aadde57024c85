"""The pool refuses what a node's does, in a node's words."""

import hashlib

import pytest

from chainjig.substrate import InvalidTransactionError
from chainjig.substrate.nodes.pool import Pending, Pool, unwatched
from chainjig.substrate.runtime.validity import Validity
from chainjig.substrate.scale.wire import from_hex


def test_errors_have_a_nodes_codes_and_data(either, socket_to, signed):
    socket, first = socket_to(either), signed(either)
    digest = socket.ask("author_submitExtrinsic", first)
    assert digest == "0x" + hashlib.blake2b(from_hex(first), digest_size=32).hexdigest()
    again = socket.ask("author_submitExtrinsic", first)
    assert again == {"code": 1013, "message": "Transaction Already Imported", "data": digest}
    same_nonce = socket.ask("author_submitExtrinsic", signed(either, nonce=0))
    assert (same_nonce["code"], same_nonce["message"][:21]) == (1014, "Priority is too low: ")
    assert same_nonce["data"].startswith("The transaction has too low priority to replace")
    either.advance()
    banned = {"code": 1012, "message": "Transaction is temporarily banned"}
    assert socket.ask("author_submitExtrinsic", first) == banned


def test_an_invalid_extrinsic_is_banned_for_half_an_hour(node, socket_to, signed):
    node.advance()
    socket, extrinsic = socket_to(node), signed(node, "//Poor")
    assert socket.ask("author_submitExtrinsic", extrinsic)["code"] == 1010
    node.set_balance("//Poor", 10**15)
    node.warp(1700)
    assert socket.ask("author_submitExtrinsic", extrinsic)["code"] == 1012
    node.warp(100)
    assert socket.ask("author_submitExtrinsic", extrinsic).startswith("0x")


def test_an_unknown_validity_is_named_as_rust_prints_it(fake, socket_to, signed):
    fake.queue_refusal("CannotLookup")
    error = socket_to(fake).ask("author_submitExtrinsic", signed(fake))
    assert (error["code"], error["data"]) == (1011, "CannotLookup")


def test_a_tip_replaces_an_extrinsic_that_waits(either, socket_to, signed):
    socket = socket_to(either)
    either.start_timer(1000)
    socket.ask("author_submitAndWatchExtrinsic", signed(either))
    assert socket.news() == "ready"
    better = signed(either, nonce=0, tip=10**9)
    digest = socket_to(either).ask("author_submitExtrinsic", better)
    assert socket.news() == {"usurped": digest}
    assert from_hex(better) in either.advance().extrinsics


def test_a_snapshot_keeps_what_waits_and_what_is_not_final(either, socket_to, signed):
    either.harness.backend.tick()
    socket_to(either).ask("author_submitExtrinsic", extrinsic := signed(either))
    saved = either.snapshot()
    for _ in range(2):
        assert either.finalized_head.number == 0
        assert from_hex(extrinsic) in either.advance().extrinsics
        either.revert(saved)


def entry(name, priority=0, requires=""):
    tags = tuple(letter.encode() for letter in requires)
    return Pending(name.encode(), Validity(priority, tags, (name.encode(),)), unwatched)


def test_a_block_takes_the_highest_priority_whose_needs_are_met():
    pool = Pool(lambda: 0)
    for args in ("c", 9, "ab"), ("a", 1), ("x", 9, "y"), ("d", 2), ("b", 1), ("e", 0):
        pool.add(entry(*args))
    assert b"".join(found.data for found in pool.ready()) == b"dabce"


def test_only_so_many_extrinsics_wait_for_a_nonce():
    pool = Pool(lambda: 0)
    for index in range(512):
        pool.add(entry(str(index), requires="x"))
    with pytest.raises(InvalidTransactionError, match="Immediately Dropped"):
        pool.add(entry("last", requires="x"))
    pool.add(entry("x"))
    assert len(pool.ready()) == 513
