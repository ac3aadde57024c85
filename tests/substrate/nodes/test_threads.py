"""Threads get right results, and long work gives way when a node closes."""

import contextlib
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from chainjig.core.errors import ChainjigError, InputError
from chainjig.server.loopback import Server
from chainjig.substrate import Node, NodeError
from chainjig.substrate.client import Client

UNIT = 10**12
MANY = 100_000


@pytest.fixture
def together():
    """Runs `work(number)` on four threads that take turns often, and gives the results."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(4) as threads:
        yield lambda work: list(threads.map(work, range(4)))
    sys.setswitchinterval(interval)


@pytest.fixture
def background():
    with ThreadPoolExecutor(1) as thread:
        yield thread.submit


def pay(node, dest="//Poor"):
    return node.submit("//Dave", "Balances", "transfer", dest=dest, value=UNIT)


def test_threads_share_a_node(node, together):
    together(lambda number: [pay(node) for _ in range(5)])
    assert (node.balance("//Poor"), node.nonce("//Dave"), node.head.number) == (20 * UNIT, 20, 20)


def test_threads_share_a_fake_node(fake, together):
    def work(number):
        for index in range(20):
            fake.set_balance(f"//Account{number}//{index}", 5)
            fake.advance()

    together(work)
    assert (fake.query("Balances", "TotalIssuance"), fake.head.number) == (400, 80)


def test_nodes_on_one_runtime_build_the_same_chain_on_any_thread(together):
    def work(number):
        with Node("sample") as node:
            node.set_balance(f"//Account{number}", UNIT)
            return node.advance(10).state_root

    assert together(work) == list(map(work, range(4)))


def until_it_builds(node):
    while not node.head.number:
        threading.Event().wait(0.01)


def test_a_long_request_leaves_the_node_usable_and_ends_with_it(node, background):
    with Client(node.http_url) as client:
        request = background(client.request, "dev_newBlock", {"count": MANY})
        until_it_builds(node)
        pay(node)
        assert "Balances.transfer" in node.trace()
        node.close()
        assert isinstance(request.exception(), NodeError)
    assert node.head.number < MANY


def test_a_thread_that_builds_blocks_ends_with_its_node(node, background):
    building = background(node.advance, MANY)
    until_it_builds(node)
    node.close()
    with pytest.raises(ChainjigError, match="was closed"):
        building.result()


@pytest.fixture
def stalled_fork(node, own_cache):
    """A fork whose upstream has stopped answering, and an event for when it is asked."""
    stalls, asked, released = threading.Event(), threading.Event(), threading.Event()

    def answer(method, params, caller):
        if stalls.is_set():
            asked.set()
            released.wait()
        return node.harness.serve().answer(method, params, None)

    upstream = Server(answer)
    with contextlib.closing(upstream), Node.fork(f"ws://127.0.0.1:{upstream.port}") as fork:
        stalls.set()
        yield fork, asked
        released.set()


@pytest.mark.parametrize("asker", ["client", "timer"])
def test_a_fork_closes_while_it_waits_for_its_upstream(stalled_fork, background, run, asker):
    fork, asked = stalled_fork
    with Client(fork.url) as client:
        if asker == "timer":
            fork.start_timer(0.001)
        else:
            background(client.request, "dev_newBlock")
        asked.wait()
        assert fork.trace() == ""
        fork.close()
    # Had it waited until the upstream's time was up, that failure would be a notice.
    assert (fork.head.number, run.take_notices()) == (0, {})


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_ends_a_wait_inside_a_runtime_call(stalled_fork, background):
    fork, asked = stalled_fork
    background(lambda: asked.wait() and os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt) as caught:
        fork.advance()
    assert not isinstance(caught.value.__context__, ChainjigError)
    assert fork.head.number == 0


def test_a_client_has_only_so_many_subscriptions(fake, socket_to):
    greedy, other = socket_to(fake), socket_to(fake)
    names = [greedy.ask("state_subscribeStorage", []) for _ in range(1025)]
    assert names[-1]["code"] == -32006
    assert isinstance(other.ask("state_subscribeStorage", []), str)
    assert greedy.ask("state_unsubscribeStorage", names[0])
    assert isinstance(greedy.ask("state_subscribeStorage", []), str)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda node, huge: node.advance(-huge),
        lambda node, huge: node.warp(huge),
        lambda node, huge: node.block(huge),
        lambda node, huge: node.revert(huge),
        lambda node, huge: node.start_timer(huge),
        lambda node, huge: node.fail_next("system_name", times=huge),
        lambda node, huge: node.query(huge, "Now"),
        lambda node, huge: node.seed_raw({b"key": huge}),
        lambda node, huge: node.set_balance("//Poor", huge),
        lambda node, huge: node.submit(huge, "System", "remark", remark=b""),
        lambda node, huge: node.submit("//Dave", "System", "remark", remark=[huge]),
        lambda node, huge: node.metadata.decode(huge, b""),
        lambda node, huge: Node("sample", history=-huge),
    ],
)
def test_a_number_too_long_to_print_gets_the_usual_error(node, misuse):
    with pytest.raises(InputError, match="an int of 16,610 bits"):
        misuse(node, 10**5000)
