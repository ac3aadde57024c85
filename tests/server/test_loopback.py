import json

import pytest
import requests
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

from chainjig.core.errors import InputError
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
