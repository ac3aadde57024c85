"""The habits of suites that were written for genlayer-test."""

import hashlib
import sys

import pytest
from genlayer import Address, gl
from genlayer.py import calldata

from chainjig.core.errors import InputError, UnsupportedError
from gltest.direct import (
    ContractRollback,
    MockNotFoundError,
    VMContext,
    create_address,
    create_test_addresses,
    deploy_contract,
    load_contract_class,
    wasi_mock,
)
from gltest.direct.sdk_loader import download_artifacts, setup_sdk_paths

ECHO = """
    class Echo(gl.Contract):
        def __init__(self): pass

        @gl.public.view
        def who(self): return gl.message.sender_address
"""


def test_addresses_are_bytes_until_the_first_deploy(deploy):
    before = create_address("alice")
    deploy(ECHO)
    assert (type(before), create_address("alice")) == (bytes, Address(before))
    assert create_test_addresses(2)[1] == create_address("test_address_1")


def test_a_vm_without_fixtures(project, source):
    path = project("intelligent-contracts/echo.py", source(ECHO))
    vm = VMContext()
    vm.sender = create_address("bob")
    with vm.activate():
        echo = deploy_contract("echo.py", vm)
        assert echo.who() == create_address("bob")
        assert echo.address.as_bytes == hashlib.sha256(str(path).encode()).digest()[:20]
        assert vm._contract_address == echo.address.as_bytes
        assert load_contract_class(path, vm).__name__ == "Echo"


def test_the_exported_errors_are_the_ones_raised(contract):
    with pytest.raises(ContractRollback) as caught:
        contract("raise gl.vm.UserError('no')").run()
    assert (caught.value.message, str(caught.value)) == ("no", "UserError(message='no')")
    with pytest.raises(MockNotFoundError):
        contract("gl.eq_principle.strict_eq(lambda: gl.nondet.exec_prompt('q'))").run()


def test_writing_to_the_message_sets_the_vm(contract, direct_vm, direct_bob):
    sys.modules.pop("genlayer.gl", None)
    c = contract(
        "return [gl.message_raw['datetime'], gl.message.sender_address, gl.message.chain_id]"
    )
    sys.modules.get("genlayer.gl").message_raw["datetime"] = "2030-01-01T00:00:00+00:00"
    gl.message = gl.message._replace(sender_address=Address(direct_bob))
    direct_vm._chain_id = 61999
    assert c.run() == ["2030-01-01T00:00:00+00:00", Address(direct_bob), 61999]
    direct_vm.warp("2031-01-01")
    assert c.run()[0] == direct_vm._datetime == "2031-01-01T00:00:00Z"


def test_copying_the_value_into_the_message_does_not_send_it_again(contract, direct_vm):
    c = contract("return gl.message.value", "@gl.public.write.payable; def pay(self): pass")
    direct_vm.value = 5
    c.pay()
    gl.message_raw["value"] = direct_vm._value
    assert c.run() == 0


def test_patches_to_the_sdk_end_with_the_vm():
    original = gl.nondet.exec_prompt
    with VMContext().activate():
        gl.nondet.exec_prompt = gl.invented = print
    assert gl.nondet.exec_prompt is original
    assert not hasattr(gl, "invented")


@pytest.mark.parametrize("answer", [b"\x00" + calldata.encode(5), {"ok": 5}])
def test_the_hook_answers_views(contract, direct_vm, answer):
    requests = []
    direct_vm._gl_call_hook = lambda vm, request: requests.append(request) or answer
    absent = Address(bytes(20))
    assert contract("return gl.get_contract_at(arg).view().get(1)").run(absent) == 5
    call = {"address": absent, "calldata": {"method": "get", "args": [1]}, "state": 2}
    assert requests == [{"CallContract": call}]


def test_the_hook_can_fail_a_view_but_not_answer_nonsense(contract, direct_vm):
    c = contract("gl.get_contract_at(self.address).view().get()")
    direct_vm._gl_call_hook = lambda vm, request: b"\x01refused"
    with direct_vm.expect_revert("refused"):
        c.run()
    direct_vm._gl_call_hook = lambda vm, request: "five"
    with pytest.raises(InputError, match="'five'"):
        c.run()


def test_the_hook_sees_only_messages_that_were_really_sent(contract, direct_vm, direct_bob):
    c = contract(
        """
        Payee(gl.message.sender_address).emit_transfer(value=2)
        gl.get_contract_at(gl.message.sender_address).emit(on="accepted").hello()
        assert arg
        """,
        top="@gl.evm.contract_interface\nclass Payee:\n    class View: pass\n    class Write: pass",
    )
    requests, bob = [], Address(direct_bob)
    direct_vm._gl_call_hook = lambda vm, request: requests.append(request) or {"ok": None}
    direct_vm._balances[direct_vm._to_bytes(c.address)] = 5
    direct_vm.sender = bob
    with direct_vm.expect_revert():
        c.run(False)
    c.run(True)
    assert requests == [
        {"EthSend": {"address": bob, "calldata": b"", "value": 2}},
        {
            "PostMessage": {
                "address": bob,
                "calldata": {"method": "hello"},
                "value": 0,
                "on": "accepted",
            }
        },
    ]
    assert direct_vm._balances.get(direct_bob) == 2


def test_captured_validators_and_mock_hits(contract, direct_vm):
    direct_vm.mock_web("unused", {"body": ""})
    direct_vm.mock_web("a.org", {"body": "page"})
    contract("gl.eq_principle.strict_eq(lambda: gl.nondet.web.render('https://a.org'))").run()
    result, leader, validator = direct_vm._captured_validators[-1]
    assert (result, leader(), direct_vm._web_mocks_hit) == ("page", "page", {1})
    assert [validator(gl.vm.Return(text)) for text in ("page", "other")] == [True, False]
    direct_vm._captured_validators.clear()
    assert direct_vm._captured_validators == []


def test_the_sdk_needs_no_download():
    assert (download_artifacts("v0.2.16") / "calldata.py").is_file()


def test_a_call_from_the_hook_does_not_spoil_a_rollback(contract, direct_vm):
    other = contract("return 5", kind="view")
    c = contract("self.n = 1\nassert gl.get_contract_at(self.address).view().get() != 5", "n: u8")
    direct_vm._gl_call_hook = lambda vm, request: {"ok": other.run()}
    with direct_vm.expect_revert():
        c.run()
    assert c.n == 0


def test_the_runners_own_failure_is_no_revert(contract, direct_vm):
    c = contract("self.n = 1\ngl.get_contract_at(self.address).view().get()", "n: u8")
    direct_vm._gl_call_hook = lambda vm, request: pytest.fail("timed out")
    with pytest.raises(pytest.fail.Exception), direct_vm.expect_revert():
        c.run()
    assert c.n == 0


@pytest.mark.usefixtures("direct_vm")
def test_setting_up_the_sdk_counts_as_a_deploy_for_addresses():
    setup_sdk_paths(version="v0.2.16")
    assert isinstance(create_address("alice"), Address)


ASK = "return gl.eq_principle.strict_eq(lambda: gl.nondet.exec_prompt(arg))"


def test_the_lists_of_mocks_can_be_edited(contract, direct_vm):
    c = contract(ASK)
    direct_vm.mock_web("a.org", {"body": "page"})
    direct_vm.mock_llm("q", "old")
    direct_vm._llm_mocks.insert(0, ("q", "new"))
    assert (c.run("q"), [answer for _, answer in direct_vm._llm_mocks]) == ("new", ["new", "old"])
    direct_vm._llm_mocks.clear()
    assert direct_vm._match_llm_mock("q") is None
    assert direct_vm._match_web_mock("https://a.org") == {"body": "page"}
    direct_vm._web_mocks = []
    assert direct_vm._match_web_mock("https://a.org") is None


def test_handlers_answer_what_no_mock_does(contract, direct_vm):
    ask = contract(ASK)
    fetch = contract("return gl.eq_principle.strict_eq(lambda: gl.nondet.web.render(arg))")
    direct_vm.mock_llm("known", "mocked")
    direct_vm._live_llm_handler = lambda data: {"ok": {"echo": data["prompt"]}}
    direct_vm._live_web_handler = lambda data: {"ok": {"response": {"body": data["url"]}}}
    assert [ask.run("known"), ask.run("q")] == ["mocked", '{"echo": "q"}']
    assert fetch.run("https://a.org") == "https://a.org"
    direct_vm._live_llm_handler = lambda data: {"error": "overloaded"}
    with direct_vm.expect_revert("overloaded"):
        ask.run("q")
    direct_vm._strict_mock_mode = True
    with pytest.raises(MockNotFoundError):
        ask.run("q")


def test_a_replaced_llm_handler_is_used(contract, monkeypatch):
    monkeypatch.setattr(wasi_mock, "_handle_llm_request", lambda vm, data: {"ok": "replaced"})
    assert contract(ASK).run("q") == "replaced"


def test_helpers_can_be_reached_but_cannot_change_the_contract(contract):
    c = contract(
        "self.n = 4\nreturn RATES",
        "n: u8; def _twice(self): return 2 * self.n",
        "RATES = [1]\ndef _add(n): RATES.append(n)",
    )
    module = sys.modules["_contract_c1"]
    module._add(2)
    assert (module.RATES, c.run()) == ([1, 2], [1])
    assert object.__getattribute__(c, "_instance")._twice() == 8
    assert sys.modules[type(c).__module__] is sys.modules[type(c._instance).__module__] is module
    with pytest.raises(UnsupportedError, match="Cannot patch RATES"):
        module.RATES = []
    with pytest.raises(AttributeError, match="Use direct_deploy"):
        module.C().run()


def test_the_fixture_is_a_vm_context_that_conftests_can_patch(direct_vm, monkeypatch):
    monkeypatch.setattr(VMContext, "unix_time", lambda vm: "patched")
    assert isinstance(direct_vm, VMContext)
    assert direct_vm.unix_time() == "patched"
