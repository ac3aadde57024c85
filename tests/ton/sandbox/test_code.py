import base64
import json
import random

import pytest
from pytoniq_core import Builder

from chainjig.core.errors import InputError
from chainjig.core.settings import Settings
from chainjig.ton import Cell, GetMethodFailed, Sandbox, TransactionFailed, begin_cell
from chainjig.ton.cells.boc import from_base64
from chainjig.ton.cells.bridge import raw_of, to_cell
from chainjig.ton.errors import CompileError
from chainjig.ton.toolchain import Toolchain

PLAIN = """
const ERR_BIG = 300;
fun onInternalMessage(in: InMessage) {
    if (!in.body.isEmpty()) {
        assert (in.body.preloadUint(8) < 100) throw ERR_BIG;
        contract.setData(beginCell().storeSlice(in.body).endCell());
    }
}
get fun stored() { return contract.getData().beginParse().preloadUint(8); }
get fun mixed(a: int, b: address, c: cell, d: slice, e: tuple, f: int?, g: builder) {
    return (g, f, e, d, c, b, a);
}
@method_id(4242) fun byNumber() { return 1; }
"""


def byte(number):
    return begin_cell().store_uint(number, 8).end_cell()


@pytest.fixture
def code(ton, project):
    """Compiled, and then forgotten: as another language's compiler would give it."""
    cell = ton.compile(project("plain.tolk", PLAIN)).code
    ton.reset()
    return cell


FORMS = {
    "binary": lambda boc: boc,
    "hex": lambda boc: f"{boc.hex().upper()}\r\n",
    "wrapped base64 with a BOM": lambda boc: "\ufeff" + base64.encodebytes(boc).decode(),
    "base64 for URLs": lambda boc: base64.urlsafe_b64encode(boc).decode().rstrip("="),
    "Blueprint's JSON": lambda boc: json.dumps({"hash": "00", "hex": boc.hex()}, indent=2),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_boc_in_any_form(ton, project, code, form):
    content = FORMS[form](code.to_boc(has_idx=True, hash_crc32=True))
    project("build/My Wallet.code.boc", content)
    loaded = ton.compile("build/My Wallet.code.boc")
    assert (loaded.code, loaded.name, loaded.abi) == (code, "My Wallet", None)
    assert ton.compile(content if form in ("binary", "hex") else code).code == code


def test_code_with_no_abi_takes_raw_cells(ton, code):
    alice, contract = ton.treasury("alice"), ton.deploy(code, byte(5))
    alice.send(contract, begin_cell().store_uint(7, 8))
    assert (contract.get.stored(), contract.data, contract.get[4242]()) == (7, byte(7), 1)
    read = begin_cell().store_uint(0xABCD, 16).end_cell().begin_parse().skip_bits(8)
    given = -(2**256), alice, byte(1), read, [1, [True], []], None, begin_cell().store_uint(3, 8)
    builder, nothing, items, rest, cell, address, number = contract.get.mixed(*given)
    assert (number, address.load_address(), cell, rest.to_cell()) == (
        -(2**256),
        alice,
        byte(1),
        byte(0xCD),
    )
    assert (items, nothing, type(builder), builder.end_cell()) == (
        [1, [-1], []],
        None,
        Builder,
        byte(3),
    )
    with pytest.raises(GetMethodFailed, match="no such method"):
        contract.get.storde()
    for use in (
        lambda: contract.storage,
        lambda: contract.messages.X,
        lambda: ton.deploy(code, {}),
    ):
        with pytest.raises((InputError, AttributeError), match="has no ABI"):
            use()


def test_a_compiler_with_no_abi_still_names_exit_codes(project, tmp_path):
    with Sandbox(toolchain=Toolchain.of(Settings(tmp_path), "1.2")) as ton:
        contract = ton.deploy(project("plain.tolk", PLAIN), byte(5))
        assert contract.get.stored() == 5
        with pytest.raises(TransactionFailed, match=r"plain failed: exit code 300 \(ERR_BIG\)"):
            ton.treasury("alice").send(contract, byte(200))


def test_a_source_that_declares_nothing_says_how_to(ton, project):
    path = project("plain.tolk", PLAIN)
    with pytest.raises(InputError, match=r"Add `contract plain \{ storage: YourStruct \}`"):
        ton.deploy(path, {"a": 1})
    with pytest.raises(AttributeError, match="incomingMessages"):
        _ = ton.compile(path).messages.Anything


def test_a_corrupt_boc_is_named_and_the_chain_goes_on(ton, project, code):
    good = code.to_boc(hash_crc32=True)
    for content, words in (
        (b"", "it is empty"),
        (good[:-9], "it is cut short"),
        (good[:5], "it is cut short"),
        (good + b"\n", "it has 1 bytes after its end"),
        (good[:-5] + bytes([good[-5] ^ 1]) + good[-4:], "checksum is wrong|damaged"),
        (good.hex()[:-1], "neither whole hex nor whole base64"),
        (good.hex().encode("utf-16"), "neither a binary BOC nor text in UTF-8"),
        ("aGVsbG8=", "it does not start as a BOC does"),
        ('{"code": 1}', "its JSON has none of the keys"),
    ):
        with pytest.raises(InputError, match=f"^bad.boc is not a usable BOC: .*({words})"):
            ton.deploy(project("bad.boc", content))
    assert ton.deploy(good, byte(1)).get.stored() == 1


def test_no_damage_to_a_boc_gives_anything_but_our_error(ton, code):
    good, draw, refused = code.to_boc(), random.Random(1), 0
    for _ in range(1500):
        damaged = bytearray(good)
        damaged[draw.randrange(4, len(good))] = draw.choice([0, 8, 255, draw.randrange(256)])
        try:
            ton.compile(damaged)
        except InputError:
            refused += 1
    assert refused > 200


def test_a_wrong_path_is_explained(ton, project):
    project("contracts/counter.tolk", "fun main( {")
    for source, words in (
        ("contracts/conter.tolk", "no file contracts/conter.tolk. Did you mean 'counter.tolk'"),
        ("nowhere/a.boc", "no file nowhere/a.boc in "),
        ("counter.tolk", "Did you mean 'contracts/counter.tolk'"),
        (r"contracts\counter.tolk", "Write / between folders"),
        ("contracts", "is a folder"),
        (project("wallet.tact", ""), "cannot compile Tact"),
        ("A" * 5000, "is neither a file nor a BOC"),
        (None, "Code is the path of"),
    ):
        with pytest.raises(InputError, match=words):
            ton.deploy(source)
    with pytest.raises(CompileError, match=r"contracts/counter.tolk:1:"):
        ton.deploy("contracts/counter.tolk")


def test_a_changed_import_is_compiled_again(ton, project):
    path = project("main.tolk", 'import "lib"\nfun main() {}\nget fun n() { return N; }')
    for number in (1, 2):
        project("lib.tolk", f"const N = {number}")
        assert ton.deploy(path).get.n() == number


def test_shared_and_exotic_cells_reach_the_tvm_whole(ton, project):
    shared = byte(1)
    for _ in range(200):
        shared = begin_cell().store_ref(shared).store_ref(shared).end_cell()
    pruned = Builder(type_=1).store_uint(0x0101, 16).store_bytes(shared.hash).store_uint(200, 16)
    above = begin_cell().store_ref(pruned.end_cell()).end_cell()
    proof = Builder(type_=3).store_uint(3, 8).store_bytes(above.get_hash(0)).store_uint(201, 16)
    full = begin_cell().store_bits("1" * 1023).end_cell()
    source = "fun main() {}\nget fun echo(c: cell) { return (c, c.hash()); }"
    contract = ton.deploy(project("c.tolk", source))
    for cell in (shared, proof.store_ref(above).end_cell(), full, Cell.empty()):
        assert to_cell(from_base64(raw_of(cell).to_boc())) == cell
        assert contract.get.echo(cell) == (cell, int.from_bytes(cell.hash))


STRICT = """
contract Item { storage: Ready, storageAtDeployment: Waiting, incomingMessages: Start }
struct Waiting { index: uint8 }
struct Ready { index: uint8, owner: address }
struct (0x01) Start { allowed: bool }
fun onInternalMessage(in: InMessage) {
    assert (Start.fromSlice(in.body).allowed) throw 55;
    val index = Waiting.fromCell(contract.getData()).index;
    contract.setData(Ready { index, owner: in.senderAddress }.toCell());
}
"""


def test_deploying(ton, project, alice):
    code = ton.compile(project("item.tolk", STRICT))
    item = ton.deploy(code, {"index": 1})
    assert (item.deployment.transactions[0].exit_code, item.storage) == (63, {"index": 1})
    alice.send(item, code.messages.Start(allowed=True))
    assert item.storage == code.types.Ready(index=1, owner=alice)
    started = ton.deploy(code, {"index": 2}, sender=alice, body=code.messages.Start(allowed=True))
    assert started.storage.owner == alice
    with ton.expect_exit(55):
        ton.deploy(code, {"index": 3}, body=code.messages.Start(allowed=False))
    with ton.expect_exit(63):
        ton.deploy(code, {"index": 4})
    with pytest.raises(TransactionFailed, match="too small to buy gas"):
        ton.deploy(code, {"index": 5}, value=1)
    for storage, words in (
        ({"index": 1}, "Item is already deployed"),
        ({"index": 256}, "storage.index: 256 is out of range"),
        (None, "storage.index: it is missing"),
    ):
        with pytest.raises(InputError, match=words):
            ton.deploy(code, storage)
    item.storage = byte(1).to_builder().store_bit(0)
    with pytest.raises(InputError, match=r"Item\.storage\.owner: it needs 3 bits"):
        _ = item.storage


def test_an_upgraded_contract_is_never_read_with_its_old_types(ton, project, alice, puppet, do):
    source = """contract Next { storage: S }
        struct S { rest: RemainingBitsAndRefs }
        fun main() {}
        get fun seen(): bool { return true; }"""
    alice.send(puppet, do.Upgrade(code=ton.compile(project("next.tolk", source))))
    assert (puppet.get.seen(), list(puppet.storage)) == (True, ["rest"])


def test_a_file_with_no_entry_point_is_named(ton, project):
    with pytest.raises(CompileError, match=r"^shared.tolk: the contract has no entrypoint"):
        ton.compile(project("shared.tolk", "const FEE = 1"))
