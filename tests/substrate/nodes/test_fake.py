import asyncio
import re

import pytest

from chainjig.core.errors import InputError
from chainjig.substrate import (
    CodecError,
    FakeNode,
    NodeError,
    NotSeededError,
    UnknownNameError,
)


@pytest.fixture
def submit(fake, rpc, signed):
    ask = rpc(fake.url)
    return lambda **terms: ask("author_submitExtrinsic", signed(fake, **terms))


def test_unseeded_items_have_the_chains_defaults(fake):
    assert fake.query("SubtensorModule", "NetworksAdded", [1]) is False
    assert fake.query("SubtensorModule", "Uids", [1, "//Alice"]) is None
    assert fake.query("SubtensorModule", "Kappa", [1]) == 32767


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("SubtensorModul", "Tempo", [1], 5), "Did you mean 'SubtensorModule'"),
        (("SubtensorModule", "Tempi", [1], 5), "Did you mean 'Tempo'"),
        (("SubtensorModule", "Tempo", [], 5), "its keys (NetUid)"),
        (("SubtensorModule", "Tempo", [1], 70_000), "u16"),
        (("SubtensorModule", "Tempo", ["one"], 5), "SubtensorModule.Tempo"),
    ],
)
def test_a_seed_that_the_chain_rules_out_is_refused(fake, args, message):
    with pytest.raises(InputError, match=re.escape(message)):
        fake.seed(*args)
    assert fake.query_map("SubtensorModule", "Tempo") == []


def test_earlier_blocks_keep_their_state(fake):
    fake.seed("SubtensorModule", "Tempo", [1], 5)
    fake.advance(3)
    fake.seed("SubtensorModule", "Tempo", [1], 6)
    assert [fake.query("SubtensorModule", "Tempo", [1], block=n) for n in (0, 2, 3)] == [5, 5, 6]
    times = [fake.query("Timestamp", "Now", block=n) for n in (2, 3)]
    assert times[1] - times[0] == fake.metadata.constant("Aura", "SlotDuration")
    with pytest.raises(InputError, match="no block 4: this node has 0 to 3"):
        fake.query("System", "Number", block=4)


def test_a_runtime_call_has_only_the_result_that_the_test_gave(fake, rpc, run):
    method = "SwapRuntimeApi", "current_alpha_price"
    with pytest.raises(NotSeededError, match="seed_runtime"):
        fake.runtime_call(*method, [1])
    with pytest.raises(NodeError, match="seed_runtime"):
        rpc(fake.url)("state_call", "_".join(method), "0x0100")
    assert "current_alpha_price has no result" in "".join(run.take_notices())
    with pytest.raises(CodecError, match="u64"):
        fake.seed_runtime(*method, "cheap")
    fake.seed_runtime(*method, lambda params: params[0] * 10)
    assert fake.runtime_call(*method, [7]) == 70


def test_a_constant_that_changes_under_a_client_is_an_upgrade(fake, subtensor, rpc):
    ask = rpc(fake.url)
    fake.seed_constant("Balances", "ExistentialDeposit", 7)
    assert ask("state_getRuntimeVersion")["specVersion"] == 461
    ask("state_getMetadata")
    fake.seed_constant("Balances", "ExistentialDeposit", 8)
    assert ask("state_getRuntimeVersion")["specVersion"] == 462
    assert type(subtensor).load(fake.url).constant("Balances", "ExistentialDeposit") == 8
    assert subtensor.constant("Balances", "ExistentialDeposit") == 500


def test_submissions_are_decoded_and_not_applied(fake, submit):
    with pytest.raises(AssertionError, match="Nothing was submitted"):
        _ = fake.last_call
    submit(tip=3)
    ((call, signer, options),) = fake.submissions
    assert (call.name, call.params) == ("System.remark", {"remark": "hi"})
    assert (signer, options["nonce"], options["tip"]) == (fake.metadata.address("//Alice"), 0, 3)
    assert fake.balance("//Alice") == 0


def test_queued_outcomes_are_used_in_order(fake, submit):
    fake.queue_error("Balances", "Expendability")
    fake.queue_events([("SubtensorModule.WeightsSet", (1, 2))])
    fake.queue_error("BadOrigin")
    queued = fake.snapshot()
    assert fake.harness.take_unused() == [
        "the queued Balances.Expendability",
        "the queued BadOrigin",
    ]
    fake.revert(queued)
    for _ in range(4):
        submit()
    assert (len(fake.submissions), fake.harness.take_unmet()) == (4, [])
    fake.revert(queued)
    for _ in range(4):
        submit()
    fake.advance()
    outcomes = re.findall(r"failed: [\w.]+|\bok\b|SubtensorModule.WeightsSet", fake.trace())
    assert outcomes == [
        "failed: Balances.Expendability",
        *("ok", "SubtensorModule.WeightsSet"),
        "failed: BadOrigin",
        "ok",
    ]
    assert fake.harness.take_unmet() == []


def test_a_queued_refusal_reaches_no_block(fake, submit):
    fake.queue_refusal(6)
    with pytest.raises(NodeError, match="1010 Invalid Transaction Custom error: 6"):
        submit()
    assert (fake.submissions, fake.head.number) == ([], 0)


def test_what_is_queued_must_exist(fake):
    with pytest.raises(UnknownNameError, match=r"Did you mean 'Balances\.Expendability'"):
        fake.queue_error("Expendability")
    with pytest.raises(UnknownNameError, match="Balances has no error"):
        fake.queue_error("Balances.Nope")
    with pytest.raises(CodecError, match="Transfer"):
        fake.queue_events([("Balances.Transfer", {"amount": 1})])
    with pytest.raises(InputError, match="Did you mean 'Payment'"):
        fake.queue_refusal("Paymnt")


def test_a_snapshot_covers_seeds_queues_and_submissions(fake, submit):
    start = fake.snapshot()
    for _ in range(2):
        fake.seed_constant("Balances", "ExistentialDeposit", 7)
        fake.set_balance("//Alice", 5)
        submit()
        fake.queue_error("BadOrigin")
        fake.revert(start)
        assert fake.metadata.constant("Balances", "ExistentialDeposit") == 500
        assert (fake.balance("//Alice"), fake.submissions, fake.harness.take_unmet()) == (0, [], [])


def test_any_chains_metadata_will_do(other_metadata, rpc, signed):
    with FakeNode(other_metadata) as fake:
        fake.queue_error("Balances.InsufficientBalance")
        rpc(fake.url)("author_submitExtrinsic", signed(fake))
        fake.advance()
        assert "failed: Balances.InsufficientBalance" in fake.trace()


def test_a_client_reads_a_constant_that_was_seeded_after_a_revert(fake, bittensor_client):
    async def deposit():
        async with bittensor_client(fake.url) as client:
            return await client.constant(("Balances", "ExistentialDeposit"))

    start = fake.snapshot()
    assert asyncio.run(deposit()) == 500
    for amount in 1, 2:
        fake.revert(start)
        fake.seed_constant("Balances", "ExistentialDeposit", amount)
        assert asyncio.run(deposit()) == amount


def test_a_client_forgets_a_constant_that_was_reverted(fake, bittensor_client):
    async def deposit():
        async with bittensor_client(fake.url) as client:
            return await client.constant(("Balances", "ExistentialDeposit"))

    start = fake.snapshot()
    fake.seed_constant("Balances", "ExistentialDeposit", 7)
    assert asyncio.run(deposit()) == 7
    fake.revert(start)
    assert asyncio.run(deposit()) == 500
    fake.harness.restart(start)
    assert fake.metadata.runtime_version.spec_version == 461


def test_a_revert_keeps_the_version_whose_metadata_a_client_has(fake, rpc):
    start = fake.snapshot()
    rpc(fake.url)("state_getMetadata")
    fake.seed_constant("Balances", "ExistentialDeposit", 7)
    fake.revert(start)
    assert fake.metadata.runtime_version.spec_version == 461


def test_an_error_is_not_for_an_extrinsic_that_came_before_it(fake, submit):
    submit()
    fake.queue_error("BadOrigin")
    before = fake.snapshot()
    assert fake.harness.take_unused() == ["the queued BadOrigin"]
    fake.revert(before)
    submit()
    fake.advance()
    assert re.findall(r"failed: \w+|\bok\b", fake.trace()) == ["ok", "failed: BadOrigin"]


def outcomes_by_signer(fake):
    return dict(re.findall(r"(//\w+): System.remark.*(failed: \w+|\bok\b)", fake.trace()))


@pytest.mark.parametrize("queued_first", [True, False])
def test_an_error_stays_with_its_extrinsic_when_a_tip_reorders_them(fake, submit, queued_first):
    if queued_first:
        fake.queue_error("BadOrigin")
    submit(signer="//Alice")
    if not queued_first:
        fake.queue_error("BadOrigin")
    submit(signer="//Bob", tip=5)
    fake.advance()
    failed, passed = ("//Alice", "//Bob") if queued_first else ("//Bob", "//Alice")
    assert fake.submissions[0].options["tip"] == 5
    assert outcomes_by_signer(fake) == {failed: "failed: BadOrigin", passed: "ok"}


def test_an_extrinsic_that_replaces_another_takes_its_error(fake, submit):
    fake.queue_error("BadOrigin")
    submit(nonce=0)
    submit(nonce=0, tip=5)
    submit(signer="//Bob")
    fake.advance()
    assert outcomes_by_signer(fake) == {"//Alice": "failed: BadOrigin", "//Bob": "ok"}


def test_an_error_whose_extrinsic_waits_for_a_nonce_is_unused(fake, submit):
    fake.queue_error("BadOrigin")
    submit(nonce=5)
    submit(signer="//Bob")
    fake.advance()
    assert outcomes_by_signer(fake) == {"//Bob": "ok"}
    assert fake.harness.take_unused() == ["the queued BadOrigin"]


def test_a_node_shows_its_chain_and_its_head(fake):
    fake.advance(2)
    assert repr(fake) == "<FakeNode 'Fake node-subtensor' at block 2>"
