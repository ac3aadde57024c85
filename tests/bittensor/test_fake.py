import asyncio
import inspect
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import bittensor
import pytest
from bittensor._substrate import Substrate
from bittensor._transport.contract import SignedExtrinsic

from chainjig.bittensor import ComposedCall, FakeSubstrate, success_result
from chainjig.core.errors import ChainjigError, InputError, UnsupportedError
from chainjig.core.run import current_run
from chainjig.substrate import CodecError, NotSeededError, UnknownNameError

BOB = "5FHneW46xGXgs5mUiveU4sbTyGBzmstUspZC92UhjJM694ty"
TAO = 10**9
run = asyncio.run


@pytest.fixture
def typed(subtensor):
    return FakeSubstrate(subtensor)


@pytest.fixture(params=["typed", "names", "loose"])
def any_fake(request, subtensor):
    metadata = subtensor if request.param == "typed" else None
    return FakeSubstrate(metadata, check_names=request.param == "names")


def client_of(fake):
    return bittensor.Client("local", substrate=fake)


def outline(function):
    parameters = inspect.signature(function).parameters.values()
    shape = [(one.name, one.kind, one.default is one.empty) for one in parameters]
    return shape, inspect.iscoroutinefunction(function)


@pytest.mark.parametrize("name", [name for name in vars(Substrate) if not name.startswith("_")])
def test_it_has_each_method_of_the_installed_protocol(name):
    assert outline(vars(FakeSubstrate)[name]) == outline(getattr(Substrate, name))


def test_a_method_of_a_newer_sdk_fails_by_name(monkeypatch):
    monkeypatch.setattr(Substrate, "teleport", lambda self: None, raising=False)
    with pytest.raises(UnsupportedError, match="has teleport, and FakeSubstrate does not"):
        FakeSubstrate().teleport()
    with pytest.raises(AttributeError, match="Did you mean 'seed_map'"):
        _ = FakeSubstrate().seed_mop


def test_the_sdks_own_tests_pass_with_ours_in_place_of_its_fake(sdk_source, tmp_path):
    for name in ("tests", "codegen"):
        shutil.copytree(sdk_source / name, tmp_path / name)
    (tmp_path / "tests/harness/fake_substrate.py").write_text(
        "from chainjig.bittensor import ComposedCall, FakeSubstrate, success_result\n"
    )
    # Not among our own dependencies, as the plugin would load in every pytest run that we test.
    install = ["install", "--no-deps", "--target", tmp_path, "pytest-asyncio==1.5.0"]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    files = [
        path
        for path in sorted(tmp_path.glob("tests/unit/test_*.py"))
        if "fake_substrate" in path.read_text() and not path.name.startswith("test_cli")
    ]
    command = [sys.executable, "-m", "pytest", "-q", "--asyncio-mode=auto", *files]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines()[-1].startswith("1004 passed"), done.stdout[-3000:]
    assert done.returncode == 0


def test_a_transfer_is_recorded_and_not_applied(any_fake, wallet):
    account = run(any_fake.query("System", "Account", [BOB]))
    account["data"]["free"] = 10 * TAO
    any_fake.seed("System", "Account", [wallet.coldkey.ss58_address], account)
    client, transfer = client_of(any_fake), bittensor.Transfer(dest_ss58=BOB, amount_tao=2)

    assert run(client.execute(transfer, wallet)).success
    expected = "Balances", "transfer_keep_alive", {"dest": BOB, "value": 2 * TAO}
    assert any_fake.last_call == ComposedCall(*expected) == expected
    assert run(client.balances.get(BOB)).rao == 0

    any_fake.queue_error("Balances.Expendability")
    any_fake.queue_result(success_result(7))
    queued = any_fake.snapshot()
    assert len(any_fake.harness.take_unused()) == 1
    any_fake.revert(queued)
    assert run(client.execute(transfer, wallet)).error.name == "Expendability"
    assert run(client.execute(transfer, wallet)).extrinsic_id == "7-0001"


def test_an_sdk_that_is_newer_than_the_chain_fails_as_it_would_there(typed, wallet):
    intent = bittensor.SetWeights(1, uids=[0, 1], weights=[1, 3])
    with pytest.raises(UnknownNameError, match="no storage item 'SubnetEpochConsensus'"):
        run(client_of(typed).execute(intent, wallet))
    assert run(client_of(FakeSubstrate(check_names=True)).execute(intent, wallet)).success


def test_maps_entries_and_blocks_are_one_store(any_fake):
    any_fake.seed_map("SubtensorModule", "Uids", {BOB: 3}, params=[1])
    any_fake.seed("SubtensorModule", "Uids", [2, BOB], 4)
    earlier = run(any_fake.block_hash())
    any_fake.advance()
    any_fake.seed("SubtensorModule", "Uids", [1, BOB], 5)
    assert run(any_fake.query_map("SubtensorModule", "Uids", [2])) == [(BOB, 4)]
    assert run(any_fake.query("SubtensorModule", "Uids", [1, BOB])) == 5
    assert run(any_fake.query("SubtensorModule", "Uids", [1, BOB], earlier)) == 3


def test_with_metadata_unseeded_items_are_as_on_the_chain(typed):
    assert run(typed.query("SubtensorModule", "NetworksAdded", [1])) is False
    assert run(typed.query("SubtensorModule", "LastUpdate", [1])) == []
    assert run(FakeSubstrate().query("SubtensorModule", "NetworksAdded", [1])) is True
    with pytest.raises(NotSeededError, match="seed_runtime"):
        run(typed.runtime_call("SwapRuntimeApi", "current_alpha_price", [1]))
    assert "current_alpha_price" in "".join(current_run().take_notices())


@pytest.mark.parametrize("has_metadata", [True, False])
@pytest.mark.parametrize(
    "misuse",
    [
        lambda fake: fake.seed("SubtensorModule", "Tempi", [1], 5),
        lambda fake: fake.seed_map("SubtensorModul", "Tempo", {}),
        lambda fake: fake.seed_default("SubtensorModule", "Tempi", 5),
        lambda fake: fake.seed_constant("Balances", "ExistentialDeposi", 5),
        lambda fake: fake.seed_runtime("SwapRuntimeApi", "current_alpha_pric", 5),
        lambda fake: fake.queue_error("Balances.Expendabilty"),
        lambda fake: fake.queue_error("Expendability"),
        lambda fake: run(fake.query("SubtensorModule", "Tempi", [1])),
        lambda fake: run(fake.compose(("System", "remarc", {"remark": b""}))),
    ],
)
def test_a_misspelt_name_never_passes(subtensor, has_metadata, misuse):
    with pytest.raises(UnknownNameError, match="Did you mean"):
        misuse(FakeSubstrate(subtensor if has_metadata else None, check_names=True))


@pytest.mark.parametrize(
    "misuse",
    [
        lambda fake: fake.seed("SubtensorModule", "LastUpdate", [1], 0),
        lambda fake: fake.seed_runtime("SwapRuntimeApi", "current_alpha_price", -1),
        lambda fake: run(fake.query("SubtensorModule", "Tempo", [70_000])),
        lambda fake: run(fake.query("SubtensorModule", "Tempo", [])),
        lambda fake: run(fake.compose(("System", "remark", {"remark": b"", "more": 1}))),
        lambda fake: run(fake.compose(("Balances", "transfer_keep_alive", {"dest": BOB}))),
        lambda fake: run(fake.submit(("System", "remark", {"remark": b""}), None)),
    ],
)
def test_a_value_that_the_metadata_rules_out_never_passes(typed, misuse):
    with pytest.raises(CodecError):
        misuse(typed)


def test_waiting_for_a_block_moves_the_chain(any_fake):
    assert run(client_of(any_fake).wait_for_block(150)).number == any_fake.block == 150
    with pytest.raises(InputError, match="whole number"):
        any_fake.advance(-1)


def test_an_offline_signature_is_checked(any_fake, wallet):
    client, call = client_of(any_fake), bittensor.calls.System.remark(b"hi")
    unsigned = run(client.prepare_call(call, address=wallet.coldkey.ss58_address))
    results = [
        run(any_fake.submit_signature(unsigned, key.sign(unsigned.payload)))
        for key in (wallet.hotkey, wallet.coldkey)
    ]
    assert [result.success for result in results] == [False, True]
    assert len(any_fake.submissions) == 1


def remark(fake, wallet, **options):
    async def submit():
        call = await fake.compose(bittensor.calls.System.remark(b"hi"))
        return await fake.submit(call, wallet.coldkey, **options)

    return submit()


def test_a_program_that_does_not_wait_learns_no_more_than_from_a_node(
    any_fake, fake, wallet, bittensor_client
):
    async def program(client):
        options = {"wait_for_inclusion": False, "wait_for_finalization": False}
        async with client:
            return await client.submit_call(bittensor.calls.System.remark(b""), wallet, **options)

    for chain in any_fake, fake:
        chain.queue_error("BadOrigin")
    result = run(program(client_of(any_fake)))
    assert result == run(program(bittensor_client(fake.url)))
    assert (result.success, result.block_hash) == (True, None)


def test_a_nonce_waits_for_those_before_it(typed, wallet):
    async def out_of_order():
        return await asyncio.gather(*(remark(typed, wallet, nonce=n) for n in (2, 1, 0)))

    assert all(result.success for result in run(out_of_order()))
    assert [submission.options["nonce"] for submission in typed.submissions] == [0, 1, 2]
    assert run(remark(typed, wallet, nonce=2)).error.name == "Stale"
    with pytest.raises(ChainjigError, match=r"The nonce is 4, but the next of .* is 3"):
        run(remark(typed, wallet, nonce=4))


def test_a_shielded_call_uses_two_nonces(typed, wallet):
    inner = run(typed.compose(bittensor.calls.System.remark(b"")))
    run(typed.sign_extrinsic(inner, wallet.coldkey, nonce=1, period=8))
    run(remark(typed, wallet, nonce=0))
    assert run(typed.account_next_index(wallet.coldkey.ss58_address)) == 2


def test_a_wait_that_never_ends_fails(typed):
    async def program():
        async for _ in client_of(typed).blocks():
            pass

    with pytest.raises(ChainjigError, match="still waited after 10,000 blocks"):
        run(program())


def test_a_first_seed_does_not_change_blocks_that_have_passed(typed):
    earlier = run(typed.block_hash())
    typed.advance()
    typed.seed("SubtensorModule", "NetworksAdded", [1], True)
    assert run(typed.query("SubtensorModule", "NetworksAdded", [1], earlier)) is False


def test_an_error_of_no_pallet_can_be_queued(any_fake, wallet):
    any_fake.queue_error("Token.FundsUnavailable")
    assert run(remark(any_fake, wallet)).error.name == "FundsUnavailable"


def test_events_batches_and_fees_reach_the_program(typed, wallet):
    client, block = client_of(typed), typed.block
    event = {"SubtensorModule": {"WeightsSet": (1, 2)}}
    typed.seed_events(block, [{"phase": {"ApplyExtrinsic": 1}, "event": event, "topics": []}])
    typed.advance()
    (record,) = run(typed.events(run(typed.block_hash(block))))
    assert (record["event_id"], record["attributes"]) == ("WeightsSet", (1, 2))
    assert run(typed.events()) == []

    typed.seed("SubtensorModule", "Tempo", [2], 99)
    assert run(client.query_batch(("SubtensorModule", "Tempo"), [[1], [2]])) == [10, 99]
    call = run(client.compose(bittensor.calls.System.remark(b"hi")))
    assert run(typed.estimate_fee(call, wallet.coldkey)) == typed.fee
    assert run(client.decode_scale("u16", "0x0101")) == 257


def test_a_multisig_submission_names_its_account(typed, wallet):
    signatories = [wallet.coldkey.ss58_address, BOB]
    account = typed.multisig_account(signatories, 2)
    call = run(typed.compose(bittensor.calls.System.remark(b"hi")))
    assert run(typed.submit_multisig(call, wallet.coldkey, account)).success
    address = typed.metadata.multisig_address(signatories, 2)
    assert typed.submissions[-1].options == {"multisig": address}


def test_an_extrinsic_that_was_signed_elsewhere_is_decoded(typed, wallet, fake, signed):
    def submit(extrinsic):
        return run(typed.submit_signed(extrinsic, wallet.coldkey))

    data = bytes.fromhex(signed(fake)[2:])
    for wrong in data, SignedExtrinsic(data[:-1], "0x"):
        with pytest.raises(CodecError):
            submit(wrong)
    first, again = (submit(SignedExtrinsic(data, "0x")) for _ in range(2))
    assert (first.success, again.error.name, len(typed.submissions)) == (True, "Stale", 1)


def test_threads_share_a_fake(typed, wallet):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as threads:
            results = list(threads.map(lambda _: run(remark(typed, wallet)), range(200)))
    finally:
        sys.setswitchinterval(interval)
    assert len({result.extrinsic_id for result in results}) == 200
    assert (typed.block, run(typed.account_next_index(wallet.coldkey.ss58_address))) == (300, 200)


def test_a_number_too_long_to_print_does_not_break_the_trace(wallet):
    fake = FakeSubstrate()
    run(fake.submit(run(fake.compose(("System", "remark", {"remark": 10**5000}))), wallet.coldkey))
    assert "System.remark, {'remark': <an int of 16,610 bits>}" in fake.trace()


def test_snapshots_share_only_values_that_nobody_holds():
    fake, held = FakeSubstrate(), [5]
    fake.seed_map("SubtensorModule", "LastUpdate", {1: held, 2: [6]})
    first = fake.snapshot()
    held.append(0)
    fake.revert(first)
    second = fake.snapshot()
    fake.advance()
    fake.seed("SubtensorModule", "LastUpdate", [2], [7])
    for _, value in run(fake.query_map("SubtensorModule", "LastUpdate", [], hex(100))):
        value.clear()
    for snapshot in (first, second):
        fake.revert(snapshot)
        assert run(fake.query_map("SubtensorModule", "LastUpdate")) == [(1, [5]), (2, [6])]


def test_a_snapshot_keeps_a_seeded_value_that_the_program_changes():
    fake = FakeSubstrate()
    fake.seed("SubtensorModule", "LastUpdate", [1], [5])
    start = fake.snapshot()
    for _ in range(2):
        assert run(fake.query("SubtensorModule", "LastUpdate", [1])).pop() == 5
        fake.revert(start)
    with pytest.raises(InputError, match="what snapshot"):
        fake.revert(None)


def test_a_misspelt_setting_is_told_from_a_suites_own_attribute():
    fake = FakeSubstrate()
    fake.fees, fake.my_notes, fake.blocks = 5, [], print
    (message,) = fake.harness.take_unmet()
    assert message.endswith("fake_substrate.fees, which nothing reads. Did you mean 'fee'?")
    assert fake.harness.take_unmet() == []
