import asyncio
import json
import socket
import threading

import pytest
import requests
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

from chainjig.core.errors import InputError
from chainjig.core.threads import check_stop, stoppable
from chainjig.server import jsonrpc, loopback
from chainjig.server.jsonrpc import HangUp, RpcError
from chainjig.server.loopback import MAX_REQUEST_SIZE, Server


def service(method, params, connection):
    if method == "refuse":
        raise RpcError(7, "No", "never")
    if method == "hang_up":
        raise HangUp
    if method == "subscribe":
        connection.notify("news", [1])
    return 1 / 0 if method == "crash" else params


@pytest.fixture
def server():
    server = Server(service, path="/api")
    yield server
    server.close()


def request(method="echo", **fields):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": [5]} | fields


def post(server, body, path="/api", method="POST", **headers):
    with requests.Session() as session:
        session.trust_env = False
        data = body if isinstance(body, str | bytes) else json.dumps(body)
        url = f"http://127.0.0.1:{server.port}{path}"
        return session.request(method, url, data=data, headers=headers, timeout=10)


def websocket(server, **options):
    return connect(f"ws://127.0.0.1:{server.port}/api", proxy=None, **options)


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("{", -32700),
        (b"\xff\xfe\xfd", -32700),
        pytest.param("[" * 100_000, -32700, id="deep"),
        ('{"jsonrpc": "2.0", "method": "echo", "id": NaN}', -32700),
        ([], -32600),
        (5, -32600),
        (request(jsonrpc="1.0"), -32600),
        (request(method=5), -32600),
        (request(id=[1]), -32600),
        (request(params="x"), -32602),
        (request("crash"), -32603),
        (request("refuse"), 7),
    ],
)
def test_a_bad_request_gets_its_error_and_the_server_goes_on(server, body, code):
    assert post(server, body).json()["error"]["code"] == code
    with websocket(server) as client:
        client.send(body if isinstance(body, str | bytes) else json.dumps(body))
        assert json.loads(client.recv(10))["error"]["code"] == code
        client.send(json.dumps(request()))
        assert json.loads(client.recv(10)) == {"jsonrpc": "2.0", "id": 1, "result": [5]}


def test_a_batch_answers_all_but_its_notifications(server):
    quiet = {"jsonrpc": "2.0", "method": "echo"}
    replies = post(server, [request(id="a"), quiet, 5, request("refuse", id=None)]).json()
    assert [(reply["id"], reply.get("result")) for reply in replies] == [
        ("a", [5]),
        (None, None),
        (None, None),
    ]
    assert replies[2]["error"] == {"code": 7, "message": "No", "data": "never"}
    assert post(server, [quiet]).status_code == 204


def test_a_reply_comes_before_its_notifications(server):
    with websocket(server) as client:
        client.send(json.dumps(request("subscribe")))
        assert [json.loads(client.recv(10)).get("method") for _ in range(2)] == [None, "news"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.com"},
        {"Host": "127.0.0.1.example.com"},
        {"Host": "[bad"},
        {"Origin": "https://example.com"},
        {"Origin": "http://localhost.example.com"},
        {"Origin": "http://notlocalhost"},
        {"Origin": "null"},
    ],
)
def test_a_host_or_origin_that_is_not_loopback_is_refused(server, headers):
    assert post(server, request(), **headers).status_code in (400, 403)
    if "Origin" in headers:
        with pytest.raises(InvalidStatus, match="403"):
            websocket(server, origin=headers["Origin"])


@pytest.mark.parametrize("origin", ["http://localhost:5173", "http://[::1]", "https://127.0.0.1"])
def test_a_page_on_loopback_may_call(server, origin):
    for method in ("OPTIONS", "POST"):
        response = post(server, request(), method=method, Origin=origin)
        assert (response.ok, response.headers["Access-Control-Allow-Origin"]) == (True, origin)


def test_other_paths_methods_and_sizes_are_refused(server):
    assert post(server, request(), path="/").status_code == 404
    assert post(server, request(), method="GET").status_code == 405
    assert post(server, b" " * (MAX_REQUEST_SIZE + 1)).status_code == 413
    assert post(server, request(params=["x" * 3_000_000])).ok


def test_connections_can_be_dropped(server):
    with pytest.raises(requests.ConnectionError):
        post(server, request("hang_up"))
    for drop in (lambda client: client.send(json.dumps(request("hang_up"))), None):
        with websocket(server) as client:
            drop(client) if drop else server.drop_connections()
            with pytest.raises(ConnectionClosedError):
                client.recv(10)
    assert post(server, request()).ok


def test_closing_ends_open_connections_and_frees_the_port(server):
    with pytest.raises(InputError, match=f"Cannot listen on port {server.port}: .*in use"):
        Server(service, port=server.port)
    with websocket(server) as client:
        server.close()
        with pytest.raises(ConnectionClosedError):
            client.recv(10)
    Server(service, port=server.port).close()


def spin():
    while True:
        check_stop()


@pytest.mark.parametrize("work", [spin, lambda: stoppable(lambda: threading.Event().wait(60))])
@pytest.mark.parametrize("over", ["http", "ws"])
def test_closing_ends_a_request_that_would_go_on(work, over):
    began, ended = threading.Event(), threading.Event()

    def endless(*request):
        began.set()
        try:
            work()
        finally:
            ended.set()

    server, body = Server(endless, path="/api"), json.dumps(request())
    with websocket(server) as client, socket.create_connection(("127.0.0.1", server.port)) as raw:
        if over == "ws":
            client.send(body)
        else:
            head = f"POST /api HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(body)}\r\n\r\n"
            raw.sendall(f"{head}{body}".encode())
        assert began.wait(30)
        server.close()
    assert ended.wait(30)


def test_closing_ends_a_batch_between_its_requests():
    answered = []

    def closing(*request):
        answered.append(server.close())

    server = Server(closing, path="/api")
    with pytest.raises(requests.ConnectionError):
        post(server, [request()] * 50)
    assert len(answered) == 1


def test_a_batch_whose_reply_is_too_large_is_refused(server, monkeypatch):
    monkeypatch.setattr(jsonrpc, "MAX_BATCH_REPLY_SIZE", 1000)
    assert post(server, [request()] * 100).json()["error"]["code"] == -32011


class Holding(Server):
    """It holds each slow request for a moment, as a node does for a client that polls."""

    def hold(self, method, params, caller):
        if method != "slow":
            return None
        turn = asyncio.get_running_loop().create_future()
        self.later(0.02, lambda: self.resume(turn))
        return turn


@pytest.mark.parametrize("kind", [Server, Holding])
def test_a_client_that_does_not_read_waits_and_then_gets_every_answer(kind):
    answered = []

    def large(method, params, connection):
        answered.append(method)
        return "x" * 2**20

    server = kind(large, path="/api")
    with websocket(server, max_size=None, max_queue=1) as client:
        for number in range(200):
            client.send(json.dumps(request("slow", id=number)))
        # Other clients are served meanwhile.
        assert all(post(server, request()).ok for _ in range(20))
        assert answered.count("slow") < 100
        ids = [json.loads(client.recv(30))["id"] for _ in range(200)]
        assert (ids if kind is Server else sorted(ids)) == list(range(200))
    server.close()


def test_a_subscriber_that_does_not_read_is_dropped(monkeypatch):
    monkeypatch.setattr(loopback, "MAX_BACKLOG", 2**22)
    subscribers = []
    server = Server(lambda method, params, caller: subscribers.append(caller), path="/api")
    with websocket(server, max_size=None, max_queue=1, close_timeout=0) as client:
        client.send(json.dumps(request()))
        client.recv(10)
        for _ in range(100):
            subscribers[0].notify("news", ["x" * 2**20])
        assert not subscribers[0].is_open
    assert post(server, request()).ok
    server.close()
