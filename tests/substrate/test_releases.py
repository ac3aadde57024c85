"""A server on loopback stands in for the place where Subtensor's releases are published."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from chainjig import ChainjigError, InputError
from chainjig.substrate import Metadata
from chainjig.substrate.project import Project
from chainjig.substrate.sources import open_source

CODE = b"\0asm, or so it starts"


def release(code):
    digest = json.dumps({"sha256": "0x" + hashlib.sha256(code).hexdigest()}).encode()
    # The real server also redirects each request for a file.
    return {"/v9/subtensor-digest.json": digest, "/v9/subtensor.wasm": "/blob", "/blob": code}


@pytest.fixture
def files(monkeypatch):
    """What each path gives: bytes, a path to go to instead, or a status."""
    files = release(CODE)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            found = files.get(self.path, 404)
            self.send_response({bytes: 200, str: 302, int: found}[type(found)])
            if isinstance(found, str):
                self.send_header("Location", found)
            self.end_headers()
            if isinstance(found, bytes):
                self.wfile.write(found)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("CHAINJIG_SUBTENSOR_RELEASES", f"http://127.0.0.1:{server.server_port}")
        yield files
        server.shutdown()


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CHAINJIG_CACHE", str(tmp_path / "cache"))


def test_a_release_is_fetched_once(files):
    assert open_source("subtensor@9").code == CODE
    files.clear()
    assert open_source("subtensor@v9").code == CODE


def test_the_setting_takes_a_release(sample_code, files, project, tmp_path):
    files |= release(sample_code)
    project("pyproject.toml", '[tool.chainjig.substrate]\nruntime = "subtensor@9"')
    assert Project(tmp_path).metadata().runtime_version.spec_version == 900
    assert Project(tmp_path).pulled_files(open_source("subtensor@9"), None).keys() == {
        tmp_path / "metadata.scale",
        tmp_path / "runtime.wasm",
    }


@pytest.fixture(scope="module")
def sample_code():
    """It is loaded before the cache moves, so that it is not compiled again."""
    Metadata.load("sample")
    return open_source("sample").code


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"/blob": CODE + b"!"}, "does not have the SHA-256"),
        ({"/blob": 503}, r"did not give it \(HTTP status 503\)"),
        ({"/v9/subtensor.wasm": "/v9/subtensor.wasm"}, "did not give it"),
        ({"/v9/subtensor-digest.json": b"<html>"}, "gives no SHA-256"),
        ({"/v9/subtensor-digest.json": b'{"sha256": null}'}, "gives no SHA-256"),
        ({"/v9/subtensor-digest.json": 404}, "has no subtensor-digest.json for subtensor@9"),
    ],
)
def test_a_bad_download_is_not_kept(files, change, message):
    files |= change
    with pytest.raises(ChainjigError, match=message):
        open_source("subtensor@9")
    files |= release(CODE)
    assert open_source("subtensor@9").code == CODE


@pytest.mark.parametrize("name", ["subtensor@", "subtensor@latest", "subtensor@9/../8"])
def test_a_bad_name(files, name):
    with pytest.raises(InputError, match="named by its spec version"):
        open_source(name)
