"""A provider's URL holds a key, and its node may say anything. Neither may reach a report."""

import json
import logging
import socket

import pytest

from chainjig.core.cache import digest
from chainjig.core.errors import InputError
from chainjig.server.jsonrpc import RpcError
from chainjig.server.loopback import Server
from chainjig.substrate import DispatchError, FakeNode, Metadata, Node, NodeError
from chainjig.substrate.client import Client

KEY = "k3yOfTheProvider0123456789"
CLEAR_SCREEN = "\x1b[2J"


@pytest.fixture
def nobody():
    """A port of ours on which nothing listens."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield unused.getsockname()[1]


@pytest.fixture
def provider(node, request):
    """The sample's node behind a keyed URL. `answers` replace those of the node."""

    def start(scheme="http", **answers):
        def answer(method, params, caller):
            if isinstance(found := answers.get(method), RpcError):
                raise found
            return found or node.harness.serve().answer(method, params, None)

        server = Server(answer, path=f"/v2/{KEY}")
        request.addfinalizer(server.close)
        return f"{scheme}://127.0.0.1:{server.port}/v2/{KEY}"

    return start


@pytest.mark.parametrize("scheme", ["ws", "http"])
def test_debug_logs_hold_no_key(node, caplog, scheme):
    caplog.set_level(logging.DEBUG)
    url = f"{node.url.replace('ws', scheme, 1)}/?apikey={KEY}"
    with Client(url) as client:
        assert client.request("system_name") == "chainjig"
    assert KEY not in caplog.text


@pytest.mark.parametrize("scheme", ["ws", "http"])
@pytest.mark.parametrize("host", ["127.0.0.2", "node.localhost"])
def test_no_name_of_this_machine_goes_through_a_proxy(node, nobody, monkeypatch, scheme, host):
    for name in ("http", "https", "ws", "all"):
        monkeypatch.setenv(f"{name}_proxy", f"http://127.0.0.1:{nobody}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    look_up = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest: look_up("127.0.0.1", *rest))
    with Client(f"{scheme}://{host}:{node.harness.serve().port}") as client:
        assert client.request("system_name") == "chainjig"


@pytest.mark.parametrize("way", ["option", "options", "setting"])
def test_a_report_holds_no_key(pytester, own_cache, nobody, monkeypatch, way):
    def url(name):
        # It is long enough for pytest to cut it short in the middle of the key.
        return f"ws://127.0.0.1:{nobody}/{name}/{KEY * 12}{name}"

    settings = {"metadata": url("a")} | ({"runtime": url("b")} if way == "setting" else {})
    lines = "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())
    pytester.makepyprojecttoml(f"[tool.chainjig.substrate]\n{lines}")
    monkeypatch.setenv("E2E_ENDPOINT", url("c"))
    monkeypatch.setenv("MY_NODE", url("d"))
    pytester.makepyfile("""
        import os
        from chainjig.substrate import FakeNode, Metadata, Node

        def test_real(substrate_node): pass
        def test_fake(fake_node): pass
        def test_sdk(fake_substrate): pass
        def test_endpoint(substrate_url): assert not substrate_url
        def test_node(): Node(os.environ["MY_NODE"], history=0)
        def test_fork(): Node.fork(os.environ["MY_NODE"])
        def test_metadata(): Metadata.load(os.environ["MY_NODE"])
        def test_own_fake(): FakeNode(os.environ["MY_NODE"])
    """)
    runtimes = {"option": "b", "options": "be", "setting": ""}[way]
    options = [f"--runtime={url(name)}" for name in runtimes]
    result = pytester.runpytest_subprocess(*options, "--showlocals", "--junitxml=report.xml")
    result.assert_outcomes(failed=5, errors=4 if way == "options" else 3)
    shown = result.stdout.str() + (pytester.path / "report.xml").read_text()
    assert "could not be reached" in shown
    assert KEY[:12] not in shown


@pytest.mark.parametrize("scheme", ["ws", "http"])
@pytest.mark.parametrize(
    "answer",
    [
        RpcError(-32000, f"{CLEAR_SCREEN}no such key as {KEY}", {"path": f"%2Fv2%2F{KEY}"}),
        RpcError(-32000, f"{'long ' * 57}{KEY}"),
        f"{CLEAR_SCREEN}{'x' * 60}{KEY}",
    ],
    ids=["error", "cut short", "result"],
)
def test_what_a_node_says_is_plain_text_with_no_key(provider, scheme, answer):
    with pytest.raises(NodeError, match="chain_getFinalizedHead") as caught:
        Metadata.load(provider(scheme, chain_getFinalizedHead=answer))
    assert str(caught.value).isprintable()
    assert KEY[:6] not in str(caught.value)


def test_nothing_stored_holds_a_key_that_a_node_repeats(
    provider, node, own_cache, chainjig, project, tmp_path
):
    block = node.head.as_json() | {"servedFor": KEY}
    url = provider(
        system_chain=f"{CLEAR_SCREEN}{KEY}",
        system_properties={"tokenSymbol": "UNIT", "customer": KEY},
        chain_getBlock=block,
    )
    with Node.fork(url) as fork:
        assert fork.name.isprintable()
        assert KEY not in fork.name
    assert chainjig("regen", url, "--out", "chain").exit_code == 0
    files = [path for top in (own_cache / "forks", tmp_path) for path in top.rglob("*")]
    assert {"golden.json", "calls.py"} <= {path.name for path in files}
    assert [p for p in files if p.is_file() and KEY.encode() in p.read_bytes()] == []


def test_forks_of_two_keys_on_one_host_keep_their_own_entries(node, own_cache):
    urls = [f"{node.url}/?apikey={KEY}{n}" for n in (1, 2)]
    for url in urls:
        Node.fork(url).close()
        # This is the name that the first release gave the entry.
        assert (own_cache / "forks" / digest(1, url, None)).is_file()


def test_what_metadata_says_is_plain_text(edit, subtensor, signed):
    version = subtensor.constant("System", "Version") | {"spec_name": CLEAR_SCREEN}
    changed = edit().variant("System", "calls", "remark_with_event", name=CLEAR_SCREEN).done()
    metadata = changed.with_constant("System", "Version", version)
    with pytest.raises(InputError) as unknown:
        metadata.call("System", "nothing")
    with pytest.raises(InputError) as misfit:
        metadata.encode_call("System", CLEAR_SCREEN, [5])
    failed = DispatchError("System.remark", "System", "Odd", CLEAR_SCREEN, None)
    with FakeNode(metadata) as fake:
        texts = [fake.name, repr(metadata), *map(str, (unknown.value, misfit.value, failed))]
    assert all("\\x1b[2J" in text and text.isprintable() for text in texts)
