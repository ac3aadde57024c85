"""Forks of our own nodes, over loopback, and upgrades."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from chainjig.core.errors import InputError
from chainjig.core.net import Url
from chainjig.substrate import Node, NodeError, RuntimeCallError, client
from chainjig.substrate.fork import Remote
from chainjig.substrate.runtime.code import unpack
from chainjig.substrate.sources import open_source

UNIT = 10**12

pytestmark = pytest.mark.usefixtures("own_cache")


def pay(node, dest="//Poor"):
    return node.submit("//Dave", "Balances", "transfer", dest=dest, value=UNIT)


@pytest.fixture
def origin(node):
    pay(node)
    pay(node)
    return node


def test_a_fork_changes_alone_and_runs_again_with_its_node_gone(origin, run):
    url, head = origin.url, origin.head

    def work():
        with Node.fork(url) as fork:
            assert (fork.head.hash, fork.genesis_hash) == (head.hash, origin.genesis_hash)
            pay(fork)
            accounts = len(fork.query_map("System", "Account"))
            return fork.balance("//Poor"), fork.head.number, accounts, len(run.take_notices())

    accounts = len(origin.query_map("System", "Account"))
    assert work() == (3 * UNIT, 3, accounts, 0)
    assert (origin.balance("//Poor"), origin.head) == (2 * UNIT, head)
    origin.close()
    assert work() == (3 * UNIT, 3, accounts, 1)
    with Node.fork(url) as fork, pytest.raises(NodeError, match="could not be reached"):
        fork.query("Assets", "Asset", [5])


def test_a_fork_stays_at_its_block_while_the_node_moves_on(origin):
    with Node.fork(origin.url, block=1) as early, Node.fork(origin.http_url) as late:
        origin.set_balance("//Poor", 9 * UNIT)
        pay(origin)
        assert [early.balance("//Poor"), late.balance("//Poor")] == [UNIT, 2 * UNIT]
    with Node.fork(origin.url) as fresh:
        assert fresh.balance("//Poor") == 10 * UNIT
    with pytest.raises(InputError, match="has no block 99"):
        Node.fork(origin.url, block=99)


def test_what_a_fork_removes_stays_gone(origin):
    with Node.fork(origin.url) as fork:
        start, poor = fork.snapshot(), fork.metadata.address("//Poor")
        fork.submit("//Poor", "Balances", "transfer_all", dest="//Dave", keep_alive=False)
        assert poor not in dict(fork.query_map("System", "Account"))
        fork.revert(start)
        assert poor in dict(fork.query_map("System", "Account"))


@pytest.mark.parametrize(
    ("fault", "method"),
    [
        ("fail_next", "state_getStorage"),
        ("fail_next", "state_getKeysPaged"),
        ("drop_next", "state_getStorage"),
        ("drop_next", "state_getKeysPaged"),
        ("drop_next", "state_queryStorageAt"),
    ],
)
def test_a_node_that_fails_mid_read_leaves_nothing_wrong(origin, monkeypatch, fault, method):
    monkeypatch.setattr(client, "PAUSES", [])

    def work(fork):
        accounts = fork.query_map("System", "Account")
        pay(fork)
        return accounts, fork.balance("//Poor")

    with Node.fork(origin.url) as fork:
        getattr(origin, fault)(method)
        with pytest.raises(NodeError, match=method):
            work(fork)
        assert fork.head == origin.head
    with Node.fork(origin.url) as fork:
        assert work(fork) == (origin.query_map("System", "Account"), 3 * UNIT)


def test_a_fork_needs_a_node():
    with pytest.raises(InputError, match="needs a node's URL"):
        Node.fork("sample")


@pytest.fixture(scope="module")
def newer():
    """The sample as version 901."""
    wasm = unpack(open_source("sample").code)
    # In its data, and inlined: Executive compares it and stores it, and signatures cover it.
    for old in ("0100000084030000", "41840749", "42840737", "4284878080e0"):
        wasm = wasm.replace(bytes.fromhex(old), bytes.fromhex(old.replace("84", "85", 1)))
    return wasm


def test_an_upgrade_migrates_and_a_connected_client_sees_it(origin, newer, socket_to):
    socket, stale = socket_to(origin), origin.sign("//Eve", {"System": {"remark": {"remark": ""}}})
    socket.ask("state_subscribeRuntimeVersion")
    assert socket.news()["specVersion"] == 900
    origin.upgrade(newer)
    assert socket.news()["specVersion"] == origin.metadata.runtime_version.spec_version == 901
    assert origin.query("System", "LastRuntimeUpgrade")["spec_version"] == 901
    assert socket.ask("state_getRuntimeVersion", origin.block(1).hash)["specVersion"] == 900
    assert socket.ask("author_submitExtrinsic", f"0x{stale.hex()}")["code"] == 1010
    pay(origin)
    assert origin.balance("//Poor") == 3 * UNIT


def test_a_fork_can_be_upgraded(origin, newer):
    with Node.fork(origin.url) as fork:
        fork.upgrade(newer)
        fork.sudo("Balances", "force_transfer", source="//Dave", dest="//Poor", value=UNIT)
        assert fork.balance("//Poor") == 3 * UNIT
        versions = [chain.metadata.runtime_version.spec_version for chain in (origin, fork)]
        assert versions == [900, 901]


def test_an_upgrade_that_fails_leaves_the_old_runtime(origin, newer):
    head = origin.head
    with pytest.raises(InputError, match="the version rise"):
        origin.upgrade("sample")
    origin.seed("Timestamp", "DidUpdate", [], True)
    with pytest.raises(RuntimeCallError, match="The upgrade to statemine 901 failed"):
        origin.upgrade(newer)
    assert (origin.head, origin.metadata.runtime_version.spec_version) == (head, 900)


def test_workers_can_start_one_cache_together(origin):
    def read(remote):
        with contextlib.closing(remote):
            barrier.wait(30)
            return remote.get(b"key", None)

    barrier = threading.Barrier(4)
    with ThreadPoolExecutor(4) as workers:
        for _ in range(10):
            origin.advance()
            remotes = [Remote(Url(origin.url), None) for _ in range(4)]
            assert list(workers.map(read, remotes)) == [None] * 4
