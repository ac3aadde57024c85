"""A fork of a node that is 100 ms away and whose head moves, against the released commit.

With CHAINJIG_TEST_RUNTIMES the chain is Asset Hub Kusama; without, the sample.
"""

import contextlib
import json
import os
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

from harness import Scratch, report
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from websockets.sync.server import serve

from chainjig.core.files import cache_folder
from chainjig.substrate import Node

RUNTIMES = os.environ.get("CHAINJIG_TEST_RUNTIMES")
ASSET_HUB = "asset-hub-kusama_runtime-v2000002.compact.compressed.wasm"
DELAY = 0.1
LATER_RUNS = 3
FORK = """
import sys, time
from chainjig.substrate import Node
start = time.perf_counter()
with Node.fork(sys.argv[1]) as fork:
    fork.advance()
    print(time.perf_counter() - start)
"""


@contextlib.contextmanager
def far_away(node):
    """Gives the URL of a proxy that delays each answer, and the list of its requests."""
    requests = []

    def relay(client):
        upstream = connect(node.url, max_size=None, proxy=None)
        with upstream, contextlib.suppress(ConnectionClosed):
            for request in client:
                requests.append(request)
                time.sleep(DELAY)
                upstream.send(request)
                # A fork asks one of our own nodes for more than it asks a public one.
                client.send(upstream.recv().replace('"chainjig"', json.dumps("A public node")))

    with serve(relay, "127.0.0.1", 0, max_size=None, compression=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}", requests


def with_no_forks(folder, *, released):
    """Gives a Scratch whose cache has the user's machine code, and nothing of any fork."""
    scratch = Scratch(folder, released=released)
    cache = scratch.folder / "cache"
    cache.mkdir()
    for kind in ("wasm", "substrate"):
        (cache / kind).symlink_to(cache_folder() / kind)
    scratch.env["CHAINJIG_CACHE"] = str(cache)
    return scratch


def main(folder):
    source = Path(RUNTIMES, ASSET_HUB) if RUNTIMES else "sample"
    with Node(source) as node, far_away(node) as (url, requests):

        def run(scratch):
            node.submit("//Dave", "Balances", "transfer_keep_alive", dest="//Eve", value=10**12)
            node.advance(25)
            requests.clear()
            return float(scratch.run(sys.executable, "-c", FORK, url)), len(requests)

        ours = with_no_forks(folder / "ours", released=False)
        first = run(ours)
        later = [run(ours) for _ in range(LATER_RUNS)]
        released = with_no_forks(folder / "released", released=True)
        # The release keeps nothing from one head to the next, but may have to compile the runtime.
        released.run(sys.executable, "-c", FORK, node.url)
        old = run(released)
    seconds, trips = map(statistics.median, zip(*later, strict=True))
    report("a fork's first block, with an empty cache", f"{first[0]:.1f} s, {first[1]} requests")
    return report(
        "the same in a later run, after the head has moved",
        f"{seconds:.1f} s, {trips} requests; the release takes {old[0]:.1f} s, {old[1]} requests",
        "under 2 s",
        seconds < 2,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not main(Path(folder)))
