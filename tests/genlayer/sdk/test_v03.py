"""The names and options of SDK v0.3: each works, or says that chainjig lacks it."""

import json

import pytest

from chainjig import UnsupportedError
from chainjig.genlayer import InvalidContractError

EARLY = "1zr6nqk597d97kg0dyxg0shhrykx5v02zjgnyrajapy4wlqvfvwh"
LATE = "5jycge4q8k23462jtb0b9fyey1s9qz928sz2nbrd9mg4sxqg2qng"
LEAD = "return gl.vm.run_nondet(lambda: {}, lambda _: True)"
PINNED = """\
# {{ "Depends": "py-genlayer:{}" }}
import genlayer as gl

class C(gl.contract.Contract):
    def __init__(self): pass

    @gl.public.write
    def ping(self): pass

    @gl.public.write
    def send(self, on): gl.contract.get_at(self.address).emit(on=on).ping()
"""


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("gl.calldata.decode(gl.calldata.encode([gl.calldata.Raw(b'\\x09')]))", [1]),
        ("gl.calldata.to_str([gl.calldata.Raw(b'\\x09')])", "[raw#09]"),
        ("gl.chain.InternalMessageParams(*range(7)).__to_calldata__()['rotations']", 3),
        ("isinstance(gl.contract.get_at(self.address), gl.chain.IAccount)", True),
        ("isinstance(self.address, gl.chain.IAccount)", False),
        ("gl.message.signer_address == gl.message.origin_address", True),
        ("gl.vm.ABI.EntryKind(gl.message.entry_kind).name", "MAIN"),
        ("gl.vm.yield_()", None),
        ("str(gl.nondet.NondetException(['a', 'b'], {}))", "a: b"),
        ("gl.vm.run_nondet(lambda: 1 / 0, lambda _: True, catch_vm_error=True).detail", ""),
        ("gl.vm.run_nondet_default(lambda: 1 / 0, len, catch_vm_error=True).detail", ""),
        ("gl.vm.spawn_sandbox(int, custom_runners=[], changes_on_error='inherit').calldata", 0),
        ("b'class C' in bytes(gl.storage.Root.get().get_resolved_code())", True),
    ],
)
def test_what_works(contract, expression, value):
    assert contract(f"return {expression}", v03=True).run() == value


@pytest.mark.parametrize(
    "statement",
    [
        "gl.vm.spawn_runner('other', b'')",
        "gl.vm.run_nondet(int, bool, custom_runners=['custom:a'])",
        "gl.vm.ABI.Permissions",
        "gl.storage.Root.get().permissions = 2",
        "gl.storage.Root.get().slot().cast(int, 0)",
        "gl.wasi.gl_call(b'')",
        "from genlayer import gvm32",
        "from genlayer.storage._internal.generate import generate_storage",
    ],
)
def test_what_we_lack_cannot_be_taken_for_a_crash(contract, statement):
    with pytest.raises(UnsupportedError, match="chainjig"):
        contract(f"try: {statement}\nexcept Exception: pass", v03=True).run()


@pytest.mark.parametrize("method", ["put", "options"])
def test_further_http_methods(contract, direct_vm, method):
    direct_vm.mock_web("a.com", {"method": method.upper(), "status": 201})
    call = f"gl.nondet.web.{method}('https://a.com', headers=None, sign=True).status"
    assert contract(LEAD.format(call), v03=True).run() == 201


def test_only_a_node_can_sign(contract, start_run, site):
    server = site(lambda _: (200, {}, ""))
    start_run(nondet="live")
    with pytest.raises(UnsupportedError, match="Only a node can sign"):
        contract(LEAD.format("gl.nondet.web.get(arg, sign=True)"), v03=True).run(server.url)
    assert server.requests == []


def test_a_principle_by_name_is_for_v02_only(contract, direct_vm):
    direct_vm.mock_judge("same", True)
    body = "return gl.eq_principle.prompt_comparative(lambda: 1, principle='same')"
    assert contract(body).run() == 1
    with pytest.raises(TypeError, match=r"positional-only .* 'principle'"):
        contract(body, v03=True).run()


def test_an_evm_account_takes_an_encoded_call(contract, direct_vm):
    contract("gl.evm.Account(gl.Address.ZERO).emit_call(0, b'call')", v03=True).run()
    assert [(sent.kind, sent.data) for sent in direct_vm.messages] == [("evm", b"call")]


@pytest.mark.parametrize(
    ("pin", "taken", "refused"), [(EARLY, "accepted", "decided"), (LATE, "decided", "accepted")]
)
def test_the_runner_names_the_stage(project, direct_deploy, pin, taken, refused):
    sender = direct_deploy(project("c.py", PINNED.format(pin)))
    sender.send(taken)
    with pytest.raises(SystemError, match=f"takes one of .'{taken}'"):
        sender.send(refused)


def test_only_the_early_runner_has_containers_at_its_root(project, direct_deploy):
    source = PINNED + "\nfrom genlayer import *\nTreeMap, gl.DynArray"
    direct_deploy(project("early.py", source.format(EARLY))).ping()
    with pytest.raises(InvalidContractError, match="'TreeMap' is not defined"):
        direct_deploy(project("late.py", source.format(LATE)))


@pytest.mark.parametrize("pin", [EARLY, LATE])
def test_a_v03_runner_has_no_v02_names(project, direct_deploy, pin):
    header = PINNED.format(pin).partition("\n")[0]
    with pytest.raises(InvalidContractError, match="'gl' is not defined"):
        direct_deploy(project("c.py", f"{header}\nfrom genlayer import *\nclass C(gl.Contract): 0"))


@pytest.mark.parametrize("v03", [False, True])
def test_wasi_gives_balances(contract, direct_vm, v03):
    reader = contract(
        "return [gl.wasi.get_self_balance(), wasi.get_balance(arg)]",
        "",
        "import _genlayer_wasi as wasi",
        v03=v03,
    )
    direct_vm.deal(reader, 3)
    direct_vm.deal(bytes(20), 4)
    assert reader.run(bytes(20)) == [3, 4]


def test_an_allocated_array_starts_empty(contract):
    allocate = "items = gl.storage.inmem_allocate(DynArray[u8], *arg)"
    filler = contract(f"{allocate}\nitems.append(1)\nreturn items")
    assert filler.run([[7]]) == [1]
    with pytest.raises(TypeError, match=r"give \[\] as the second argument"):
        filler.run([])


@pytest.mark.parametrize(
    ("mock", "form", "answer"),
    [
        (json.dumps('{"a": 1}'), "json", {"a": 1}),
        (json.dumps('{"a": 1}'), "text", '{"a": 1}'),
        ('"Yes"', "text", '"Yes"'),
    ],
)
def test_a_mock_that_was_encoded_twice(contract, direct_vm, mock, form, answer):
    direct_vm.mock_llm("", mock)
    asker = contract(LEAD.format("gl.nondet.exec_prompt('?', response_format=arg)"), v03=True)
    assert asker.run(form) == answer


def test_studio_options_reach_only_a_method_that_names_them(deploy):
    text = """
        class C(gl.contract.Contract):
            def __init__(self): pass
            @gl.public.view
            def get(self, fees): return fees
    """
    made = deploy(text, v03=True, fees={}, wait_until="decided")
    assert made.get(fees=3, wait_until="finalized") == 3


def test_a_hook_sees_the_later_names_of_requests(contract, direct_vm):
    seen = []
    direct_vm._gl_call_hook = lambda vm, request: seen.append(request)
    contract("if arg: gl.contract.get_at(self.address).emit().run()", v03=True).run(True)
    assert [request["EmitInternalMessage"]["calldata"] for request in seen] == [{"": "run"}]
