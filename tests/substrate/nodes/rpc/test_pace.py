"""Clients get blocks when they wait for them, and only then."""

import asyncio
import json
import time

import pytest

from chainjig.substrate import RuntimeCallError
from chainjig.substrate.nodes.rpc import pace, subscriptions
from chainjig.substrate.scale.wire import to_hex


def number(socket, block=None):
    return int(socket.ask("chain_getHeader", block)["number"], 16)


def test_a_read_that_does_not_wait_sees_nothing(either, socket_to, signed):
    socket = socket_to(either)
    key = to_hex(either.metadata.storage("System", "Account").key(["//Alice"]))
    before = socket.ask("state_getStorage", key)
    for _ in range(30):
        socket.ask("chain_getHead")
        socket.ask("author_submitExtrinsic", signed(either))
    assert (socket.ask("state_getStorage", key), either.head.number) == (before, 0)
    assert len(socket.ask("author_pendingExtrinsics")) == 30
    either.advance()
    assert either.query("System", "Account", ["//Alice"])["nonce"] == 30


def test_finality_waits_until_the_client_is_silent(either, socket_to, signed, monkeypatch):
    monkeypatch.setattr(subscriptions, "_AT_FIRST", 1000)
    socket = socket_to(either)
    socket.ask("author_submitAndWatchExtrinsic", signed(either))
    assert [socket.news(), socket.news()] == ["ready", {"inBlock": either.block(1).hash}]
    assert socket.ask("chain_getFinalizedHead") == either.genesis_hash
    either.set_balance("//Poor", 1)
    assert socket.news() == {"finalized": either.head.hash}


def test_subscribers_to_final_heads_trail_by_two(either, socket_to):
    socket = socket_to(either)
    socket.ask("chain_subscribeFinalizedHeads")
    assert [socket.news()["number"] for _ in range(3)] == ["0x0", "0x1", "0x2"]
    with either.harness.backend.lock:
        assert either.head.number == either.finalized_head.number + 2


def test_a_subscriber_to_storage_gets_the_block_that_changes_it(either, socket_to, signed):
    socket = socket_to(either)
    socket.ask("author_submitExtrinsic", signed(either))
    key = to_hex(either.metadata.storage("System", "Account").key(["//Alice"]))
    socket.ask("state_subscribeStorage", [key])
    assert [socket.news()["block"] for _ in range(2)] == [either.block(n).hash for n in (0, 1)]


@pytest.mark.parametrize("pause", [0, 0.06])
@pytest.mark.parametrize("method", ["chain_getHead", "chain_getFinalizedHead"])
def test_a_loop_that_polls_sees_every_block(fake, socket_to, method, pause):
    socket, seen = socket_to(fake), [0]
    for _ in range(8 if pause else 100):
        time.sleep(pause)
        seen.append(number(socket, socket.ask(method)))
        if seen[-1] == 2:
            break
    assert set(seen) == {0, 1, 2}


def test_a_client_that_polls_over_http_gets_its_extrinsic_included(node, rpc, signed):
    ask, dave = rpc(node.http_url), node.metadata.storage("System", "Account").key(["//Dave"])
    before = ask("state_getStorage", to_hex(dave))
    ask("author_submitExtrinsic", signed(node, "//Dave"))
    assert any(ask("state_getStorage", to_hex(dave)) != before for _ in range(30))


def test_a_client_that_is_refused_in_a_loop_gets_a_block(fake, socket_to, signed):
    socket = socket_to(fake)
    for tries in range(50):
        assert fake.head.number == 0 or tries > 20
        for _ in range(5):
            socket.ask("chain_getHead")
        socket.ask("author_submitExtrinsic", signed(fake, nonce=0))
    assert len(fake.block(1).extrinsics) == 2


def test_tasks_that_ask_the_same_together_are_no_polling_loop(fake, socket_to, monkeypatch):
    # The probe must outlast any stall of this process.
    monkeypatch.setattr(pace, "_PROBE", 0.5)
    monkeypatch.setattr(pace, "_PAUSE", 10)
    connection = socket_to(fake).connection
    for number in range(100):
        connection.send(json.dumps({"jsonrpc": "2.0", "id": number, "method": "chain_getHead"}))
    answers = {json.loads(connection.recv(10))["result"] for _ in range(100)}
    assert answers == {fake.genesis_hash}


def test_reading_many_different_things_is_no_polling(fake, socket_to):
    socket = socket_to(fake)
    for index in range(100):
        socket.ask("state_getStorage", f"0x{index:02x}", socket.ask("chain_getHead"))
    assert fake.head.number == 0


def test_an_extrinsic_waits_no_longer_than_on_a_chain(fake, socket_to, signed, monkeypatch):
    socket = socket_to(fake)
    socket.ask("author_submitExtrinsic", signed(fake))
    monkeypatch.setattr(pace, "_LONGEST_WAIT", -1)
    assert number(socket) == 1


def test_no_client_waits_for_a_block_that_cannot_be_built(fake, socket_to, monkeypatch, run):
    def panic(extrinsics):
        raise RuntimeCallError("it panicked")

    monkeypatch.setattr(fake.harness.backend, "build", panic)
    socket = socket_to(fake)
    socket.ask("chain_subscribeNewHeads")
    socket.news()
    with pytest.raises(Exception, match="no close frame"):
        socket.news()
    assert "it panicked" in "".join(run.take_notices())


def test_bittensor_waits_for_blocks(fake, bittensor_client):
    async def program():
        async with bittensor_client(fake.url) as client:
            header = await client.wait_for_block(3, timeout=60)
            # The SDK unsubscribes in the background, and would connect again for that if closed.
            for _ in range(3):
                await client.block()
            return header

    assert asyncio.run(program()).number == 3
