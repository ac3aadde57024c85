"""Forks through a gateway on loopback, which has the limits and faults of a public endpoint."""

import contextlib
import json
import sqlite3
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from chainjig.core.errors import InputError
from chainjig.core.net import Url
from chainjig.server.jsonrpc import RpcError, answer
from chainjig.substrate import Node, NodeError, client, fork, fork_cache
from chainjig.substrate.project import Project

UNIT = 10**12
CODE = "0x" + b":code".hex()

pytestmark = pytest.mark.usefixtures("own_cache")


class Gateway:
    """Passes requests on to a node. `before_call` and `before_message` may stand in their way."""

    def __init__(self, node):
        self.messages, self.bytes_sent = [], 0
        self.before_call = lambda method, params: None
        #: It may give a status, headers and a body, in place of the node's answer.
        self.before_message = lambda message: None
        self.answers = {"system_name": "A public node"}
        gateway = self

        def call(method, params):
            self.before_call(method, params)
            if method in self.answers:
                return self.answers[method]
            return node.harness.serve().answer(method, params, None)

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                text = self.rfile.read(int(self.headers["Content-Length"]))
                gateway.messages.append(message := json.loads(text))
                status, headers, body = gateway.before_message(message) or (200, {}, None)
                body = (body or answer(text, call)).encode()
                gateway.bytes_sent += len(body)
                self.send_response(status)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *args):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()


@pytest.fixture
def gateway(node):
    pay(node)
    with contextlib.closing(Gateway(node)) as gateway:
        yield gateway


@pytest.fixture
def pauses(monkeypatch):
    """The waits between tries, which take no time."""
    taken = []
    monkeypatch.setattr(client, "_wait", lambda seconds, problem: taken.append(seconds))
    return taken


def pay(node):
    return node.submit("//Dave", "Balances", "transfer", dest="//Poor", value=UNIT)


def rehearse(url, block=None):
    with Node.fork(url, block) as forked:
        pay(forked)
        return forked.balance("//Poor"), len(forked.query_map("System", "Account"))


def refusing(times, error, method="state_getStorage"):
    left = iter(range(times))

    def refuse(asked, params):
        if asked == method and next(left, None) is not None:
            raise error

    return refuse


def test_a_fork_of_a_later_head_fetches_the_last_ones_keys_at_once(node, gateway):
    accounts = rehearse(gateway.url)[1]
    first_requests, first_bytes = len(gateway.messages), gateway.bytes_sent
    pay(node)
    gateway.messages.clear()
    assert rehearse(gateway.url) == (3 * UNIT, accounts)
    assert len(gateway.messages) < 20 < first_requests / 2
    assert gateway.bytes_sent - first_bytes < first_bytes / 10


def code_at(url):
    with contextlib.closing(fork.Remote(Url(url), None)) as remote:
        return remote.get(b":code", None)


def test_a_new_runtime_is_not_taken_for_the_cached_one(node, gateway):
    assert code_at(gateway.url) == node.state_at(None).get(b":code")
    node.advance()
    gateway.answers |= {"state_getStorageHash": "0x" + "11" * 32, "state_getStorage": "0x1234"}
    assert code_at(gateway.url) == b"\x12\x34"


@pytest.mark.parametrize(
    "error",
    [
        RpcError(-32999, "RPC rate limit exceeded"),
        RpcError(-32009, "Server is busy, try again later"),
        RpcError(-32000, "Too Many Requests"),
    ],
    ids=str,
)
def test_a_busy_node_is_asked_again_after_longer_and_longer_pauses(gateway, pauses, error):
    gateway.before_call = refusing(4, error)
    assert rehearse(gateway.url)[0] == 2 * UNIT
    assert pauses == [0, 0.25, 0.5, 1]


def test_a_gateways_own_pause_is_kept(gateway, pauses):
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "error": {"code": 1, "message": "Slow down"}})
    answers = [(503, {}, "Down"), (429, {"Retry-After": "7"}, body)]
    gateway.before_message = lambda message: answers and answers.pop()
    assert rehearse(gateway.url)[0] == 2 * UNIT
    assert pauses == [7, 0.25]


def test_a_limit_that_does_not_lift_is_reported(gateway, pauses):
    gateway.before_call = refusing(100, RpcError(-32999, "RPC rate limit exceeded"))
    with pytest.raises(NodeError, match="rate limit exceeded"):
        rehearse(gateway.url)
    assert sum(pauses) > 60


def test_a_pause_of_hours_is_not_waited_out(gateway, pauses):
    gateway.before_message = lambda message: (429, {"Retry-After": "7200"}, "Quota used")
    with pytest.raises(NodeError, match="429: Quota used"):
        rehearse(gateway.url)
    assert pauses == []


def test_a_connection_that_the_node_closed_is_made_again(node):
    with Node.fork(node.url) as forked:
        node.drop_connections()
        pay(forked)
        assert forked.balance("//Poor") == UNIT


def test_a_node_on_this_machine_that_has_ended_is_not_waited_for(node, pauses):
    with Node.fork(node.url) as forked:
        node.close()
        with pytest.raises(NodeError, match="could not be reached"):
            pay(forked)
    assert sum(pauses) == 0


def test_a_runtime_may_take_longer_than_any_other_answer(gateway, monkeypatch):
    def slow_code(method, params):
        if method == "state_getStorage" and params[0] == CODE:
            time.sleep(0.3)
        elif method == "state_getStorageHash":
            for name in ("FIRST_SECONDS", "LATER_SECONDS"):
                monkeypatch.setattr(client, name, 0.2)

    gateway.before_call = slow_code
    assert code_at(gateway.url)
    assert sum(CODE in str(message) for message in gateway.messages) == 2


def short_batches(message):
    if isinstance(message, list) and len(message) > 2:
        error = {"code": -32010, "message": "The batch request was too large"}
        return 200, {}, json.dumps({"jsonrpc": "2.0", "id": None, "error": error})
    return None


def small_replies(method, params):
    if method == "state_queryStorageAt" and len(params[0]) > 5:
        raise RpcError(-32008, "Response is too big")


def common_methods(method, params):
    if method in ("state_queryStorageAt", "state_getStorageHash"):
        raise RpcError(-32601, "Method not found")


@pytest.mark.parametrize(
    ("hook", "limit"),
    [
        ("before_message", short_batches),
        ("before_message", lambda message: isinstance(message, list) and (400, {}, "No batches")),
        ("before_message", lambda message: len(str(message)) > 2000 and (413, {}, "Too large")),
        ("before_call", small_replies),
        ("before_call", common_methods),
    ],
    ids=["short batches", "no batches", "small requests", "small replies", "few methods"],
)
def test_a_nodes_limits_change_no_result(node, gateway, hook, limit):
    setattr(gateway, hook, limit)
    accounts = len(node.query_map("System", "Account"))
    assert rehearse(gateway.url) == (2 * UNIT, accounts)
    pay(node)
    assert rehearse(gateway.url) == (3 * UNIT, accounts)


def test_a_large_map_is_read_whole_in_few_requests(node, gateway):
    account = node.query("System", "Account", ["//Dave"])
    node.seed_map("System", "Account", {n.to_bytes(32): account for n in range(2500)})
    with Node.fork(gateway.url) as forked:
        gateway.messages.clear()
        assert forked.query_map("System", "Account") == node.query_map("System", "Account")
    assert len(gateway.messages) < 15


def test_a_discarded_state_is_explained(gateway):
    gateway.before_call = refusing(1, RpcError(4003, "Client error: State already discarded"))
    with pytest.raises(NodeError, match=r"state of block 1\. Fork from an archive node"):
        rehearse(gateway.url)


def test_a_slow_read_shows_its_progress(gateway, monkeypatch, run, capsys):
    monkeypatch.setattr(fork, "_SECONDS_BETWEEN_NEWS", 0.001)
    rehearse(gateway.url)
    assert f"Reading block 1 from {gateway.url}: " in capsys.readouterr().err


def databases(cache):
    return len(list((cache / "forks").glob("*.sqlite")))


def test_old_heads_leave_the_cache_and_a_pinned_block_stays(node, gateway, own_cache):
    pinned = node.head.hash
    first = rehearse(gateway.url)
    assert rehearse(gateway.url, pinned) == first
    for _ in range(fork_cache.KEPT_HEADS + 2):
        node.advance()
        rehearse(gateway.url)
    assert databases(own_cache) == fork_cache.KEPT_HEADS + 1
    gateway.close()
    assert rehearse(gateway.url, pinned) == first


def test_a_full_cache_drops_what_was_used_longest_ago(node, gateway, own_cache, monkeypatch):
    with Node.fork(gateway.url, 1) as in_use:
        monkeypatch.setattr(fork_cache, "MOST_BYTES", 0)
        node.advance()
        assert rehearse(gateway.url, 2)[0] == 2 * UNIT
        assert databases(own_cache) == 1
        pay(in_use)
        assert in_use.balance("//Poor") == 2 * UNIT


def test_a_database_that_holds_the_runtime_itself_needs_no_node(node, gateway, own_cache):
    """The first release wrote no marks and no reads, and kept the runtime with the other keys."""
    before = rehearse(gateway.url, node.head.hash)
    (path,) = (own_cache / "forks").glob("*.sqlite")
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.executescript("DROP TABLE reads; DELETE FROM answers")
        code = node.state_at(None).get(b":code")
        database.execute("INSERT INTO entries VALUES (?, ?, ?)", (b"", b":code", code))
    for other in (own_cache / "forks").iterdir():
        is_start = not other.suffix and other.stat().st_size < len(code)
        if other != path and not is_start:
            other.unlink()
    gateway.close()
    assert rehearse(gateway.url, node.head.hash) == before


def test_the_setting_pins_the_fixtures_block(node, gateway, pytester):
    pay(node)
    pytester.makepyprojecttoml(f'[tool.chainjig.substrate]\nruntime = "{gateway.url}"\nblock = 1')
    pytester.makepyfile("""
        def test_pinned(substrate_node, fake_node):
            assert (substrate_node.head.number, substrate_node.balance("//Poor")) == (1, 10**12)
            assert fake_node.metadata.data == substrate_node.metadata.data
    """)
    pytester.runpytest_inprocess().assert_outcomes(passed=1)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"runtime": "sample", "block": 5}, "`runtime` must be a node's URL"),
        ({"runtime": "ws://127.0.0.1:1", "block": "5"}, "block must be a block's number"),
        ({"runtime": "ws://127.0.0.1:1", "block": -1}, "block must be a block's number"),
    ],
)
def test_a_block_that_pins_nothing_is_refused(settings, tmp_path, values, message):
    settings(**values)
    with pytest.raises(InputError, match=message):
        Project(tmp_path)
