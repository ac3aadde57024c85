"""The server, on both nodes, as a client with no library sees it."""

import hashlib

import pytest
import requests
from websockets.exceptions import ConnectionClosed

from chainjig.core.errors import InputError
from chainjig.substrate import FakeNode, NodeError
from chainjig.substrate.nodes.rpc.methods import ALIASES
from chainjig.substrate.scale.wire import from_hex, to_hex


def account_key(node, who):
    return to_hex(node.metadata.storage("System", "Account").key([who]))


def test_every_alias_is_listed_and_answers(either, socket_to, run):
    listed = socket_to(either).ask("rpc_methods")["methods"]
    assert {"chain_getHead", "state_getStorageAt", "account_nextIndex", *ALIASES} <= set(listed)
    for method in listed:
        answer = socket_to(either).ask(method)
        assert not isinstance(answer, dict) or answer.get("code") in (None, -32602), method
    assert not run.take_notices()


@pytest.mark.parametrize("scheme", ["url", "http_url"])
def test_blocks_form_a_chain_whose_states_can_be_read(either, rpc, scheme):
    ask, key = rpc(getattr(either, scheme)), account_key(either, "//Dave")
    either.set_balance("//Dave", 10**15)
    first = either.advance()
    old = ask("state_getStorage", key)
    either.advance()
    either.set_balance("//Dave", 2 * 10**15)

    assert ask("chain_getHead") == ask("chain_getFinalizedHead") == either.head.hash
    assert ask("chain_getHeader")["parentHash"] == first.hash == ask("chain_getBlockHash", 1)
    assert ask("chain_getBlockHash", ["0x1", 2, 3]) == [first.hash, either.head.hash, None]
    assert ask("state_getStorage", key, first.hash) == old != ask("state_getStorage", key)
    assert ask("state_getStorageSize", key) == len(from_hex(old))
    digest = hashlib.blake2b(from_hex(old), digest_size=32).hexdigest()
    assert ask("state_getStorageHash", key, first.hash) == f"0x{digest}"
    assert ask("chain_getBlock", "0x" + "11" * 32) is None


def test_pages_of_keys_meet_with_no_gap(either, rpc):
    ask, storage = rpc(either.url), either.metadata.storage("System", "BlockHash")
    either.seed_map("System", "BlockHash", {n: bytes([n] * 32) for n in range(1, 26)})
    prefix, found = to_hex(storage.prefix()), []
    while page := ask("state_getKeysPaged", prefix, 10, found[-1] if found else None):
        found += page
    assert found == sorted(set(found)) == ask("state_getKeys", prefix)
    assert {to_hex(storage.key([n])) for n in range(1, 26)} <= set(found)


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        (["chain_nothing"], -32601),
        (["state_getStorage"], -32602),
        (["state_getStorage", "0xzz"], -32602),
        (["state_getStorage", 5], -32602),
        (["state_getStorage", "0x00", "0x12"], -32602),
        (["state_getStorage", "0x00", "0x" + "11" * 32], 4003),
        (["state_getKeysPaged", "0x", 1001], 4002),
        (["state_getKeysPaged", "0x", -1], -32602),
        (["state_queryStorageAt", "0x00"], -32602),
        (["system_accountNextIndex", "nobody"], -32602),
        (["system_accountNextIndex", "//Alice"], -32602),
        (["system_accountNextIndex", "0x" + 64 * "1"], -32602),
        (["chain_getBlockHash", 1.5], -32602),
        (["author_submitExtrinsic", "0x0c0102"], 1001),
        (["author_submitExtrinsic", "0x080102"], 1002),
        (["state_queryStorage", [], "0x" + "11" * 32], 4003),
        (["dev_newBlock", {"count": 10**9}], -32602),
        (["dev_setStorage", {"System": {"Acount": []}}], -32602),
    ],
)
def test_a_bad_request_gets_a_nodes_error_and_changes_nothing(
    either, socket_to, request_, code, run
):
    socket = socket_to(either)
    assert socket.ask(*request_)["code"] == code
    assert socket.ask("chain_getHeader")["number"] == "0x0"
    assert not run.take_notices()


def test_a_subscription_needs_a_websocket(fake, rpc):
    with pytest.raises(NodeError, match="subscriptions need a WebSocket"):
        rpc(fake.http_url)("chain_subscribeNewHeads")


@pytest.mark.parametrize("header", [{"Origin": "https://example.com"}, {"Host": "example.com"}])
def test_only_loopback_may_call(fake, header):
    with requests.Session() as session:
        session.trust_env = False
        body = {"jsonrpc": "2.0", "id": 1, "method": "dev_newBlock"}
        assert session.post(fake.http_url, json=body, headers=header).status_code == 403
    assert fake.head.number == 0


def test_heads_come_until_the_client_unsubscribes(either, socket_to):
    socket = socket_to(either)
    either.start_timer(1000)
    name = socket.ask("chain_subscribeNewHead")
    either.advance(2)
    assert [socket.news()["number"] for _ in range(3)] == ["0x0", "0x1", "0x2"]
    assert socket.ask("chain_unsubscribeNewHead", name) is True
    either.advance()
    assert socket.ask("chain_unsubscribeNewHead", name) is False


def test_storage_is_told_only_when_it_changes(either, socket_to):
    socket, key = socket_to(either), account_key(either, "//Nobody")
    socket.ask("state_subscribeStorage", [key])
    assert socket.news()["changes"] == [[key, None]]
    either.advance()
    either.set_balance("//Nobody", 10**15)
    assert socket.news()["changes"] == [[key, socket.ask("state_getStorage", key)]]


def test_an_extrinsic_is_watched_until_it_is_final(either, socket_to, signed):
    socket, extrinsic = socket_to(either), signed(either)
    socket.ask("author_submitAndWatchExtrinsic", extrinsic)
    statuses, block = [socket.news() for _ in range(3)], either.block(1).hash
    assert (either.head.number, either.finalized_head.hash) == (3, block)
    assert statuses == ["ready", {"inBlock": block}, {"finalized": block}]
    assert extrinsic in socket.ask("chain_getBlock", block)["block"]["extrinsics"]
    assert socket.ask("account_nextIndex", either.metadata.address("//Alice")) == 1


@pytest.mark.parametrize("reads", [True, False])
def test_polkadot_js_can_read_the_events_before_it_hears_of_finality(
    fake, socket_to, signed, reads
):
    socket = socket_to(fake)
    socket.ask("state_subscribeRuntimeVersion")
    socket.news()
    socket.ask("author_submitAndWatchExtrinsic", signed(fake))
    assert [socket.news(), socket.news()] == ["ready", {"inBlock": fake.block(1).hash}]
    fake.advance()
    if reads:
        events = to_hex(fake.metadata.storage("System", "Events").key())
        assert socket.ask("state_getStorage", events, fake.block(1).hash)
    assert socket.news() == {"finalized": fake.block(1).hash}


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ({"nonce": 0}, "Transaction is outdated"),
        ({"spec_version": 1}, "Transaction has a bad signature"),
        ({"transaction_version": 99}, "Transaction has a bad signature"),
        ({"genesis_hash": bytes(32)}, "Transaction has a bad signature"),
    ],
)
def test_what_a_chain_refuses_is_refused(either, socket_to, signed, terms, words):
    socket = socket_to(either)
    socket.ask("author_submitExtrinsic", signed(either))
    either.advance()
    error = socket.ask("author_submitAndWatchExtrinsic", signed(either, text=b"next", **terms))
    assert (error["code"], error["data"], either.head.number) == (1010, words, 1)


def test_a_later_nonce_waits_for_the_earlier_one(either, socket_to, signed):
    socket, later = socket_to(either), signed(either, nonce=1)
    socket.ask("author_submitAndWatchExtrinsic", later)
    assert (socket.news(), either.head.number) == ("future", 0)
    other = socket_to(either)
    assert other.ask("author_submitExtrinsic", later)["code"] == 1013
    assert other.ask("author_submitExtrinsic", signed(either, nonce=1, text=b"yo"))["code"] == 1014
    other.ask("author_submitExtrinsic", signed(either))
    assert [socket.news(), socket.news()] == ["ready", {"inBlock": either.block(1).hash}]
    assert either.nonce("//Alice") == 2


def test_on_a_timer_extrinsics_wait_for_a_block(either, socket_to, signed):
    socket = socket_to(either)
    either.start_timer(1000)
    extrinsics = []
    for _ in range(2):
        extrinsics.append(signed(either))
        socket.ask("author_submitExtrinsic", extrinsics[-1])
    assert (socket.ask("author_pendingExtrinsics"), either.head.number) == (extrinsics, 0)
    socket.ask("chain_subscribeNewHeads")
    either.start_timer(0.01)
    assert [socket.news()["number"] for _ in range(3)] == ["0x0", "0x1", "0x2"]
    either.stop_timer()
    assert list(map(to_hex, either.block(1).extrinsics[-2:])) == extrinsics


def test_changes_of_storage_are_listed_by_block(either, rpc):
    ask, key = rpc(either.url), account_key(either, "//Nobody")
    first = either.advance()
    paid = either.advance(2)
    either.set_balance("//Nobody", 10**15)
    last = either.advance()
    assert ask("state_queryStorage", [key], first.hash) == [
        {"block": first.hash, "changes": [[key, None]]},
        {"block": paid.hash, "changes": [[key, ask("state_getStorage", key)]]},
    ]
    with pytest.raises(NodeError, match="4001 Cannot resolve a block range"):
        ask("state_queryStorage", [key], last.hash, first.hash)


def test_a_read_proof_leads_from_the_headers_root_to_the_value(either, rpc, run):
    ask, key = rpc(either.url), account_key(either, "//Dave")
    either.set_balance("//Dave", 10**15)
    with pytest.raises(NodeError, match="was seeded after it was built"):
        ask("state_getReadProof", [key])
    block = either.advance()
    proof = ask("state_getReadProof", [key])
    nodes = {hashlib.blake2b(n, digest_size=32).digest(): n for n in map(from_hex, proof["proof"])}
    node = nodes.pop(from_hex(block.state_root))
    while nodes:
        (child,) = (digest for digest in nodes if digest in node)
        node = nodes.pop(child)
    assert proof["at"] == block.hash
    assert node.endswith(from_hex(ask("state_getStorage", key)))


def test_the_parts_of_a_fee_add_up(either, rpc, signed):
    ask, extrinsic = rpc(either.url), signed(either)
    parts = ask("payment_queryFeeDetails", extrinsic)["inclusionFee"]
    assert list(parts) == ["baseFee", "lenFee", "adjustedWeightFee"]
    whole = int(ask("payment_queryInfo", extrinsic)["partialFee"])
    assert sum(int(part, 16) for part in parts.values()) == whole > 0


def test_a_dry_run_gives_the_outcome_and_changes_nothing(node, rpc, signed):
    ask, head = rpc(node.url), node.advance()
    assert ask("system_dryRun", signed(node)) == "0x0000"
    future = "0x010002"
    assert ask("system_dryRunAt", signed(node, nonce=1), head.hash) == future
    assert (node.nonce("//Alice"), node.head) == (0, head)


def test_only_a_runtime_judges_the_version_of_the_extensions(node, fake, socket_to, run):
    general = "0x1445010000" + "00"
    error = socket_to(node).ask("author_submitExtrinsic", general)
    assert "TaggedTransactionQueue_validate_transaction failed" in error["message"]
    assert "Only a runtime" in socket_to(fake).ask("author_submitExtrinsic", general)["message"]


@pytest.mark.parametrize("archive", [False, True])
def test_only_an_archive_serves_the_state_of_old_blocks(subtensor, socket_to, archive):
    with FakeNode(subtensor, archive=archive) as fake:
        socket, key = socket_to(fake), to_hex(fake.metadata.storage("System", "Number").key())
        fake.advance(257)
        assert socket.ask("state_getStorage", key, fake.block(2).hash) == "0x02000000"
        old = socket.ask("state_getStorage", key, fake.block(1).hash)
        assert old == "0x01000000" if archive else "State already discarded" in old["message"]
        assert fake.query("System", "Number", block=1) == 1


def test_chopsticks_methods(either, rpc):
    ask, dave = rpc(either.url), either.metadata.address("//Dave")
    assert ask("dev_newBlock", {"count": 3}) == either.block(3).hash
    assert ask("dev_newBlock", {"to": 5}) == either.block(5).hash
    ask("dev_setStorage", {"system": {"account": [[[dave], {"data": {"free": "0x10"}}]]}})
    assert either.balance(dave) == 16
    ask("dev_setStorage", [[account_key(either, dave), None]])
    assert either.balance(dave) == 0
    ask("dev_setStorage", {"System": {"$removePrefix": ["BlockHash"]}})
    assert either.query_map("System", "BlockHash") == []


def test_a_request_can_be_failed_under_any_of_its_names(fake, socket_to):
    socket = socket_to(fake)
    fake.fail_next("chain_getBlockHash", times=2, code=-32999, message="Slow down")
    restore = fake.harness.checkpoint()
    assert fake.harness.take_unused() == ["the failure of chain_getBlockHash"]
    restore()
    answers = [socket.ask("chain_getHead") for _ in range(3)]
    assert answers == [{"code": -32999, "message": "Slow down"}] * 2 + [fake.head.hash]
    assert fake.harness.take_unmet() == []
    with pytest.raises(InputError, match="Did you mean 'chain_getHeader'"):
        fake.fail_next("chain_getHeadr")


@pytest.mark.parametrize("after", [False, True])
def test_a_connection_can_be_lost_before_or_after_a_submission(fake, socket_to, signed, after):
    fake.drop_next("author_submitExtrinsic", after=after)
    with pytest.raises(ConnectionClosed):
        socket_to(fake).ask("author_submitExtrinsic", signed(fake))
    assert len(fake.submissions) == after
    socket = socket_to(fake)
    assert socket.ask("system_name") == "chainjig"
    fake.drop_connections()
    with pytest.raises(ConnectionClosed):
        socket.news()
