"""Unmodified clients against both nodes."""

import asyncio

import bittensor
import pytest
from substrateinterface import Keypair, SubstrateInterface

from chainjig.substrate import FakeNode, Node

BOB = "5FHneW46xGXgs5mUiveU4sbTyGBzmstUspZC92UhjJM694ty"
TEMPO = bittensor.storage.SubtensorModule.Tempo
TAO = 10**9


@pytest.fixture
def subtensor_node(runtime_file):
    with Node(runtime_file("subtensor")) as node:
        yield node


def test_bittensor_reads_a_fake_node(fake, bittensor_client, run):
    tempos = {netuid: netuid + 7 for netuid in range(1200)}
    fake.seed_map("SubtensorModule", "Tempo", tempos)
    fake.seed_constant("Balances", "ExistentialDeposit", 7)
    fake.seed_runtime("SwapRuntimeApi", "current_alpha_price", lambda params: params[0] * 2)
    fake.set_balance(BOB, 5 * TAO)
    fake.advance(2)
    fake.seed("SubtensorModule", "Tempo", [1], 99)

    async def program():
        async with bittensor_client(fake.url) as client:
            assert await client.block() == 2
            assert (await client.balances.get(BOB)).rao == 5 * TAO
            assert await client.query(TEMPO, [1]) == 99
            assert dict(await client.query_map(TEMPO, block=1)) == tempos
            assert await client.constant(("Balances", "ExistentialDeposit")) == 7
            assert await client.runtime(("SwapRuntimeApi", "current_alpha_price"), [4]) == 8

    asyncio.run(program())
    assert not run.take_notices()


def test_bittensor_submits_to_a_fake_node(fake, bittensor_client, wallet):
    fake.set_balance("//Alice", 10 * TAO)
    transfer = bittensor.Transfer(dest_ss58=BOB, amount_tao=1.5)

    async def program():
        async with bittensor_client(fake.url) as client:
            paid = await client.execute(transfer, wallet)
            fake.queue_error("Balances.Expendability")
            return paid, await client.execute(transfer, wallet)

    paid, failed = asyncio.run(program())
    assert (paid.success, paid.fee.rao) == (True, fake.fee)
    assert (failed.success, failed.error.name) == (False, "Expendability")
    assert [one.options["nonce"] for one in fake.submissions] == [0, 1]
    assert fake.last_call.name == "Balances.transfer_keep_alive"
    assert fake.last_call.params == {"dest": BOB, "value": 1_500_000_000}


def test_bittensor_connects_again_after_a_drop(fake, bittensor_client):
    fake.seed("SubtensorModule", "Tempo", [1], 99)

    async def program():
        async with bittensor_client(fake.url) as client:
            fake.drop_next("state_getStorage")
            return await client.query(TEMPO, [1])

    assert (asyncio.run(program()), fake.harness.take_unmet()) == (99, [])


def test_bittensor_pays_on_the_real_subtensor(subtensor_node, bittensor_client, wallet):
    before = subtensor_node.balance(BOB)

    async def program():
        async with bittensor_client(subtensor_node.url) as client:
            result = await client.execute(bittensor.Transfer(dest_ss58=BOB, amount_tao=2), wallet)
            return result.success, (await client.balances.get(BOB)).rao

    assert asyncio.run(program()) == (True, before + 2 * TAO)


def transfer(substrate, value):
    call = substrate.compose_call("Balances", "transfer_keep_alive", {"dest": BOB, "value": value})
    signer = Keypair.create_from_uri("//Dave")
    extrinsic = substrate.create_signed_extrinsic(call, signer, era={"period": 64})
    return substrate.submit_extrinsic(extrinsic, wait_for_inclusion=True)


def test_substrate_interface_reads_and_submits_to_a_fake_node(fake):
    tempos = {netuid: netuid + 7 for netuid in range(25)}
    fake.seed_map("SubtensorModule", "Tempo", tempos)
    fake.set_balance(BOB, 5 * TAO)
    with SubstrateInterface(fake.url) as substrate:
        assert substrate.query("System", "Account", [BOB])["data"]["free"] == 5 * TAO
        pages = substrate.query_map("SubtensorModule", "Tempo", page_size=10)
        assert {key.value: value.value for key, value in pages} == tempos
        assert transfer(substrate, 3).is_success
        fake.queue_error("Balances.Expendability")
        assert transfer(substrate, 4).error_message["name"] == "Expendability"
    assert [one.call.params["value"] for one in fake.submissions] == [3, 4]


def test_substrate_interface_on_a_fake_polkadot(packaged_metadata):
    with FakeNode(packaged_metadata["v15/polkadot"]) as fake:
        with SubstrateInterface(fake.url) as substrate:
            assert transfer(substrate, 3).total_fee_amount == fake.fee
        assert fake.last_call.params == {"dest": fake.metadata.address(BOB), "value": 3}


@pytest.mark.parametrize("name", ["node", "subtensor_node"])
def test_substrate_interface_pays_on_a_real_runtime(request, name):
    node = request.getfixturevalue(name)
    node.advance()
    before = node.balance(BOB)
    with SubstrateInterface(node.url) as substrate:
        assert transfer(substrate, TAO).is_success
        assert substrate.query("System", "Account", [BOB])["data"]["free"] == before + TAO
        assert not transfer(substrate, node.balance("//Dave")).is_success
