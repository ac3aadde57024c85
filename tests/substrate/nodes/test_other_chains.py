"""Kinds of chain for which no package has a runtime, on real metadata made into theirs."""

from types import SimpleNamespace

import pytest
from substrateinterface import Keypair as TheirKeypair
from substrateinterface import KeypairType

from chainjig.core.errors import UnsupportedError
from chainjig.substrate import FakeNode, InvalidTransactionError, Keypair, RuntimeCallError
from chainjig.substrate.authoring import author
from chainjig.substrate.nodes.real import endow, finish_migrations
from chainjig.substrate.scale.extrinsics import Terms
from chainjig.substrate.scale.keys import ETHEREUM_NAMES
from chainjig.substrate.scale.registry import Field, Kind
from chainjig.substrate.tools.golden.record import Recorder

ALITH = "0xf24ff3a9cf04c71dbc94d0b566f7a27b94566cac"
PHRASE = "bottom drive obey lake curtain smoke basket hold race lonely fit walk"


@pytest.fixture
def frontier(edit, subtensor):
    changed, registry = edit(), subtensor.registry
    account = subtensor.storage("System", "Account").key_types[0]
    byte = registry[registry[account].fields[0].type].inner
    short, long = (changed.new_type(Kind.ARRAY, (), inner=byte, length=n) for n in (20, 65))
    changed.type(account, path=("account", "AccountId20"), fields=(Field(None, short),))
    layout = changed.model.extrinsic._replace(address_type=account, signature_type=long)
    changed.model = changed.model._replace(extrinsic=layout)
    # One of its constants is an account of 32 bytes.
    return changed.pallet("LimitOrders", constants={}).done()


def wallet_key(index):
    return TheirKeypair.create_from_uri(
        f"{PHRASE}/m/44'/60'/0'/0/{index}", crypto_type=KeypairType.ECDSA
    )


def test_frontiers_accounts_are_those_of_an_ethereum_wallet():
    ours = [Keypair.from_uri(name, "ethereum") for name in ETHEREUM_NAMES]
    assert ours[0].ss58_address == ALITH
    assert [key.public_key for key in ours] == [wallet_key(n).public_key for n in range(6)]
    assert ours[0].sign(b"hi") == wallet_key(0).sign(b"hi")


def test_a_chain_with_ethereums_accounts(frontier):
    version, call = frontier.runtime_version, frontier.encode_call("System", "remark", [b""])
    with FakeNode(frontier) as node:
        endow(node, is_live=False)
        assert node.balance("//Alith") == node.balance("//Dave") > 0
        assert node.query("Sudo", "Key") == frontier.address("//Alith") == ALITH

        genesis = bytes.fromhex(node.genesis_hash[2:])
        terms = Terms(genesis, version.spec_version, version.transaction_version)
        signed = frontier.extrinsics.sign(call, wallet_key(0), terms)
        with pytest.raises(InvalidTransactionError, match="BadProof"):
            node.harness.backend.receive(signed.replace(bytes.fromhex(ALITH[2:]), bytes(20)), print)
        node.harness.backend.receive(signed, print)
        assert node.submissions[0].signer == ALITH
    assert len(frontier.multisig_address(["//Alith", "//Faith"], 2)) == len(ALITH)
    assert Recorder(frontier).golden()["ss58"] == []


def test_a_nimbus_chain_is_refused_by_name(node):
    nimbus = author.Author(None, SimpleNamespace(pallets={"AuthorInherent": None}))
    with pytest.raises(UnsupportedError, match="Nimbus"):
        nimbus.build(node.head, node.state_at(None), (), not_before=0, time_limit=1)


def test_a_chain_with_a_longer_header_than_ours_is_refused_by_name(node, monkeypatch):
    monkeypatch.setattr(author, "encode_header", lambda *args, **parts: bytes(40))
    with pytest.raises(UnsupportedError, match="a header of their own"):
        node.advance()


def test_a_failed_migration_is_seen_though_the_pallet_has_another_name_and_goes_on():
    pallet = SimpleNamespace(name="Migrations", storage={"Cursor": None, "Historic": None})
    node = SimpleNamespace(
        metadata=SimpleNamespace(pallets={pallet.name: pallet}),
        head=SimpleNamespace(number=1),
        query=lambda pallet, item: None,
        events=lambda: [SimpleNamespace(name="Migrations.UpgradeFailed")],
    )
    with pytest.raises(RuntimeCallError, match="migration failed"):
        finish_migrations(node)


def test_an_account_of_20_bytes_cannot_be_impersonated(frontier):
    with FakeNode(frontier) as node, pytest.raises(UnsupportedError, match="32 bytes"):
        node.impersonate("//Alith")
