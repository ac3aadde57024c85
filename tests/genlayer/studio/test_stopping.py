"""A server that is closed in the middle of a long request."""

import json
import signal
import socket
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from chainjig.genlayer.client.session import session
from chainjig.genlayer.sdk.calldata import encode

#: Far less than any of these requests would take.
PATIENCE = 60
SLOW = """
    class Slow(gl.Contract):
        def __init__(self, how):
            if how == "loop":
                gl.trace("begun")
                while True:
                    pass
            gl.eq_principle.strict_eq(lambda: gl.nondet.exec_prompt("?"))
"""


@pytest.fixture
def begin(needs, source):
    """Sends a batch of deploys that do not end, and gives the open connection."""
    rlp = needs("rlp")

    def begin(url, how):
        data = rlp.encode([source(SLOW).encode(), encode({"args": [how]})]).hex()
        call = {"type": "deploy", "from": "0x" + "11" * 20, "data": data}
        body = json.dumps([{"jsonrpc": "2.0", "id": 1, "method": "gen_call", "params": [call]}] * 5)
        client = socket.create_connection(("127.0.0.1", urlsplit(url).port))
        head = f"POST /api HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(body)}"
        client.sendall(f"{head}\r\n\r\n{body}".encode())
        return closing(client)

    return begin


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")
@pytest.mark.parametrize("how", ["SIGTERM", "SIGINT"])
def test_the_command_ends_during_an_endless_contract(begin, tmp_path, how):
    command = [Path(sys.executable).with_name("chainjig"), "studio", "--port", "0"]
    command += ["--time-limit", "1000"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, cwd=tmp_path
    ) as server:
        try:
            with begin(server.stdout.readline().strip(), "loop"):
                assert "begun\n" in iter(server.stderr.readline, "")
                server.send_signal(getattr(signal, how))
                assert server.wait(PATIENCE) == 0
        finally:
            server.kill()


def test_a_run_ends_while_its_network_waits_for_an_llm(begin, llm, start_run):
    asked, released = threading.Event(), threading.Event()
    llm(lambda request: asked.set() or (released.wait(10 * PATIENCE) and "late"))
    run = start_run(nondet="live", nondet_timeout=1000)
    try:
        with begin(session().embedded_url(), "ask"):
            assert asked.wait(PATIENCE)
            run.cleanup.close()
            assert "chainjig server" not in [thread.name for thread in threading.enumerate()]
            assert session().embedded.state.accounts == {}
    finally:
        released.set()
