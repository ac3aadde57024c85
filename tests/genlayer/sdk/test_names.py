"""The names that each SDK generation has, and lacks."""

import json
import sys
from typing import Literal

import eth_abi
import pytest
from genlayer import Address, Array, Keccak256, gl, i16, u8, u256

from chainjig.core.errors import ChainjigError, UnsupportedError
from chainjig.genlayer import ConsensusError, InvalidContractError

HEX = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed"


def test_address_forms():
    address = Address(HEX.lower())
    assert [address.as_hex, str(address), f"{address:x}"] == [HEX] * 3
    assert f"{address}" == f'Address("{HEX}")'
    assert address == Address(address.as_b64) == Address(bytearray(address.as_bytes))
    assert address != HEX
    assert address.as_int == int.from_bytes(bytes.fromhex(HEX[2:]), "little")
    assert sorted([address, Address(bytes(20))])[1] == address


@pytest.mark.parametrize("text", ["", "alice", HEX[2:], b"short"])
def test_a_bad_address_is_a_bare_exception(text):
    with pytest.raises(Exception, match="invalid address") as caught:
        Address(text)
    assert caught.type is Exception


def test_keccak():
    hasher = Keccak256()
    assert hasher.hexdigest().startswith("c5d2460186f7233c927e7db2dcc703c0")
    hasher.update(b"transfer(address,")
    twin = hasher.copy()
    twin.update(b"uint256)")
    assert twin.digest()[:4].hex() == "a9059cbb" != hasher.digest()[:4].hex()


@pytest.mark.parametrize(
    "statement",
    [
        "gl.block.timestamp",
        "gl.message.timestamp",
        "gl.message.sender_account",
        "gl.ContractAt",
        "gl.chain.Account",
        "gl.contract",
        "gl.exec_prompt",
        "gl.vm.run_nondet_default",
        "gl.vm.UserError('a').data",
        "Address.ZERO",
        "Address(self.address)",
        "isinstance(1, gl.vm.Result)",
        "Lazy",
        "import genlayer.types",
        "from genlayer import calldata",
    ],
)
def test_v02_lacks(contract, statement):
    import genlayer.calldata  # noqa: F401 - a test's import must not lend the name to contracts

    with pytest.raises((AttributeError, ImportError, NameError, TypeError)):
        contract(statement).run()


def test_v02_import_forms(contract, capsys):
    c = contract(
        "gl2.trace('seen', 1)\n"
        "return [gl2 is gl, UserError is gl.vm.UserError, gl.trace_time_micro()]",
        "@gl.private; def hidden(self): pass",
        """
        import genlayer.gl as gl2
        from genlayer.gl.vm import UserError
        from genlayer.py import calldata
        from genlayer.py.storage import TreeMap, allow_storage
        from genlayer.py.types import *
        """,
    )
    assert c.run() == [True, True, 0]
    assert capsys.readouterr().err == "seen 1\n"


@pytest.mark.parametrize(
    "statement",
    [
        "gl.Contract",
        "gl.TreeMap",
        "gl.message_raw",
        "gl.vm.run_nondet_unsafe",
        "import genlayer.py",
    ],
)
def test_v03_lacks(contract, statement):
    with pytest.raises((AttributeError, ImportError)):
        contract(statement, v03=True).run()


def test_a_v02_pin_does_not_get_v03_names(deploy):
    with pytest.raises(InvalidContractError, match="no attribute 'contract'"):
        deploy("import genlayer as gl\nclass C(gl.contract.Contract): pass")


V03 = """\
# { "Depends": "py-genlayer:ahashthatwedonotknow00000000000000000000000000000000" }
import genlayer as gl
from genlayer.types import *

@gl.storage.allow
class Entry:
    n: u8

class Noted(gl.chain.Event):
    def __init__(self, n, /): ...

class C(gl.contract.Contract):
    entries: gl.storage.DynArray[Entry]
    extra: gl.storage.Pickled[dict]

    def __init__(self):
        self.extra.store({1: 2.5})

    @gl.public.write.payable
    def run(self, other: Address):
        self.entries.append_new_get().n = u8("3")
        Noted(1).emit()
        gl.chain.Account(Address(gl.message.sender_address)).emit_transfer(2, on="decided")
        return [
            self.entries.pop(0).n,
            str(self.extra.load()),
            gl.message.value,
            gl.chain.id,
            gl.vm.get_timestamp().year,
            gl.calldata.decode(gl.message.raw["entry_data"])[""],
            gl.contract.get_at(other).view().run(),
            gl.contract.get_at(Address.ZERO).view(catch_vm_error=True).run().public_code,
        ]
"""


def test_v03_runs_beside_v02(project, direct_deploy, contract, direct_vm):
    old, new = contract("return 'old'", kind="view"), direct_deploy(project("new.py", V03))
    direct_vm.value = 5
    direct_vm.warp("2031-01-01")
    assert new.run(old.address) == [3, "{1: 2.5}", 5, 1, 2031, "run", "old", "invalid_contract"]
    assert (new.balance, direct_vm.events[0].name) == (3, "Noted")


def test_v03_user_errors_hold_data(contract):
    from genlayer.vm import UserError

    with pytest.raises(UserError) as caught:
        contract("raise gl.vm.UserError({'code': 7})", v03=True).run()
    assert caught.value.data == {"code": 7}


def test_v03_run_nondet_is_the_unsafe_form(contract):
    body = """
        def fail(): raise gl.vm.UserError("no")
        try: getattr(gl.vm, arg)(fail, lambda result: True)
        except gl.vm.UserError as error: return error.data
    """
    c = contract(body, v03=True)
    assert c.run("run_nondet") == "no"
    with pytest.raises(ConsensusError):
        c.run("run_nondet_default")


def test_what_is_not_modelled_cannot_be_caught(contract):
    with pytest.raises(UnsupportedError, match=r"wasi\.gl_call"):
        contract("try: gl.wasi.gl_call\nexcept Exception: pass").run()


def test_host_calls_outside_a_contract_say_so():
    with pytest.raises(ChainjigError, match="only while a contract is running"):
        gl.nondet.exec_prompt("hello")


def test_classes_survive_a_purge_of_sys_modules(contract):
    for name in [name for name in sys.modules if name.partition(".")[0] == "genlayer"]:
        del sys.modules[name]
    from genlayer.py.types import Address as Again

    assert Again is Address is type(contract("return self.address").run())


def test_schema(deploy):
    c = deploy(
        """
        import dataclasses
        @dataclasses.dataclass
        class Point:
            x: u8
        class C(gl.Contract):
            def __init__(self, owner: Address, *, note: str | None = None): pass
            @gl.public.view
            def schema(self) -> str: return self.__get_schema__()
            @gl.public.write.min_gas(leader=2, validator=1).payable
            def put(self, a: list[Point], b: dict[str, bytes], c, d: tuple[bool, list]) -> None: ...
    """,
        Address(HEX),
    )
    assert json.loads(c.schema()) == {
        "ctor": {
            "params": [["owner", "address"]],
            "kwparams": {"note": {"$or": ["string", "null"]}},
        },
        "methods": {
            "put": {
                "params": [
                    ["a", [{"$rep": {"x": "int"}}]],
                    ["b", {"$dict": "bytes"}],
                    ["c", "any"],
                    ["d", ["bool", "array"]],
                ],
                "kwparams": {},
                "readonly": False,
                "ret": "null",
                "payable": True,
                "min_gas_leader": 2,
                "min_gas_validator": 1,
            },
            "schema": {"params": [], "kwparams": {}, "readonly": True, "ret": "string"},
        },
    }


@pytest.mark.parametrize(
    ("annotation", "name", "value"),
    [
        (i16, "int16", -2),
        (bool, "bool", True),
        (gl.evm.bytes3, "bytes3", b"abc"),
        (bytes, "bytes", b"x" * 33),
        (list[str], "string[]", ["é", ""]),
        (Array[str, Literal[2]], "string[2]", ["a", "b"]),
        (tuple[Array[u8, Literal[2]], str, u256], "(uint8[2],string,uint256)", ([1, 2], "a", 3)),
        (list[tuple[u8, list[u8]]], "(uint8,uint8[])[]", [(1, [2, 3]), (4, [])]),
    ],
)
def test_the_evm_codec_agrees_with_eth_abi(annotation, name, value):
    encoded = eth_abi.encode([name], [value])
    assert (gl.evm.type_name_of(annotation), gl.evm.encode(annotation, value)) == (name, encoded)
    assert gl.evm.decode(annotation, encoded) == value


TOKEN = """
    @gl.evm.contract_interface
    class Token:
        class View:
            def total(self) -> gl.u256: ...
        class Write:
            def transfer(self, to: gl.Address, amount: gl.u256, /) -> None: ...
"""


@pytest.mark.parametrize(("v03", "paid"), [(False, 1), (True, 3)])
def test_evm_sends(contract, direct_vm, v03, paid):
    body = "Token(arg).emit_transfer(value=1)\nToken(arg).emit(value=2).transfer(arg, 9)"
    c = contract(body, top=TOKEN, v03=v03)
    direct_vm.deal(c, 10)
    c.run(Address(HEX))
    call = bytes.fromhex("a9059cbb") + eth_abi.encode(["address", "uint256"], [HEX, 9])
    assert [message.data for message in direct_vm.messages] == [b"", call]
    assert direct_vm.balance_of(HEX) == paid


def test_evm_views_are_refused(contract):
    with pytest.raises(UnsupportedError, match="runs no EVM"):
        contract("Token(self.address).view().total()", top=TOKEN).run()


def test_a_lazy_result_is_worked_out_once():
    calls = []
    value = gl.Lazy(lambda: calls.append("value") or KeyError("a value, not a failure"))
    failure = gl.Lazy(lambda: calls.append("failure") or 1 // 0)
    assert calls == []
    assert value.get() is value.get()
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            failure.get()
    assert calls == ["value", "failure"]


def test_an_evm_method_decodes_its_result():
    word = (7).to_bytes(32)
    assert gl.evm.MethodEncoder("count", (), u256).decode_ret(word) == 7
    text = (32).to_bytes(32) + (2).to_bytes(32) + b"hi".ljust(32, b"\0")
    assert gl.evm.MethodEncoder("name", (), str).decode_ret(text) == "hi"
    assert gl.evm.MethodEncoder("poke", (), None).decode_ret(word) is None


def test_a_raw_event_has_its_own_topics_and_no_name(contract, direct_vm):
    contract("gl.chain.Event.emit_raw([b'a' * 32], {'n': 1})", v03=True).run()
    (event,) = direct_vm.events
    assert (event.name, event.topics, event.blob) == (None, [b"a" * 32], {"n": 1})


def test_an_immediate_error_cannot_be_caught(contract, direct_vm):
    body = "self.n = 1\ntry: gl.vm.UserError.immediate('stop')\nexcept BaseException: pass"
    c = contract(body, "n: gl.u8", v03=True)
    with direct_vm.expect_revert("stop"):
        c.run()
    assert c.n == 0


def test_lock_default_locks_the_code_from_the_next_transaction(deploy, direct_vm):
    c = deploy("""
        class C(gl.Contract):
            def __init__(self):
                gl.storage.Root.get().locked_slots.get().truncate()

            @gl.public.write
            def extend(self, lock):
                if lock:
                    gl.storage.Root.get().lock_default()
                gl.storage.Root.get().code.get().append(10)
    """)
    c.extend(False)
    c.extend(True)
    with direct_vm.expect_revert("locked"):
        c.extend(False)
