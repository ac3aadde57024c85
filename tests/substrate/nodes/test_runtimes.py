"""What must hold on every runtime: the packaged one, and those in CHAINJIG_TEST_RUNTIMES."""

import pytest

from chainjig.core.errors import InputError
from chainjig.substrate import DispatchError, InvalidTransactionError, Node, RuntimeCallError
from chainjig.substrate.authoring import genesis
from chainjig.substrate.nodes import backend
from chainjig.substrate.scale.wire import listed
from chainjig.substrate.sources import open_source

AMOUNT = 10**12
# From `calculateStateRoot` in Chopsticks 1.5.1, given each genesis and its state version.
ROOTS = {
    "sample": "0xad0224198565f04f9f7a6120231d310f9280669ec3395b898dd2bb69e1deb87d",
    "subtensor": "0x8893f5a21cd25a82abb7d99f721011721e4aefd06ab7e7a502c3c277aa6e32e7",
    "kusama": "0xa2fb895aecec01f7e66570ccd3a1b6967de82e3b7cdf22bb78c4d3ff2c4a1023",
    "asset-hub": "0xb0c8f70b4bbd4b7ede685cc5c2ad2698e7d5decf7c0a05de230af58bfb09085c",
}


@pytest.fixture(params=["sample", "subtensor", "kusama", "asset-hub"])
def name(request):
    return request.param


@pytest.fixture
def chain(name, runtime_file):
    with Node(name if name == "sample" else runtime_file(name)) as node:
        yield node


def execute(chain, block, extrinsics):
    data = block.header + listed(extrinsics)
    chain.call_runtime(chain.state_at(block.number - 1), "Core_execute_block", data)


def test_the_genesis_root_is_the_one_that_chopsticks_computes(name, chain):
    assert chain.head.state_root == ROOTS[name]


def test_the_runtime_accepts_the_blocks_that_we_build(chain):
    before = chain.balance("//Dave")
    receipt = chain.submit("//Dave", "Balances", "transfer_keep_alive", dest="//Poor", value=AMOUNT)
    assert "Balances.Transfer" in [event.name for event in receipt.events]
    assert chain.balance("//Poor") == AMOUNT
    assert chain.balance("//Dave") == before - AMOUNT - receipt.fee
    with pytest.raises(DispatchError, match=r"InsufficientBalance|FundsUnavailable|Underflow"):
        chain.submit("//Dave", "Balances", "transfer_keep_alive", dest="//Poor", value=before)
    chain.advance(2)
    chain.warp(86_400)
    chain.advance()

    for block in map(chain.block, range(1, 7)):
        execute(chain, block, block.extrinsics)
    with pytest.raises(RuntimeCallError):
        execute(chain, receipt.block, receipt.block.extrinsics[:-1])


def test_sudo_works_with_or_without_the_pallet(chain):
    args = {"source": "//Dave", "dest": "//Poor", "value": AMOUNT}
    chain.sudo("Balances", "force_transfer", **args)
    assert chain.balance("//Poor") == AMOUNT
    with pytest.raises(DispatchError, match=r"InsufficientBalance|FundsUnavailable"):
        chain.sudo("Balances", "force_transfer", **args | {"source": "//Nobody"})


def test_a_bare_subtensor_gets_a_development_genesis(runtime_file, project):
    with Node(project("runtime.wasm", open_source(runtime_file("subtensor")).code)) as node:
        assert node.query("Sudo", "Key") == node.metadata.address("//Alice")
        node.sudo("Balances", "force_transfer", source="//Dave", dest="//Poor", value=AMOUNT)
        assert node.balance("//Poor") == AMOUNT


@pytest.mark.parametrize("name", ["kusama", "asset-hub"])
def test_a_runtime_with_sessions_but_no_preset_gets_an_authority(name, runtime_file, monkeypatch):
    monkeypatch.setattr(genesis, "_DEV_PRESETS", ())
    # A source of its own, as a genesis is cached by that.
    with Node(open_source(runtime_file(name)).code) as node:
        assert node.query("Session", "Validators") == [node.metadata.address("//Alice")]
        node.submit("//Dave", "Balances", "transfer_keep_alive", dest="//Poor", value=AMOUNT)
        assert node.balance("//Poor") == AMOUNT


def test_an_upgrade_fails_if_a_migration_over_several_blocks_does(runtime_file):
    with Node(runtime_file("asset-hub")) as node:
        head = node.advance()
        cursor = {"index": 0, "inner_cursor": None, "started_at": 1}
        node.seed("MultiBlockMigrations", "Cursor", [], {"Active": cursor})
        node.seed("System", "LastRuntimeUpgrade", [], None)
        with pytest.raises(RuntimeCallError, match="migration failed in block 2"):
            node.upgrade(runtime_file("asset-hub"), check_version=False)
        assert node.head == head


def test_an_extrinsic_waits_in_the_pool_for_a_migration(runtime_file, socket_to, signed):
    with Node(runtime_file("asset-hub")) as node:
        node.advance()
        node.seed("MultiBlockMigrations", "Cursor", [], "Stuck")
        socket_to(node).ask("author_submitExtrinsic", extrinsic := signed(node))
        assert bytes.fromhex(extrinsic[2:]) not in node.advance(3).extrinsics
        node.seed("MultiBlockMigrations", "Cursor", [], None)
        assert bytes.fromhex(extrinsic[2:]) in node.advance().extrinsics


def test_submit_gives_up_on_a_migration_that_never_ends(runtime_file, monkeypatch):
    monkeypatch.setattr(backend, "_LONGEST_WAIT", 4)
    with Node(runtime_file("asset-hub")) as node:
        node.advance()
        node.seed("MultiBlockMigrations", "Cursor", [], "Stuck")
        with pytest.raises(InvalidTransactionError, match="migration runs or has failed"):
            node.submit("//Alice", "System", "remark", remark=b"hi")
        assert node.head.number == 6


def test_an_upgrade_fails_if_it_does_not_fit_a_block(runtime_file):
    with Node(runtime_file("subtensor")) as node:
        head = node.advance()
        # A migration of the next version visits each of these.
        entries = {(number.to_bytes(32), 1): 0 for number in range(35_000)}
        node.seed_map("SubtensorModule", "TotalHotkeyAlpha", entries)
        with pytest.raises(RuntimeCallError, match=r"weight \(ref_time\) .* 1\d\d% of the limit"):
            node.upgrade(runtime_file("subtensor-babe"))
        assert (node.head, node.metadata.runtime_version.spec_version) == (head, 293)
        node.upgrade(runtime_file("subtensor-babe"), check_weight=False)
        assert node.metadata.runtime_version.spec_version == 300


def test_a_runtime_with_two_consensus_pallets_follows_the_one_with_authorities(runtime_file):
    with Node(runtime_file("subtensor-babe")) as node:
        node.advance(2 * node.metadata.constant("Babe", "EpochDuration") + 1)
        assert node.query("Session", "CurrentIndex") == 2


def test_presets_and_patches(runtime_file):
    kusama = runtime_file("kusama")
    with Node(kusama, "local_testnet", {"staking": {"validatorCount": 7}}) as node:
        assert node.query("Staking", "ValidatorCount") == 7
        assert len(node.query("Session", "Validators")) == 2
    with pytest.raises(InputError, match="Did you mean 'development'"):
        Node(kusama, "developmen")
    with pytest.raises(InputError, match="unknown field `nope`"):
        Node(kusama, patch={"balances": {"nope": 1}})
    with pytest.raises(InputError, match=r"""expected u32, at the end of .*Count": "7"`"""):
        Node(kusama, patch={"staking": {"validatorCount": "7"}})
    with pytest.raises(InputError, match="A patch must be JSON"):
        Node(kusama, patch={"balances": b""})


def test_a_failure_inside_a_batch_of_roots_is_no_success(chain):
    args = {"source": "//Nobody", "dest": "//Poor", "value": AMOUNT}
    with pytest.raises(DispatchError, match=r"InsufficientBalance|FundsUnavailable"):
        chain.sudo("Utility", "batch", calls=[("Balances", "force_transfer", args)])


def test_a_receipt_of_roots_has_only_the_calls_own_events(name, chain):
    def names(*call, **args):
        found = [event.name for event in chain.sudo(*call, **args).events]
        return [event for event in found if event != "Scheduler.Dispatched"]

    args = {"source": "//Dave", "dest": "//Eve", "value": AMOUNT}
    assert names("Balances", "force_transfer", **args).count("Balances.Transfer") == 1
    if name != "subtensor":
        # Asset Hub pays the last author at the start of each block.
        assert names("System", "set_storage", items=[(b"key", b"value")]) == []
