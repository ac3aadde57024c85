import datetime
import gc
import traceback
import tracemalloc
import weakref

import pytest
from genlayer import Address

from chainjig.core.errors import InputError
from chainjig.core.run import current_run
from chainjig.genlayer import ContractNotFoundError, MockNotFoundError
from chainjig.genlayer.direct import DirectVM

BANK = """
    class Bank(gl.Contract):
        def __init__(self): pass

        @gl.public.write.payable
        def pay(self, fail=False):
            assert not fail
            return gl.message.value

        @gl.public.write
        def poke(self):
            return gl.message.value

        @gl.public.view
        def look(self):
            return gl.message.value
"""


def test_value_goes_only_to_payable_methods_once_one_has_had_it(deploy, direct_vm):
    bank = deploy(BANK)
    direct_vm.value = 9
    assert [bank.look(), bank.pay(), bank.poke(), bank.pay()] == [0, 9, 0, 9]
    assert (direct_vm.value, bank.balance) == (9, 18)


def test_a_reverted_payment_stays_and_counts_as_taken(deploy, direct_vm, direct_owner):
    bank = deploy(BANK)
    direct_vm.deal(direct_owner, 100)
    direct_vm.value = 9
    with direct_vm.expect_revert():
        bank.pay(fail=True)
    assert (bank.poke(), bank.balance, direct_vm.balance_of(direct_owner)) == (0, 9, 91)


def test_assigning_value_again_sends_it_again(deploy, direct_vm):
    bank = deploy(BANK)
    direct_vm.value = 9
    bank.pay()
    direct_vm.value = 9
    with pytest.raises(ValueError, match="non-payable"):
        bank.poke()


def test_a_deploy_and_a_view_do_not_use_the_value_up(deploy, direct_vm):
    direct_vm.value = 9
    bank = deploy(BANK)
    assert (bank.balance, bank.look()) == (9, 0)
    with pytest.raises(ValueError, match="non-payable"):
        bank.poke()


def test_a_sender_spends_what_it_was_dealt_and_needs_none(deploy, direct_vm, direct_owner):
    bank = deploy(BANK)
    direct_vm.deal(direct_owner, 12)
    direct_vm.value = 9
    bank.pay()
    assert direct_vm.balance_of(direct_owner) == 3
    bank.pay()
    assert (direct_vm.balance_of(direct_owner), direct_vm.balance_of(bank)) == (0, 18)


def test_the_origin_follows_the_sender_until_it_is_set(
    contract, direct_vm, direct_alice, direct_bob
):
    c = contract("return gl.message.origin_address")
    direct_vm.startPrank(direct_bob)
    assert c.run() == Address(direct_bob)
    direct_vm.origin = "0x" + direct_alice.hex()
    assert c.run() == Address(direct_alice)
    direct_vm.stopPrank()
    with pytest.raises(RuntimeError, match="No active prank"):
        direct_vm.stopPrank()


@pytest.mark.parametrize(
    ("moment", "text"),
    [
        ("2030-01-01", "2030-01-01T00:00:00Z"),
        ("2030-01-01T00:00:00.500Z", "2030-01-01T00:00:00.500Z"),
        (datetime.datetime(2030, 1, 1, 5, 0, 0, 1), "2030-01-01T05:00:00.000001Z"),
    ],
)
def test_warp_gives_the_time_as_the_chain_writes_it(contract, direct_vm, moment, text):
    direct_vm.warp(moment)
    assert contract("return gl.message_raw['datetime']").run() == text


def test_time_starts_at_the_wall_clock_and_stands_still(contract):
    c = contract("return gl.message_raw['datetime']")
    age = datetime.datetime.now(datetime.UTC) - datetime.datetime.fromisoformat(c.run())
    assert datetime.timedelta(0) <= age < datetime.timedelta(hours=1)
    assert c.run() == c.run()


def test_a_snapshot_covers_everything(contract, direct_vm, direct_alice, direct_owner):
    c = contract(
        """
        self.n += 1
        gl.advanced.emit_raw_event([], {})
        gl.get_contract_at(gl.message.origin_address).emit().hello()
        return gl.eq_principle.strict_eq(lambda: gl.nondet.exec_prompt("q"))
        """,
        "n: u8",
        kind="write.payable",
    )
    direct_vm.mock_llm("q", "first")
    direct_vm.warp("2030-01-01")
    c.run()
    snapshot = direct_vm.snapshot()
    for _ in range(2):
        direct_vm.clear_mocks()
        direct_vm.clear_validators()
        direct_vm.mock_llm("q", "second")
        direct_vm.startPrank(direct_alice)
        direct_vm.value = 3
        direct_vm.warp("2040-01-01")
        assert c.run() == "second"
        direct_vm.revert(snapshot)
        assert (c.n, c.balance, direct_vm.sender, direct_vm.value) == (1, 0, direct_owner, 0)
        assert (len(direct_vm.events), len(direct_vm.messages)) == (1, 1)
        assert direct_vm.get_message_raw()["datetime"] == "2030-01-01T00:00:00Z"
        assert direct_vm.run_validator() is True


def test_snapshots_can_be_used_in_any_order(contract, direct_vm):
    empty = direct_vm.snapshot()
    c = contract("self.n = arg\ngl.advanced.emit_raw_event([], {'n': arg})", "n: u8")
    deployed = direct_vm.snapshot()
    branches = {}
    for number in (1, 2):
        direct_vm.revert(deployed)
        c.run(number)
        branches[number] = direct_vm.snapshot()
    for number in (1, 2, 1):
        direct_vm.revert(empty)
        with pytest.raises(ContractNotFoundError, match="before its deploy"):
            c.run(0)
        direct_vm.revert(branches[number])
        assert (c.n, [event.blob for event in direct_vm.events]) == (number, [{"n": number}])
    assert [empty, deployed, *branches.values()] == [0, 1, 2, 3]
    with pytest.raises(InputError, match="Snapshot 4 not found"):
        direct_vm.revert(4)


def test_a_call_from_a_mocks_function_does_not_spoil_a_rollback(contract, direct_vm):
    other = contract("return 'five'", kind="view")
    c = contract(
        "self.n = 1\nassert not gl.eq_principle.strict_eq(lambda: gl.nondet.exec_prompt('q'))",
        "n: u8",
    )
    direct_vm.mock_llm("q", lambda prompt: other.run())
    with direct_vm.expect_revert():
        c.run()
    assert c.n == 0
    direct_vm.mock_llm("q", lambda prompt: direct_vm.snapshot(), replace=True)
    with pytest.raises(InputError, match="in the middle of a call"):
        c.run()
    assert c.n == 0


def test_fields_can_be_read_and_set_but_nothing_else(contract, direct_vm):
    c = contract(
        "return self.count + self.index['a']",
        "count: u8; index: TreeMap[str, u8]; LIMITS = [1]; "
        "@property; def twice(self): return self.count * 2",
    )
    snapshot = direct_vm.snapshot()
    c.count, c.index["a"] = 2, 3
    c.LIMITS.append(2)
    assert (c.run(), c.twice, c.LIMITS) == (5, 4, [1])
    with pytest.raises(OverflowError):
        c.count = 256
    with pytest.raises(AttributeError, match="Did you mean 'count'"):
        c.cuont = 1
    direct_vm.revert(snapshot)
    assert (c.count, dict(c.index)) == (0, {})


def test_a_contracts_own_names_win(contract, direct_vm):
    c = contract("pass", "address: str; @gl.public.view; def balance(self): return 'mine'")
    direct_vm.deal(c, 4)
    assert (c.address, c.balance(), direct_vm.balance_of(c)) == ("", "mine", 4)


@pytest.mark.parametrize(
    ("misuse", "text"),
    [
        (lambda vm: setattr(vm, "sender", "alice"), "direct_vm.sender must be an Address.*'alice'"),
        (lambda vm: setattr(vm, "value", -1), "direct_vm.value must be a whole number.*-1"),
        (lambda vm: setattr(vm, "value", 1e18), "whole number.*1e"),
        (lambda vm: setattr(vm, "time_limit", 0), "number of seconds"),
        (lambda vm: vm.deal(b"short", 1), "20 bytes"),
        (lambda vm: vm.warp("next week"), "ISO 8601.*'next week'"),
        (lambda vm: vm.warp(1700000000), "ISO 8601.*1700000000"),
        (lambda vm: vm.expect_revert(ValueError), "part of the error's text"),
    ],
)
def test_bad_values_are_named(direct_vm, misuse, text):
    with pytest.raises(InputError, match=text):
        misuse(direct_vm)


def test_a_misspelt_switch_is_refused_but_a_suites_own_attribute_is_not(direct_vm):
    with pytest.raises(AttributeError, match="Did you mean 'strict_mocks'"):
        direct_vm.strict_mock = True
    direct_vm.payouts = []
    assert (direct_vm.payouts, current_run().take_notices()) == ([], {})


def test_an_assignment_that_changes_nothing_is_pointed_out(direct_vm):
    with pytest.raises(AttributeError, match="warp is a method"):
        direct_vm.warp = "2030-01-01"
    direct_vm.timestamp = 5
    assert "direct_vm.timestamp has no effect" in "".join(current_run().take_notices())


def test_a_trace_names_an_error_that_has_no_text(direct_vm, project, source):
    body = "class C(gl.Contract):\n    def __init__(self): assert False\n"
    with direct_vm.expect_revert():
        direct_vm.deploy(project("bare.py", source(body)))
    assert "raised AssertionError at " in direct_vm.trace()


def test_calls_leave_no_memory_behind(contract):
    c = contract("self.n += 1", "n: u32")

    def memory_after(calls):
        for _ in range(calls):
            c.run()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        first, second, third = (memory_after(2000) for _ in range(3))
    finally:
        tracemalloc.stop()
    # A leak shows in both. One may see `sys.modules` rebuilt, and so traced for the first time.
    assert min(second - first, third - second) < 13_000


def test_nothing_keeps_a_finished_vm_alive(project, source):
    vm = DirectVM()
    with vm.activate():
        vm.deploy(project("bank.py", source(BANK))).poke()
    alive = weakref.ref(vm)
    del vm
    gc.collect()
    assert alive() is None


def test_a_call_can_have_a_value_of_its_own(deploy, direct_vm):
    bank = deploy(BANK)
    direct_vm.value = 7
    bank.pay.with_value(100)()
    assert (bank.balance, direct_vm.value) == (100, 7)
    with direct_vm.expect_revert("non-zero value 7"):
        bank.poke()
    with direct_vm.expect_revert("non-zero value 1"):
        bank.poke.with_value(1)()
    assert "the value 1 is not refunded" in direct_vm.trace()
    with pytest.raises(InputError, match="whole number"):
        bank.pay.with_value(-1)


def test_a_value_that_is_given_as_an_argument_says_how_to_send_it(deploy):
    with pytest.raises(TypeError, match=r"write pay\.with_value\(N\)"):
        deploy(BANK).pay(value=100)


def test_a_misspelt_method_gets_one_suggestion(deploy):
    with pytest.raises(AttributeError) as raised:
        deploy(BANK).pok()

    assert "".join(traceback.format_exception_only(raised.value)).count("Did you mean") == 1


def test_a_view_takes_no_value_of_its_own(contract):
    with pytest.raises(InputError, match="a read carries no value"):
        contract("pass", kind="view").run.with_value(1)()


def test_value_is_lost_with_a_failed_deploy_but_not_with_a_fault_of_the_test(
    project, source, direct_vm, direct_owner
):
    code = """
        class C(gl.Contract):
            def __init__(self, how):
                if how == "ask":
                    gl.eq_principle.strict_eq(lambda: gl.nondet.exec_prompt("?"))
                assert how == "well"
    """
    path = project("c.py", source(code))
    direct_vm.deal(direct_owner, 100)
    direct_vm.value = 10
    with pytest.raises(MockNotFoundError):
        direct_vm.deploy(path, "ask")
    with direct_vm.expect_revert():
        direct_vm.deploy(path, "badly")
    assert (direct_vm.deploy(path, "well").balance, direct_vm.balance_of(direct_owner)) == (10, 80)


def test_a_deployed_contract_is_an_address(contract):
    other = contract("pass")
    c = contract(
        "self.owner = arg['to'][0]\nself.held[self.owner] = 3\nreturn self.owner",
        "owner: Address; held: TreeMap[Address, u8]",
    )
    assert c.run({"to": [other]}) == other == c.owner
    c.owner = c
    assert (type(c.owner), c.owner, c.held[other]) == (Address, c.address, 3)
    assert (str(c), Address(c)) == (c.address.as_hex, c.address)
