"""`chainjig node` and `pull`."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from chainjig.substrate import Metadata, Node
from chainjig.substrate.sources import open_source
from chainjig.substrate.tools.bindings.emit import MARK

NODE = [Path(sys.executable).with_name("chainjig"), "node"]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_node_builds_blocks_on_its_timer_until_it_is_stopped(settings, socket_to, ending):
    settings(runtime="sample")
    command = [*NODE, "--port", "0", "--block-time", "0.01"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.url = process.stdout.readline().strip()
            assert process.url.startswith("ws://127.0.0.1:")
            socket = socket_to(process)
            socket.ask("chain_subscribeNewHeads")
            first, second = (int(socket.news()["number"], 16) for _ in range(2))
            assert second == first + 1
            now = Metadata.load(process.url).storage("Timestamp", "Now")
            stored = socket_to(process).ask("state_getStorage", f"0x{now.key().hex()}")
            assert now.decode(bytes.fromhex(stored[2:])) > (time.time() - 600) * 1000
        finally:
            process.send_signal(ending)
        assert process.wait(30) == 0


def test_a_node_that_cannot_start_says_why(project, fake):
    project("patch.json", "{")
    for args, words in (
        ([], "needs a runtime"),
        (["patch.json"], "damaged or cut short"),
        (["sample", "--patch", "patch.json"], "Cannot read patch.json as JSON"),
        (["sample", "--port", str(fake.harness.serve().port)], "Cannot listen on port"),
    ):
        done = subprocess.run([*NODE, *args], capture_output=True, text=True, timeout=60)
        assert (done.returncode, words in done.stderr) == (2, True), done.stderr


def test_pull_saves_what_the_other_commands_take(chainjig, project, node):
    assert chainjig("pull", node.url).stdout.split() == ["metadata.scale", "runtime.wasm"]
    assert Path("runtime.wasm").read_bytes() == open_source("sample").code
    assert chainjig("codegen", "runtime.wasm", "--out", "chain").exit_code == 0
    for source in "metadata.scale", node.url, node.http_url:
        assert chainjig("drift", source, "--bindings", "chain").exit_code == 0
    assert chainjig("record", "runtime.wasm").exit_code == chainjig("replay").exit_code == 0


def test_pull_follows_the_settings_and_loses_no_file(chainjig, project, settings, fake):
    settings(metadata="chain/subtensor.scale")
    assert chainjig("pull", fake.url).stdout.split() == ["chain/subtensor.scale"]
    assert Metadata.load("chain/subtensor.scale").data == fake.metadata.data
    mine = project("runtime.wasm", "mine")
    assert (chainjig("pull", "sample").exit_code, mine.read_text()) == (2, "mine")
    assert Metadata.load("chain/subtensor.scale").data == fake.metadata.data


def test_pull_says_so_if_the_tests_would_not_use_what_it_saved(chainjig, settings):
    settings(metadata="metadata.scale", runtime="sample")
    said = chainjig("pull", "sample").stderr
    assert "`runtime` names something else: set it to 'runtime.wasm'" in said
    assert "`metadata`" not in said


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("codegen", "chain/calls.py"),
        ("regen", "chain/_metadata.py"),
        ("regen", "golden.json"),
        ("record", "shape_corpus/corpus.json"),
    ],
)
def test_no_command_replaces_a_file_of_a_later_format(chainjig, settings, project, command, name):
    later = f"{MARK}\n# Format 2, signed\n" if name.endswith(".py") else '{"chainjig_format": 2}'
    settings(bindings="chain", golden="golden.json")
    path = project(name, later)
    refused = chainjig(command, "sample")
    assert (refused.exit_code, "has format 2" in refused.stderr) == (2, True)
    written = {file for file in Path.cwd().rglob("*.*") if file.name != "pyproject.toml"}
    assert (written, path.read_text()) == ({path}, later)


def test_a_node_starts_with_a_subnet_and_its_wallets(runtime_file, tmp_path):
    import bittensor

    options = ["--port", "0", "--subnet", "7", "--miners", "2", "--wallets", tmp_path]
    command = [*NODE, runtime_file("subtensor"), *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            with Node.fork(process.stdout.readline().strip()) as fork:
                hotkeys = dict(fork.query_map("SubtensorModule", "Keys", [7]))
        finally:
            process.terminate()
    names = "owner", "validator1", "miner1", "miner2"
    wallets = [bittensor.Wallet(name, path=str(tmp_path)) for name in names]
    assert hotkeys == dict(enumerate(wallet.hotkey.ss58_address for wallet in wallets))


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--miners", "2"], "need --subnet"), (["--subnet", "1"], "needs a Node that runs Subtensor")],
)
def test_a_subnet_that_cannot_be(options, message):
    done = subprocess.run(
        [*NODE, "sample", "--port", "0", *options], capture_output=True, text=True
    )
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
