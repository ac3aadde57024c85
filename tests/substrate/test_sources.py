import importlib
import json
import socket
import sys
import threading

import pytest

from chainjig.core.errors import InputError, UnsupportedError
from chainjig.server.loopback import Server
from chainjig.substrate import Metadata, NodeError, client
from chainjig.substrate.runtime.code import COMPRESSED_MAGIC
from chainjig.substrate.scale.wire import sized
from chainjig.substrate.sources import open_source

FORMS = {
    "binary": lambda data: data,
    "with a length": sized,
    "as a runtime gives it": lambda data: b"\1" + sized(data),
    "hex": lambda data: f"0x{data.hex()}\n".encode(),
    "bare upper-case hex in lines": lambda data: data.hex("\n", -40).upper().encode(),
    "hex from PowerShell": lambda data: f"0x{data.hex()}\r\n".encode("utf-16"),
    "quoted": lambda data: json.dumps(f"0x{data.hex()}").encode("utf-8-sig"),
    "reply": lambda data: json.dumps({"jsonrpc": "2.0", "result": f"0x{data.hex()}"}).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_metadata_loads_from_each_form(subtensor, project, form):
    assert Metadata.load(project("metadata", FORMS[form](subtensor.data))).data == subtensor.data


@pytest.mark.parametrize("form", FORMS)
def test_a_file_that_was_cut_short_says_so(subtensor, project, form):
    with pytest.raises(InputError, match=r"Cannot use metadata: .*cut short"):
        Metadata.load(project("metadata", FORMS[form](subtensor.data)[:100_000]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"\xff\xfe\xfd" * 9, "it is not metadata"),
        (b"metadata is elsewhere", "it is not metadata"),
        (b"[1]", "it is not metadata"),
        (b'{"error": {"code": -32601}}', "a node's error reply"),
        (b'{"genesis": {"stateRootHash": "0x00"}}', "no runtime in its genesis"),
        (b'{"genesis": {"raw": {"top": {"0x3a636f6465": "0x1234"}}}}', "not WebAssembly"),
        (b"meta\x0f" + b"\xfe\xff\xff\xff", "beyond the data"),
        (b"\0asm\1\0\0\0", "no Substrate runtime: it lacks Core_version"),
        (b"\0asm\1\0\0\0\1\x7f", "WebAssembly is damaged"),
        (COMPRESSED_MAGIC + b"junk", "compressed code is damaged"),
    ],
)
def test_a_file_of_no_use_names_the_cause(project, own_cache, content, message):
    with pytest.raises(InputError, match=f"Cannot use thing: .*{message}"):
        Metadata.load(project("thing", content))


def test_a_missing_file_and_an_old_version_are_clear(project, packaged_metadata):
    with pytest.raises(InputError, match=r"Cannot read nothing\.scale: No such file"):
        Metadata.load("nothing.scale")
    with pytest.raises(UnsupportedError, match="metadata version 13"):
        Metadata.load(packaged_metadata["v13/polkadot"])


def test_code_that_unpacks_without_end_is_refused(project, own_cache):
    zstd = importlib.import_module(
        "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    )
    bomb = COMPRESSED_MAGIC + zstd.compress(b"\0asm" + bytes(60 * 2**20))
    with pytest.raises(InputError, match="more than 50 MiB"):
        Metadata.load(project("bomb.wasm", bomb))


def test_a_changed_file_is_read_again(subtensor, edit, project):
    Metadata.load(project("metadata", subtensor.data))
    project("metadata", edit().add_call("Balances", "new").done().data)
    assert Metadata.load("metadata").call("Balances", "new").number == 200


def test_a_runtime_and_a_node_give_their_metadata(node, fake, project):
    for code in (open_source("sample").code, f"0x{open_source('sample').code.hex()}"):
        assert Metadata.load(project("runtime.wasm", code)).data == node.metadata.data
    for chain in (node, fake):
        for url in (chain.url, chain.http_url):
            assert Metadata.load(url).data == chain.metadata.data


@pytest.mark.parametrize("scheme", ["ws", "http"])
def test_a_silent_or_absent_node_is_named_without_its_secrets(scheme, monkeypatch):
    monkeypatch.setattr(client, "FIRST_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        place = f"127.0.0.1:{listener.getsockname()[1]}"
        url = f"{scheme}://user:secret@{place}/secret?key=secret"
        with pytest.raises(NodeError, match=f"at {scheme}://{place} was silent") as silent:
            Metadata.load(url)
    with pytest.raises(NodeError, match="could not be reached") as absent:
        Metadata.load(url)
    assert "secret" not in f"{silent.value} {absent.value}"


def test_a_node_that_stops_answering_refuses_or_talks_nonsense(fake, monkeypatch):
    fake.fail_next("state_call", message="Not on your plan")
    with pytest.raises(NodeError, match=r"refused state_call: .*Not on your plan"):
        Metadata.load(fake.url)
    monkeypatch.setattr(client, "PAUSES", [0])
    monkeypatch.setattr(client, "LATER_SECONDS", 0.2)
    released = threading.Event()
    for answer, message in ((lambda: 5, "with 5, unlike a node"), (released.wait, "was silent")):
        server = Server(
            lambda method, *_, answer=answer: fake.head.hash if "chain" in method else answer()
        )
        with pytest.raises(NodeError, match=message):
            Metadata.load(f"ws://127.0.0.1:{server.port}")
        released.set() if message == "was silent" else None
        server.close()
