"""The node on the packaged runtime."""

import json

import pytest

from chainjig.core.errors import ChainjigError, InputError
from chainjig.substrate import (
    CodecError,
    DispatchError,
    InvalidTransactionError,
    Keypair,
    Metadata,
    Node,
    RuntimeCallError,
)
from chainjig.substrate.nodes.events import Event, inner_error
from chainjig.substrate.sources import open_source

UNIT = 10**12
TRANSFER = {"Balances": {"transfer": {"dest": "//Poor", "value": UNIT}}}


def test_the_genesis_is_the_real_chains(node):
    assert node.genesis_hash.startswith("0x7c34d42f")
    assert node.genesis_hash.endswith("d08734")


def test_an_account_with_a_balance_of_0_does_not_exist(node):
    node.submit("//Dave", "Assets", "create", id=1, admin="//Dave", min_balance=1)
    node.set_balance("//Emptied", UNIT)
    for account in ("//Emptied", "//New"):
        node.set_balance(account, 0)
        with pytest.raises(DispatchError, match="CannotCreate"):
            node.submit("//Dave", "Assets", "mint", id=1, beneficiary=account, amount=5)
    # His deposit for the asset keeps Dave's account.
    node.set_balance("//Dave", 0)
    assert node.nonce("//Dave") == 3


def test_a_balance_that_no_account_can_have_is_noticed(node, monkeypatch):
    notices = []
    monkeypatch.setattr("chainjig.substrate.nodes.real.notice", notices.append)
    least = node.metadata.constant("Balances", "ExistentialDeposit")
    for amount in (0, least, least - 1):
        node.set_balance("//Poor", amount)
    assert [f"existential deposit of {least:,}" in text for text in notices] == [True]


def test_a_newcomers_mistakes_are_told_what_to_do(node):
    by_name = r"by name \(dest=\.\.\., value=\.\.\.\).*put \*\* before"
    with pytest.raises(InputError, match=by_name):
        node.submit("//Dave", "Balances", "transfer", {"dest": "//Bob", "value": 5})
    with pytest.raises(InputError, match=by_name):
        node.sudo("Balances", "transfer", "//Bob", 5)
    with pytest.raises(InputError, match="impersonate"):
        node.submit(node.metadata.address("//Dave"), TRANSFER)
    with pytest.raises(InputError, match=r"no pallet 'System\.Account'"):
        node.query("System.Account", ["//Dave"])
    with pytest.raises(AttributeError, match="Only `fake_node`"):
        node.queue_error("BadOrigin")


def test_a_trace_shows_the_calls_in_a_batch(node):
    node.submit("//Dave", "Utility", "batch_all", calls=[TRANSFER] * 5)
    assert f"Balances.transfer(dest='//Poor', value={UNIT}), and 2 more])  ok" in node.trace()


def test_a_receipts_block_names_a_block(node):
    receipt = node.submit("//Dave", TRANSFER)
    node.advance()
    assert node.query("System", "Number", block=receipt.block) == 1


def test_the_same_steps_give_the_same_chain():
    def run():
        with Node("sample") as node:
            # An sr25519 signature is random.
            payer = Keypair.from_uri("//Payer", "ed25519")
            node.set_balance(payer, 10 * UNIT)
            node.submit(payer, TRANSFER)
            return node.advance(3).state_root

    assert run() == run()


@pytest.mark.parametrize("scheme", ["sr25519", "ed25519", "ecdsa"])
def test_each_kind_of_key_signs_and_a_forgery_fails(node, scheme):
    payer = Keypair.from_uri("//Payer", scheme)
    node.set_balance(payer, 10 * UNIT)
    forged = bytearray(node.sign(payer, TRANSFER))
    forged[50] ^= 1
    with pytest.raises(InvalidTransactionError, match="BadProof"):
        node.submit_extrinsic(bytes(forged))
    receipt = node.submit(payer, TRANSFER)
    assert node.balance(payer) == 9 * UNIT - receipt.fee


def test_a_failed_call_pays_its_fee_and_nothing_else(node):
    before = node.balance("//Bob")
    with pytest.raises(DispatchError, match=r"Balances\.InsufficientBalance") as caught:
        node.submit("//Bob", "Balances", "transfer", dest="//Poor", value=2 * before)
    error = caught.value
    assert (error.pallet, error.name) == ("Balances", "InsufficientBalance")
    assert before > node.balance("//Bob") == before - error.receipt.fee
    assert node.trace().startswith("#1 //Bob: Balances.transfer(dest='//Poor', value=")
    assert "failed: Balances.InsufficientBalance" in node.trace()


def test_a_failure_inside_a_batch_is_no_success(node):
    too_much = {"Balances": {"transfer": {"dest": "//Poor", "value": 2**100}}}
    with pytest.raises(DispatchError, match="InsufficientBalance"):
        node.submit("//Bob", "Utility", "batch", calls=[TRANSFER, too_much])
    assert node.balance("//Poor") == UNIT


def test_an_extrinsic_that_no_block_takes_changes_nothing(node):
    used, mortal = node.sign("//Alice", TRANSFER), node.sign("//Bob", TRANSFER, period=4)
    node.submit_extrinsic(used)
    head = node.advance(10)
    for extrinsic, name in (
        (used, "Stale"),
        (mortal, "AncientBirthBlock"),
        (node.sign("//Alice", TRANSFER, nonce=5), "Future"),
        (node.sign("//Nobody", TRANSFER), "Payment"),
    ):
        with pytest.raises(InvalidTransactionError, match=name):
            node.submit_extrinsic(extrinsic)
    with pytest.raises(CodecError):
        node.submit_extrinsic(used[:-1])
    assert (node.head, node.harness.backend.pool.pending) == (head, {})


def test_root_calls_need_root(node):
    args = {"source": "//Bob", "dest": "//Poor", "value": UNIT}
    with pytest.raises(DispatchError, match="BadOrigin"):
        node.submit("//Alice", "Balances", "force_transfer", **args)
    node.sudo("Balances", "force_transfer", **args)
    assert node.balance("//Poor") == UNIT
    with pytest.raises(DispatchError, match="InsufficientBalance"):
        node.sudo("Balances", "force_transfer", **args | {"value": 2**100})


def test_a_trap_leaves_the_last_good_block(node):
    head, good = node.advance(), node.snapshot()
    node.seed("Timestamp", "DidUpdate", [], True)
    with pytest.raises(RuntimeCallError, match="Timestamp must be updated only once"):
        node.advance()
    assert node.head == head
    node.revert(good)
    assert node.advance().number == 2


def test_code_that_cannot_run_is_not_seeded(node):
    with pytest.raises(InputError, match="the code in the chain's state"):
        node.seed_raw({b":code": b"nothing"})
    assert node.advance().number == 1


def test_time_moves_only_forward(node):
    node.advance()
    before = node.query("Timestamp", "Now")
    node.warp(3600)
    assert 3600_000 <= node.query("Timestamp", "Now") - before <= 3612_000
    with pytest.raises(InputError, match="only forward"):
        node.warp(-1)


@pytest.mark.parametrize("first", [0, 2])
def test_snapshots_can_be_used_in_any_order(node, fake, first):
    node.advance(first)
    start = node.snapshot()
    node.submit("//Alice", TRANSFER)
    paid, head = node.snapshot(), node.head
    for _ in range(2):
        node.revert(start)
        assert (node.balance("//Poor"), node.head.number) == (0, first)
        node.advance(3)
        node.revert(paid)
        assert (node.balance("//Poor"), node.head) == (UNIT, head)
    fake.advance(first)
    with pytest.raises(InputError, match="another chain"):
        node.revert(fake.snapshot())


def test_a_fixture_runs_once_for_each_start(node):
    runs = []

    def paid(node):
        runs.append(node.submit("//Alice", TRANSFER))
        return {"amount": UNIT}

    start = node.snapshot()
    for _ in range(2):
        assert node.load_fixture(paid).pop("amount") == node.balance("//Poor")
        node.submit("//Alice", TRANSFER)
        node.harness.restart(start)
    assert len(runs) == 1
    node.set_balance("//Poor", UNIT)
    node.load_fixture(paid)
    assert node.balance("//Poor") == 2 * UNIT


def test_old_states_are_dropped_as_a_pruning_node_does():
    with Node("sample", history=4) as node:
        node.advance(40)
        assert node.query("System", "Number", block=38) == 38
        assert node.block(5).number == 5
        with pytest.raises(InputError, match="history"):
            node.query("System", "Number", block=5)


def test_a_closed_node_serves_nobody(node):
    node.close()
    with pytest.raises(ChainjigError, match="closed"):
        _ = node.url


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "development"}, "a chain spec takes no preset"),
        ({"patch": {"sudo": {}}}, "a raw one no patch"),
        ({"block": 3}, "Only a fork"),
        ({"time_limit": None}, "`time_limit` is seconds"),
        ({"history": 0}, "`history` is 2 blocks or more"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Node("sample", **options)


def test_a_source_with_no_genesis_is_refused(project, subtensor):
    with pytest.raises(InputError, match="it has metadata, but no runtime"):
        Node(project("metadata.scale", subtensor.data))
    with pytest.raises(InputError, match="too old to build its own genesis"):
        Node(project("runtime.wasm", open_source("sample").code))
    plain = {"genesis": {"runtime": {"system": {"code": f"0x{open_source('sample').code.hex()}"}}}}
    with pytest.raises(InputError, match="too old to build its own genesis"):
        Node(project("plain.json", json.dumps(plain)))


def test_a_spec_as_windows_saves_it_gives_the_same_chain(node, project):
    text = json.dumps(open_source("sample").spec, indent=1).replace("\n", "\r\n")
    for encoding in ("utf-8-sig", "utf-16"):
        with Node(project(f"{encoding}.json", text.encode(encoding))) as other:
            assert other.genesis_hash == node.genesis_hash


@pytest.mark.parametrize(
    ("name", "result", "error"),
    [
        ("Whitelist.WhitelistedCallDispatched", {"Err": {"error": "BadOrigin"}}, "BadOrigin"),
        ("Proxy.ProxyExecuted", {"Err": "BadOrigin"}, "BadOrigin"),
        ("Proxy.ProxyExecuted", {"Ok": ()}, None),
    ],
)
def test_any_pallet_may_tell_of_a_call_that_failed(packaged_metadata, name, result, error):
    metadata = Metadata.load(packaged_metadata["v15/kusama"])
    assert inner_error(metadata, [Event(name, {"result": result})]) == error


def test_a_fixtures_timer_runs_in_each_test_and_no_option_leaks(node, socket_to):
    def ticking(node):
        node.start_timer(0.005)

    start, limit = node.snapshot(), node.time_limit
    for _ in range(2):
        node.load_fixture(ticking)
        socket = socket_to(node)
        socket.ask("chain_subscribeNewHeads")
        assert socket.news() != socket.news()
        node.time_limit = 100
        node.harness.restart(start)
        assert node.time_limit == limit


def test_a_waiting_extrinsic_that_no_longer_decodes_is_dropped(node, monkeypatch):
    statuses = []
    backend = node.harness.backend
    backend.receive(node.sign("//Alice", TRANSFER, nonce=5), statuses.append)
    validate = backend.validate
    monkeypatch.setattr(backend, "validate", lambda data: validate(b"\4\7"))
    assert node.advance().number == 1
    assert statuses == ["future", "invalid"]


def test_a_node_that_follows_the_clock_catches_up_after_a_pause(node, monkeypatch):
    node.follow_the_clock()
    for seconds in 4_200_000_000, 4_200_003_600:
        monkeypatch.setattr("time.time", lambda seconds=seconds: seconds)
        node.advance()
        assert node.query("Timestamp", "Now") == seconds * 1000


def test_raw_data_is_bytes_or_hex_and_nothing_else(node):
    node.seed_raw({"0x0102": "0x03"})
    node.submit_extrinsic(f"0x{node.sign('//Bob', TRANSFER).hex()}")
    assert (node.state_at(None).get(b"\1\2"), node.balance("//Poor")) == (b"\3", UNIT)
    for misuse in lambda: node.seed_raw({b"key": 32}), lambda: node.metadata.decode(0, 32):
        with pytest.raises(CodecError, match="expected bytes"):
            misuse()


def test_a_spec_with_parts_of_the_wrong_kind_is_refused():
    spec = open_source("sample").spec
    raw = spec["genesis"]["raw"] | {"childrenDefault": [1]}
    for change in {"properties": [1]}, {"genesis": {"raw": raw}}:
        with pytest.raises(InputError, match=r"`properties` are not|\[1\] for a table"):
            Node(json.dumps(spec | change).encode())


def test_the_trace_says_what_a_program_waited_for(node, socket_to):
    assert node.trace() == ""
    socket = socket_to(node)
    socket.ask("author_submitExtrinsic", f"0x{node.sign('//Bob', TRANSFER, nonce=3).hex()}")
    for _ in range(2):
        socket.ask("author_submitExtrinsic", f"0x{node.sign('//Eve', TRANSFER, nonce=0).hex()}")
    assert "wait for an earlier nonce: 1" in node.trace()
    assert "wait for a block: 1" in node.trace()
    assert "//Eve: Balances.transfer  refused: TooLowPriority" in node.trace()


@pytest.mark.parametrize(
    ("name", "text"),
    [("time_limt", "Did you mean 'time_limit'"), ("fee", "Only `fake_node`"), ("block", "method")],
)
def test_an_assignment_that_would_change_nothing_is_refused(node, name, text):
    with pytest.raises(AttributeError, match=text):
        setattr(node, name, 5)


def test_an_event_is_not_compared_with_a_name(node):
    events = node.submit("//Dave", TRANSFER).events
    with pytest.raises(TypeError, match="Compare its `name`"):
        assert "Balances.Transfer" not in events
    assert Event(events[0].name, events[0].attributes) in events
