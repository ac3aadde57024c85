"""The real node against Chopsticks, on one genesis and through one client; and how it scales.

It needs Node.js 22. With CHAINJIG_TEST_RUNTIMES it runs on Kusama's runtime; without, on the
sample.
"""

import contextlib
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import Scratch, is_long_run, plot, report

from chainjig.substrate import Node, NodeError
from chainjig.substrate.client import Client
from chainjig.substrate.scale.wire import to_hex

PACKAGES = "@acala-network/chopsticks@1.5.1", "@polkadot/api@16.5.6"
RUNTIMES = os.environ.get("CHAINJIG_TEST_RUNTIMES")
KUSAMA = RUNTIMES and Path(RUNTIMES, "kusama_runtime-v2000002.compact.compressed.wasm")
ROUNDS = 3


def raw_spec(source):
    """With the development accounts in it, and no boot nodes."""
    with Node(source) as node:
        state = node.state_at(None)
        top = {to_hex(key): to_hex(state.get(key)) for key in state.keys()}  # noqa: SIM118
        properties = {"tokenDecimals": 12, "tokenSymbol": "UNIT"} | node.harness.backend.properties
    genesis = {"raw": {"top": top, "childrenDefault": {}}}
    return json.dumps(
        {"id": "bench", "name": "bench", "properties": properties, "genesis": genesis}
    )


@contextlib.contextmanager
def started(scratch, command):
    """Gives the node's URL, and the seconds until it had answered with its runtime's version."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, start = f"ws://127.0.0.1:{port}", time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    command = [*command, "--port", str(port)]
    with subprocess.Popen(command, cwd=scratch.folder, env=scratch.env, **quiet) as process:
        try:
            while True:
                with contextlib.suppress(NodeError), Client(url) as client:
                    client.request("state_getRuntimeVersion")
                    break
                if process.poll() is not None:
                    sys.exit(f"{command} ended with {process.returncode}")
                time.sleep(0.01)
            yield url, time.perf_counter() - start
        finally:
            process.terminate()


def against_chopsticks(scratch, source):
    scratch.write("package.json", "{}")
    scratch.run("npm", "install", "--ignore-scripts", "--prefer-offline", *PACKAGES)
    scratch.write("spec.json", raw_spec(source))
    shutil.copy(Path(__file__).with_name("substrate_client.mjs"), scratch.folder)
    chopsticks = ["node", "node_modules/.bin/chopsticks", "--chain-spec", "spec.json"]
    chopsticks += ["--host", "127.0.0.1", "--build-block-mode", "Instant"]
    ours = [Path(sys.executable).with_name("chainjig"), "node", "spec.json"]
    with started(scratch, ours):
        pass

    def measure(command, blocks, transfers):
        with started(scratch, command) as (url, start):
            times = scratch.run("node", "substrate_client.mjs", url, str(blocks), str(transfers))
        return json.loads(times.splitlines()[-1]) | {"start": start}

    pairs = [(measure(ours, 201, 41), measure(chopsticks, 3, 3)) for _ in range(ROUNDS)]
    for name, key, target in (
        ("an empty block", "block", 1000),
        ("a transfer until included", "transfer", 60),
        ("a warm start", "start", 8),
    ):
        we, they = (statistics.median(pair[side][key] for pair in pairs) for side in (0, 1))
        ratio = f"{they / we:,.0f}" if they / we >= 10 else f"{they / we:.2f}"
        figure = f"{we * 1000:.1f} ms against {they * 1000:,.0f}, {ratio} times as fast"
        plot(f"Substrate: {name}, against Chopsticks", they / we)
        met, is_headline = they / we >= target, key == "block"
        yield report(
            f"{name}, against Chopsticks", figure, f"{target:,} times", met, headline=is_headline
        )


def scaling(source):
    def with_keys(count):
        node = Node(source)
        account = node.query("System", "Account", ["//Dave"])
        node.seed_map("System", "Account", {n.to_bytes(32): account for n in range(count)})
        node.advance(50)
        return node

    def block_time(node):
        start = time.process_time()
        node.advance(100)
        return (time.process_time() - start) / 100

    nodes = with_keys(1000), with_keys(100_000)
    rounds = [tuple(map(block_time, nodes)) for _ in range(15)]
    small, large = map(statistics.mean, zip(*rounds, strict=True))
    figure = f"{large * 1000:.2f} ms against {small * 1000:.2f}, {large / small:.2f} times"
    yield report("a block at 100,000 keys and at 1,000", figure, "about 1", large / small < 1.25)
    blocks = 100_000 if is_long_run() else 5000
    program = f"from chainjig.substrate import Node; Node({str(source)!r}).advance({blocks})"
    with subprocess.Popen([sys.executable, "-c", program]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    peak = usage.ru_maxrss / 1024
    yield report(
        f"peak memory of {blocks:,} blocks",
        f"{peak:.0f} MB",
        "under 1 GB",
        not status and peak < 1000,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        source = KUSAMA or "sample"
        results = list(against_chopsticks(Scratch(folder), source))
        results += scaling(source)
    sys.exit(not all(results))
