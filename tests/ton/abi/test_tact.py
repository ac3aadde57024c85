import shutil
from pathlib import Path

import pytest

from chainjig import InputError
from chainjig.ton import Cell, TransactionFailed, begin_cell

BUILD = Path(__file__).with_name("tact")
ABI = BUILD / "shelf_Shelf.abi"


def number(value):
    return begin_cell().store_uint(value, 16).end_cell()


@pytest.fixture
def alice(ton):
    return ton.treasury("alice")


@pytest.fixture
def shelf(ton, alice):
    return ton.deploy(ABI, {"owner": alice})


@pytest.fixture
def put(shelf, alice):
    return shelf.messages.Put(
        small=100,
        amount=10**9,
        maybe=-5,
        flag=True,
        to=alice,
        title="é" * 100,
        boxed=number(1),
        extra=number(2),
        pair={"left": 3, "right": -4},
        spare={"left": 5, "right": 6},
        wide={"a": -1, "b": 2**255, "c": 3, "d": 44, "note": number(3)},
        hash=bytes(range(32)),
        numbers={1: 10, 200: 20},
        pairs={alice.address: {"left": 7, "right": 8}},
        cells={-9: number(4)},
        rest=number(5),
    )


def test_a_message_of_several_cells_is_as_the_contract_reads_and_writes_it(shelf, alice, put):
    seen, echo = alice.send(shelf, put).external_out
    assert seen.message == shelf.messages.Seen(small=100, last=44, title=put.title)
    assert (echo.body, echo.message, put.nobody) == (put.to_cell(), put, None)


def test_storage_before_and_after_init(ton, alice, put, shelf):
    fresh = ton.prepare(ABI, {"owner": shelf})
    ton.set_account(fresh, storage={"owner": shelf})
    assert fresh.storage == {"owner": shelf}
    alice.send(shelf, put)
    assert shelf.storage == {"owner": alice, "count": 1, "title": put.title, "pair": put.pair}


def test_get_methods(shelf):
    assert shelf.get.summary(more=2) == {"count": 2, "title": "", "pair": {"left": 1, "right": -1}}
    assert shelf.get.echo("hello") == "hello"
    assert shelf.get.swapped([1, 2]) == [2, 1]


def test_exit_codes_have_their_texts(ton, shelf, put):
    bob = ton.treasury("bob")
    with pytest.raises(TransactionFailed, match=r"exit code \d+ \(Only the owner may put\)"):
        bob.send(shelf, put)
    with ton.expect_exit("Only the owner may put"):
        bob.send(shelf, put)


def test_the_code_finds_its_abi_and_needs_no_package(ton, tmp_path):
    shutil.copytree(BUILD, tmp_path / "build", ignore=shutil.ignore_patterns("*.pkg"))
    source = tmp_path / "build/shelf_Shelf.code.boc"
    assert "Put" in list(ton.compile(source).messages)
    assert ton.prepare(source, Cell.empty()).name == "Shelf"
    with pytest.raises(InputError, match=r"keep the \.pkg file"):
        ton.prepare(source, {"owner": None})


@pytest.mark.parametrize("text", ["", "[]", '{"name": "X"}', '{"name": "X", "types": [3]}'])
def test_a_damaged_abi_is_refused(ton, project, text):
    project("x.code.boc", (BUILD / "shelf_Shelf.code.boc").read_bytes())
    with pytest.raises(InputError, match=r"x\.abi is not as Tact writes it"):
        ton.compile(project("x.abi", text))


def test_an_abi_needs_its_code(ton, project):
    with pytest.raises(InputError, match=r"Cannot read x\.code\.boc"):
        ton.compile(project("x.abi", ABI.read_text()))
