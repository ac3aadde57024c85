import subprocess
import sys
from decimal import Decimal

import pytest

from chainjig.core.errors import InputError
from chainjig.core.run import current_run
from chainjig.ton import (
    Address,
    Cell,
    GetMethodFailed,
    Sandbox,
    TransactionFailed,
    begin_cell,
    from_nano,
    to_nano,
)
from chainjig.ton.sandbox.chain import harness_of

HOME = Address("0:" + "ab" * 32)
YEAR = 365 * 86400


def test_amounts_are_exact():
    for written, nano in (("0.05", 5 * 10**7), (2, 2 * 10**9), (0.1, 10**8), (Decimal("1e-9"), 1)):
        assert (to_nano(written), to_nano(from_nano(nano))) == (nano, nano)
    assert to_nano("1329227995784915872903807060.280344575") == 2**120 - 1
    assert [from_nano(n) for n in (0, 10**10, -5 * 10**7)] == ["0", "10", "-0.05"]
    for bad in ("0.0000000001", 0.1 + 0.2, "1,5", "", None, True, "nan", "inf", "1e999999999"):
        with pytest.raises(InputError, match="to_nano takes an amount"):
            to_nano(bad)
    with pytest.raises(InputError, match=r"whole number of nanotons, not 1.5"):
        from_nano(1.5)


def test_to_nano_loads_no_engine():
    script = "import sys; from chainjig.ton import to_nano; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert b"chainjig.ton.units" in loaded
    assert not any(name in loaded for name in (b"wasm", b"pytoniq", b"engine", b"sandbox"))


def test_a_script_needs_no_pytest(tmp_path, puppet_source):
    with Sandbox(tmp_path) as ton:
        assert ton.deploy(puppet_source).get.spin(3) == 3


def test_a_treasury_is_the_same_each_time_and_stands_for_its_address(ton, alice, puppet):
    alice.send(puppet)
    again = ton.treasury("alice")
    assert (again, again.balance) == (alice, alice.balance)
    assert alice.balance < ton.treasury("bob").balance == to_nano(1_000_000)
    assert alice.address == alice != ton.treasury("alice", workchain=-1)
    assert {alice.address: 1}[alice] == 1
    assert ton.treasury("alice", balance=5).balance == 5


def test_a_misspelt_setting_is_no_new_attribute(ton, alice, puppet):
    for owner, name in ((ton, "time"), (alice, "balanse"), (puppet, "data")):
        with pytest.raises(AttributeError):
            setattr(owner, name, 5)


def test_the_clock_and_storage_fees(ton, alice, puppet, do):
    start = ton.now
    assert alice.send(puppet).transactions[0].storage_fee == 0
    ton.now += YEAR
    transaction = alice.send(puppet, do.Draw()).transactions[0]
    assert transaction.now == puppet.storage.seenAt == start + YEAR
    assert puppet.get.seen() == (start + YEAR, puppet.balance, puppet)
    assert transaction.storage_fee > to_nano("0.0015")


def test_a_contract_that_cannot_pay_is_frozen(ton, puppet_source, alice, do):
    ton.now = 10**9
    poor = ton.deploy(puppet_source, value=to_nano("0.01"), body=do.Draw())
    ton.now += 70 * YEAR
    with pytest.raises(TransactionFailed, match="the account is frozen"):
        alice.send(poor, do.Draw())
    with pytest.raises(InputError, match=r"not deployed \(the account is frozen\)"):
        poor.get.seen()
    poor.balance = to_nano(5)
    assert (poor.status, poor.balance) == ("frozen", to_nano(5))


def test_the_clock_does_not_go_back_past_a_transaction(ton, alice, puppet_source):
    ton.now = 1000
    ton.deploy(puppet_source, sender=alice)
    ton.now = 2000
    ton.now = 1000
    for bad, words in ((999, "cannot go back"), (2**32, "out of range"), (1e9, "whole number")):
        with pytest.raises(InputError, match=words):
            ton.now = bad


def test_each_block_has_its_own_seed_until_one_is_set(ton, alice, puppet, do):
    def draw():
        alice.send(puppet, do.Draw())
        return puppet.storage.drawn

    start = ton.snapshot()
    free = draw(), draw()
    ton.revert(start)
    assert (draw(), draw()) == free != free[::-1]
    drawn = []
    for seed in (0, 1, 2**256 - 1):
        ton.random_seed = seed
        drawn += {(draw(), puppet.get.draw()), (draw(), puppet.get.draw())}
    assert len(drawn) == len({one for one, _ in drawn}) == len({one for _, one in drawn}) == 3


def test_get_methods_fail_in_words_and_leave_the_chain_usable(ton, puppet_source, puppet):
    with pytest.raises(InputError, match=r"Cannot call seen: Puppet\(0:.* is not deployed"):
        ton.prepare(puppet_source, {"id": 5}).get.seen()
    words = r"(?s)spin\(-1\) failed: exit code 700 \(ERR_ASKED\).*debug: -1.*tolk:\d+: assert"
    with pytest.raises(GetMethodFailed, match=words):
        puppet.get.spin(-1)
    with pytest.raises(GetMethodFailed, match=r"(?s)out of gas.*ton\.get_method_gas"):
        puppet.get.spin(50_000)
    for ton.get_method_gas in (0, "lots"):
        with pytest.raises(InputError, match=r"ton\.get_method_gas"):
            puppet.get.spin(1)
    ton.get_method_gas = 2_000_000
    call = puppet.get.spin.run(50_000)
    assert (call.value, call.prints, call.gas_used > 10**6) == (50_000, ["50000"], True)


def test_a_get_method_sees_the_whole_config(ton, puppet):
    validators = 34
    assert puppet.get.param(validators) == ton.config[validators]
    assert puppet.get.param(-999) == ton.config.get(-999)


def test_a_get_method_gives_what_it_would_with_the_whole_config(ton, puppet):
    whole, exit_codes = ton._network.state.config.boc, []
    # These are all the instructions that read register c7, each after a DROP of the method's id.
    for opcode in [*range(0xF810, 0xF842), 0xF880, 0xF8810E, 0xED47]:
        code = begin_cell().store_bytes(bytes.fromhex(f"30{opcode:X}")).end_cell()
        ton.set_account(puppet, code=code)
        try:
            call = ton.account(puppet).get[1].run(1000, 100, 21, 0)
        except GetMethodFailed as failure:
            (call,) = failure.failed
        expected = call._call(call._context._replace(config=whole))
        assert (call.exit_code, call._stack) == (expected.exit_code, expected.stack), hex(opcode)
        exit_codes.append(call.exit_code)
    assert exit_codes.count(0) > 30


def test_a_config_of_ones_own_sets_the_fees_until_a_revert(ton, alice, puppet, do, project):
    def gas_fee():
        return alice.send(puppet, do.Echo(left=0)).transactions[0].gas_fee, puppet.get.gasPrice()

    start, (fee, price) = ton.snapshot(), gas_fee()
    masterchains = 10_000 * alice.send(puppet, do.Echo(left=0)).gas_used, to_nano(10)
    ton.revert(start)
    ton.set_config_param(21, ton.config[20])
    assert gas_fee() == masterchains != (fee, price)
    saved = project("dear.b64", ton._network.state.config.boc)
    ton.revert(start)
    assert gas_fee() == (fee, price)
    ton.config = saved
    assert (gas_fee(), ton.tvm_version) == (masterchains, 13)


def test_the_config_of_the_settings_is_in_force(ton, project, puppet_source):
    ton.set_config_param(21, ton.config[20])
    project("dear.b64", ton._network.state.config.boc)
    project("pyproject.toml", '[tool.chainjig.ton]\nconfig = "dear.b64"')
    with Sandbox() as own:
        assert own.deploy(puppet_source).get.gasPrice() == to_nano(10)


def test_a_bad_config_is_refused_and_leaves_the_chain_usable(ton, alice, puppet):
    for bad, words in (
        (b"junk", "not a usable BOC"),
        (Cell.empty(), "not the config dict"),
        (5, "5"),
    ):
        with pytest.raises(InputError, match=words):
            ton.config = bad
    for number, value in ((8, None), (21, None), (21, Cell.empty()), (18, Cell.empty())):
        with pytest.raises(InputError, match="config"):
            ton.set_config_param(number, value)
    alice.send(puppet)


def test_an_account_that_is_set_is_as_one_that_was_deployed(ton, puppet_source, alice, do):
    storage = {"notes": {number: number % 3 for number in range(50)}}
    start, seen = ton.snapshot(), []
    for deployed in (True, False):
        ton.revert(start)
        contract = (ton.deploy if deployed else ton.prepare)(puppet_source, storage)
        if not deployed:
            ton.set_account(contract, code=puppet_source, storage=storage, balance=seen[0][0])
        balance = contract.balance
        ton.now += YEAR
        fees = [alice.send(contract, do.Note(first=99, count=2)).fees]
        contract.balance += 1
        ton.now += YEAR
        seen.append((balance, [*fees, alice.send(contract).fees], contract.balance, contract.data))
    assert seen[0] == seen[1]


def test_setting_one_part_of_an_account_keeps_the_others(ton, puppet_source, puppet):
    balance, code = puppet.balance, puppet.code
    puppet.storage = puppet.storage | {"bounces": 7}
    assert (puppet.storage.bounces, puppet.balance, puppet.code) == (7, balance, code)
    assert ton.set_account(HOME, balance=5).status == "uninitialized"
    with pytest.raises(InputError, match="has no code"):
        ton.set_account(HOME, storage=Cell.empty())
    assert ton.set_account(HOME, code=puppet_source).get.seen()[1:] == (5, HOME)


def test_library_cells(ton, puppet_source, alice, do):
    empty = ton.snapshot()
    library = ton.add_library(puppet_source)
    contract = ton.deploy(library)
    assert (contract.code, library.is_exotic) == (library, True)
    assert (contract.get.spin(2), contract.storage.id) == (2, 0)
    with pytest.raises(TransactionFailed, match=r"(?s)700 \(ERR_ASKED\).*puppet.tolk:\d+: throw"):
        alice.send(contract, do.Throw())

    ton.revert(empty)
    missing = f"exit code 9 \\(missing library cell {ton.compile(puppet_source).code.hash.hex()}\\)"
    with pytest.raises(TransactionFailed, match=f"(?s){missing}.*ton.add_library"):
        ton.deploy(library)
    with pytest.raises(GetMethodFailed, match=missing):
        contract.get.spin(2)


def test_a_masterchain_contract_publishes_and_withdraws_a_library(
    ton, puppet_source, alice, puppet, do
):
    # Before version 15 any contract could.
    ton.config = "@ton/sandbox"
    content = begin_cell().store_uint(1, 13).end_cell()
    before = ton.snapshot()
    library = ton.add_library(content)
    ton.revert(before)
    keeper = ton.deploy(puppet_source, workchain=-1)
    for publisher, mode, public in (
        (puppet, 2, False),
        (keeper, 1, False),
        (keeper, 2, True),
        (keeper, 0, False),
    ):
        alice.send(publisher, do.Publish(library=content, mode=mode), value=to_nano(1))
        reader = ton.set_account(HOME, code=puppet_source)
        opened = alice.send(reader, do.Open(box=library), check=False).transactions[0]
        assert (opened.success, opened.missing_libraries) == (
            public,
            [content.hash.hex()] * (not public),
        )


def test_snapshots_go_both_ways_and_share_their_state(ton, alice, puppet, do):
    snapshots = []
    for number in range(3):
        snapshots.append((ton.snapshot(), ton.now, alice.balance, puppet.storage))
        alice.send(puppet, do.Note(first=number, count=1))
        ton.now += 5
    for snapshot, *seen in (snapshots[index] for index in (1, 0, 2, 2, 0)):
        ton.revert(snapshot)
        assert [ton.now, alice.balance, puppet.storage] == seen
        # So its cost cannot depend on the size of the state.
        assert ton.snapshot().state is snapshot.state
        alice.send(puppet, do.Draw())
    ton.reset()
    for bad, words in ((snapshots[0][0], "of another test"), (None, "takes what")):
        with pytest.raises(InputError, match=words):
            ton.revert(bad)
    with pytest.raises(InputError, match="is from before a revert or another test"):
        alice.send(puppet)


def test_a_fixture_runs_once_and_no_test_sees_anothers_changes(ton, puppet_source):
    runs = []

    def setup(ton):
        runs.append(ton.now)
        return {"alice": ton.treasury("alice"), "puppets": [ton.deploy(puppet_source, name="mine")]}

    for new_test in (False, True, True, False):
        if new_test:
            ton.reset()
        world = ton.load_fixture(setup)
        puppet = world["puppets"].pop()
        assert (puppet.storage.notes, puppet.name, len(runs)) == ({}, "mine", 1)
        world["alice"].send(puppet, puppet.messages.Note(first=1, count=1))

    # From another start it is another set-up, which is kept too.
    for _ in range(2):
        ton.reset()
        ton.now, bob = 5000, ton.treasury("bob")
        ton.load_fixture(setup)
        assert (runs[1:], ton.now, bob.status) == ([5000], 5000, "active")
    ton.reset()
    ton.load_fixture(setup)
    assert (len(runs), bob.status) == (2, "nonexistent")


def test_fixtures_nest_and_a_failed_one_is_not_kept(ton, puppet_source):
    runs = []

    def base():
        runs.append("base")
        return ton.deploy(puppet_source)

    def broken():
        runs.append("broken")
        ton.load_fixture(base).get.spin(-1)

    for _ in range(2):
        ton.reset()
        with pytest.raises(GetMethodFailed):
            ton.load_fixture(broken)
    assert runs == ["broken", "base", "broken"]


def test_an_inner_fixture_is_restored_whichever_test_ran_the_outer_one(ton, puppet_source):
    def inner(ton):
        return ton.deploy(puppet_source)

    def outer(ton):
        ton.load_fixture(inner).balance = 5

    for _ in range(2):
        ton.reset()
        ton.load_fixture(outer)
        assert ton.load_fixture(inner).balance > 5


def test_the_tvm_version_is_the_one_that_runs(ton):
    for asked, running in ((11, 11), (14, 13)):
        ton.set_config_param(8, begin_cell().store_uint(0xC4 << 32 | asked, 40).store_uint(0, 64))
        assert ton.tvm_version == running


def test_an_account_equals_its_address_as_text(ton, alice):
    for text in (alice.address.to_str(), alice.address.to_str(is_user_friendly=False)):
        assert (alice == text, text != alice, ton.treasury("bob") == text) == (True, False, False)
        assert (alice.address == text, alice.address != text) == (True, False)


def test_nothing_is_in_a_workchain_that_does_not_exist(ton, alice):
    nowhere = "5:" + "ab" * 32
    with pytest.raises(InputError, match="sender is in workchain 5"):
        ton.send_as(nowhere, alice)
    with pytest.raises(InputError, match="address is in workchain 5"):
        ton.set_account(nowhere, balance=1)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("spin", "Did you mean contract.get.spin(...)?"),
        ("id", "Did you mean contract.storage.id?"),
        ("Relay", "Did you mean contract.messages.Relay(...)?"),
        ("balanse", "Did you mean contract.balance?"),
        ("send", "A wallet sends to it"),
        ("qqq", "Look under contract.get"),
    ],
)
def test_a_contract_says_where_a_name_is(puppet, name, advice):
    with pytest.raises(AttributeError) as caught:
        getattr(puppet, name)
    assert f"has no {name!r}. {advice}" in str(caught.value)


def test_the_chain_and_a_trace_say_what_to_write_instead(ton):
    trace = ton.treasury("a").send(ton.treasury("b"))
    for owner, name, advice in [
        (ton, "send", "A wallet sends"),
        (ton, "warp", "ton.now"),
        (ton, "tresury", "Did you mean 'treasury'"),
        (trace, "success", "trace.expect"),
        (trace, "transaction", "Did you mean 'transactions'"),
    ]:
        with pytest.raises(AttributeError, match=advice):
            getattr(owner, name)


def test_a_get_call_is_not_its_result(puppet):
    call = puppet.get.spin.run(1)
    with pytest.raises(InputError, match=r"Its result is \.value"):
        assert call
    with pytest.raises(InputError, match=r"Its result is \.value"):
        assert call != 0


def test_a_trace_that_checks_nothing_gets_a_notice(ton):
    run, alice = current_run(), ton.treasury("alice")
    assert alice.send(alice)
    assert alice.start(alice).finish()
    assert (harness_of(ton).take_unmet(), run.take_notices()) == ([], {})

    assert alice.send("0:" + "1" * 64, check=False)
    assert "a transaction in it failed" in "".join(run.take_notices())

    alice.start(alice)
    assert harness_of(ton).take_unmet() == harness_of(ton).take_unmet() == []
    ((text, count),) = run.take_notices().items()
    assert ("none of it was delivered" in text, count) == (True, 1)


def test_an_expected_exit_with_no_block_is_reported(ton):
    with pytest.raises(AssertionError), ton.expect_exit(401):
        pass
    ton.expect_exit(401)
    line = sys._getframe().f_lineno - 1

    (message,) = harness_of(ton).take_unmet()

    assert f"test_chain.py:{line}: expect_exit did nothing" in message
