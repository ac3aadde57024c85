"""These tests read the addresses that an SDK resolves. A client connects only to loopback."""

import asyncio
import json
import os
import struct
import subprocess
from textwrap import dedent

import bittensor
import bittensor_core
import pytest
from bittensor.evm.networks import evm_network

from chainjig.bittensor import Subnet, redirect
from chainjig.substrate import FakeNode
from chainjig.substrate.scale.wire import sized

MAINNET = "wss://entrypoint-finney.opentensor.ai:443"
#: It loads the module by its path, as a launched program does.
PRELUDE = """
import json, runpy, sys
path, url, *arguments = sys.argv[1:]
del sys.argv[1:]
redirect = runpy.run_path(path)["redirect"]
"""


@pytest.fixture
def run_with(tmp_path):
    """Runs a script that prints JSON last, in a new home."""

    def run(python, script, *arguments):
        command = [python, "-c", PRELUDE + dedent(script), redirect.__file__, *map(str, arguments)]
        environment = os.environ | {"HOME": str(tmp_path)}
        done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=200)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return run


def test_named_networks_lead_to_the_latest_open_node(subtensor):
    names = "finney", "test", "archive", "devnet", "local"
    with FakeNode(subtensor) as first:
        assert {bittensor.Client(name).endpoint for name in names} == {first.url}
        assert bittensor.settings.default_fallback_endpoints("finney") == []
        assert bittensor.settings.default_archive_endpoints("finney") == []
        assert evm_network("finney").rpc_url == first.http_url
        assert bittensor.Client(MAINNET).endpoint == MAINNET
        bittensor.settings.NETWORKS["mine"] = "ws://127.0.0.1:1"
        assert bittensor.Client("mine").endpoint == "ws://127.0.0.1:1"
        with FakeNode(subtensor) as second:
            assert bittensor.Client().endpoint == second.url
        assert bittensor.Client().endpoint == first.url


def test_a_default_client_reads_the_tests_chain(fake, monkeypatch):
    async def program():
        client = bittensor.Client()
        assert client.endpoint == fake.url
        async with client:
            return await client.query(bittensor.storage.SubtensorModule.Tempo, [1])

    monkeypatch.delenv("BTCLI_TOKEN_SYMBOLS_CACHE")
    fake.seed("SubtensorModule", "Tempo", [1], 99)
    assert asyncio.run(program()) == 99
    assert not bittensor.config.token_symbols_fresh("finney")


def test_each_test_has_its_own_node_whenever_the_sdk_is_imported(pytester, own_cache, sdk_golden):
    pytester.makepyprojecttoml(
        f"[tool.chainjig.substrate]\nmetadata = {json.dumps(str(sdk_golden))}"
    )
    pytester.makepyfile(f"""
        import pytest

        @pytest.mark.parametrize("again", range(2))
        def test_with_a_node(fake_node, again):
            import bittensor
            assert bittensor.Client().endpoint == fake_node.url

        def test_with_none():
            import bittensor
            assert bittensor.Client().endpoint == {MAINNET!r}
            assert bittensor.settings.default_fallback_endpoints("finney")
    """)
    pytester.runpytest_subprocess().assert_outcomes(passed=3)


def test_a_commit_has_the_sdks_own_payload_and_round(fake):
    def commit(encrypt, block_time):
        uids, schedule = list(range(70)), (100, 0, 7, 360, 5, 105, 1)
        return encrypt(uids, uids[::-1], 5, *schedule, block_time, bytes(range(32)))

    def decrypt(ciphertext):
        boxed = sized(ciphertext) + struct.pack("<Q", redirect.RECORDED_ROUND)
        return bittensor_core.decrypt_with_signature(boxed, redirect.RECORDED_SIGNATURE.hex())

    ours = bittensor_core.get_encrypted_commit_v2
    theirs = ours.__wrapped__
    ciphertext, reveal_round = commit(ours, 12.0)
    assert reveal_round == pytest.approx(commit(theirs, 12.0)[1], abs=20)
    # With blocks of negative length, the SDK's own function aims at the recorded round.
    rounds_per_second = (commit(theirs, 3000.0)[1] - commit(theirs, 0.0)[1]) / 3000
    block_time = 0.0
    while (own := commit(theirs, block_time))[1] != redirect.RECORDED_ROUND:
        block_time += (redirect.RECORDED_ROUND - own[1]) / rounds_per_second
    assert decrypt(ciphertext) == decrypt(own[0])


def test_the_runtime_reveals_a_commit_inside_a_batch(chain):
    subnet = Subnet.create(chain, miners=2)
    (validator,), (_, miner) = subnet.validators, subnet.miners
    # This runtime knows only the payload that has no hotkey.
    payload = struct.pack("<BHBHQ", 4, miner.uid, 4, 65535, 0)
    args = {"netuid": subnet.netuid, "commit": redirect.encrypt(bittensor_core, payload)}
    call = "SubtensorModule", "commit_crv3_weights", args | {"reveal_round": 35_000_000}
    chain.submit(validator.hotkey, "Utility", "batch", calls=[call])
    assert validator.weights == {}
    subnet.run_epochs(2)
    assert (validator.weights, miner.incentive) == ({miner.uid: 65535}, 1)


@pytest.mark.parametrize("version", ["9", "10"])
@pytest.mark.parametrize("first", ["pass", "import bittensor"])
def test_older_sdks_resolve_to_the_node(sdk_python, run_with, version, first):
    script = f"""
        {first}
        end = redirect(lambda: url)
        import bittensor as bt
        from bittensor.core import settings

        def resolve(network):
            return bt.Subtensor.setup_config(network, bt.Subtensor.config())[0]

        found = [resolve(name) for name in [None, *settings.NETWORKS]]
        found += [settings.FINNEY_ENTRYPOINT, bt.Subtensor.config().subtensor.chain_endpoint]
        spelt_out = resolve({MAINNET!r})
        look_up = bt.utils.networking.get_external_ip
        ip = look_up() if look_up.is_redirected else None
        end()
        print(json.dumps([list(set(found)), spelt_out, ip, resolve(None)]))
    """
    url = "ws://127.0.0.1:1"
    assert run_with(sdk_python(version), script, url) == [[url], MAINNET, "127.0.0.2", MAINNET]


@pytest.mark.parametrize("version", ["9", "10"])
def test_each_synapse_keeps_its_own_headers(sdk_python, run_with, version):
    script = """
        import bittensor as bt

        class Question(bt.Synapse):
            text: str

        class Exam(Question):
            marks: int

        def headers():
            return [sorted(m.to_headers()) for m in (Question(text=""), Exam(text="", marks=1))]

        before = headers()
        redirect(lambda: url)
        print(json.dumps([headers() == headers() == before, before[0] != before[1]]))
    """
    assert run_with(sdk_python(version), script, "ws://127.0.0.1:1") == [True, True]


def test_sdk_9_sets_weights_that_the_runtime_reveals(chain, sdk_python, run_with, tmp_path):
    subnet = Subnet.create(chain, miners=2, netuid=5, tempo=20)
    (validator,) = subnet.validators
    validator.write_wallet(tmp_path / ".bittensor/wallets")
    script = """
        redirect(lambda: url)
        import bittensor as bt
        with bt.Subtensor(url) as subtensor:
            done = subtensor.set_weights(bt.Wallet(), 5, [2, 3], [1, 3], wait_for_inclusion=True)
        print(json.dumps(done))
    """
    is_done, message = run_with(sdk_python("9"), script, chain.url)
    assert is_done, message
    assert validator.weights == {}
    subnet.run_epochs(2)
    assert [miner.incentive for miner in subnet.miners] == pytest.approx([0.25, 0.75], abs=1e-3)


def test_sdk_10_signs_with_a_wallet_and_encrypts_to_the_pulse(
    chain, sdk_python, run_with, tmp_path
):
    (validator,) = Subnet.create(chain).validators
    validator.write_wallet(tmp_path / ".bittensor/wallets")
    script = """
        redirect(lambda: url)
        import bittensor as bt, bittensor_drand
        from bittensor.core.extrinsics.weights import get_encrypted_commit_v2
        hotkey = bt.Wallet().hotkey
        schedule = 0, 0, 0, 360, 5, 5, 1, 12
        commit, _ = get_encrypted_commit_v2([2], [9], 5, *schedule, hotkey.public_key)
        boxed = (len(commit) << 2 | 1).to_bytes(2, "little") + commit + bytes(8)
        payload = bittensor_drand.decrypt_with_signature(boxed, arguments[0])
        print(json.dumps([payload.hex(), hotkey.verify(b"a", hotkey.sign(b"a"))]))
    """
    payload = sized(validator.hotkey.public_key) + struct.pack("<BHBHQ", 4, 2, 4, 9, 5)
    signature = redirect.RECORDED_SIGNATURE.hex()
    assert run_with(sdk_python("10"), script, chain.url, signature) == [payload.hex(), True]
