import pytest

from chainjig.core.errors import InputError, UnsupportedError
from chainjig.ton import EndlessCascade, begin_cell, to_nano
from chainjig.ton.explore.adapter import TonChain

SOURCE = """
{top}
contract C {{
    storage: Storage
    {entry}: Ask
}}
struct Storage {{ sprung: bool = false, count: uint32 = 0, since: uint32 = 0 }}
struct (0x12345678) Ask {{ {fields} }}
fun {handler} {{
    var storage = Storage.fromCell(contract.getData());
    if ({body}.isEmpty()) {{ return; }}
    val ask = Ask.fromSlice({body});
    {code}
    storage.count += 1;
    contract.setData(storage.toCell());
}}
"""
INTERNAL = {
    "entry": "incomingMessages",
    "handler": "onInternalMessage(in: InMessage)",
    "body": "in.body",
}
EXTERNAL = {
    "entry": "incomingExternal",
    "handler": "onExternalMessage(body: slice)",
    "body": "body",
}


@pytest.fixture
def trap(ton, project, own_cache):
    def trap(fields, code, top="", kind=INTERNAL):
        text = SOURCE.format(fields=fields, code=code, top=top, **kind)
        return ton.deploy(project("c.tolk", text))

    return trap


def test_a_value_is_found_and_made_round(trap, failure):
    contract = trap("", 'storage.sprung = in.valueCoins > ton("12.3");')
    error = failure(contract, invariant=lambda: not contract.storage.sprung)
    assert [step["C.Ask"]["@value"] for step in error.steps] == [to_nano(100)]


def test_time_passes(trap, failure):
    code = """storage.sprung = storage.since > 0 && blockchain.now() - storage.since > 5000000;
        storage.since = blockchain.now();"""
    contract = trap("", code)
    error = failure(contract, invariant=lambda: not contract.storage.sprung)
    assert error.steps[1:2] == [{"warp": {"seconds": 5000001}}]


@pytest.mark.parametrize(
    ("code", "top", "reads"),
    [
        ("// Not now.", "", False),
        ("storage.since = blockchain.now();", "", True),
        ("storage.since = clock();", 'fun clock(): int asm "NOW";', True),
    ],
)
def test_times_are_drawn_only_where_the_code_reads_the_clock(trap, code, top, reads):
    assert TonChain([trap("", code, top)]).reads_time is reads


def test_external_messages(trap, failure):
    code = """assert (ask.key * 3 == 99999999999) throw 9;
        acceptExternalMessage(); storage.sprung = true;"""
    top = 'import "@stdlib/gas-payments"\nfun onInternalMessage(in: InMessage) {}'
    contract = trap("key: uint64", code, top, EXTERNAL)
    error = failure(contract, invariant=lambda: not contract.storage.sprung)
    assert error.steps == [{"C.Ask": {"key": 33333333333}}]


def test_every_kind_of_field_is_drawn(trap, search, ton):
    fields = """a: int8?, b: Cell<(bool, address?)>, c: map<uint8, coins>, d: Colour
        e: int16 | Pair, f: bits12, g: cell, h: string, rest: RemainingBitsAndRefs"""
    top = "enum Colour { Red, Blue }\nstruct Pair { x: any_address, y: varuint16 }"
    contract = trap(fields, "", top)
    before = ton.history()
    senders = [ton.treasury("deployer"), contract.address]
    counts = search(contract, invariant=lambda: True, runs=3, senders=senders).methods["C.Ask"]
    assert counts.reverts < counts.calls / 4
    assert (ton.history(), contract.storage.count) == (before, 0)


def test_a_contract_with_no_abi_needs_its_bodies(trap, search, failure, ton):
    compiled = trap("", "storage.sprung = true;")
    code, data, body = compiled.code, compiled.data, compiled.messages.Ask().to_cell()
    ton.reset()
    contract = ton.deploy(code, data)
    with pytest.raises(UnsupportedError, match="it has no ABI"):
        search(contract, invariant=lambda: True)
    bodies = {"plain": {"body": [begin_cell().store_uint(1, 32).end_cell(), body]}}
    assert (
        len(failure(contract, invariant=lambda: contract.data == data, arguments=bodies).steps) == 1
    )


def test_top_ups_alone_show_nothing(trap, failure):
    contract = trap("", "assert (storage.sprung) throw 777;")
    error = failure(contract, invariant=lambda: True, runs=1)
    assert "never put to the test" in str(error)
    assert "x exit code 777" in str(error)


def test_an_endless_cascade_is_no_revert(trap, failure, ton):
    echo = """createMessage({bounce: BounceMode.NoBounce, dest: contract.getAddress(), value: 0,
        body: ask}).send(SEND_MODE_CARRY_ALL_REMAINING_MESSAGE_VALUE);"""
    contract = trap("", echo)
    ton.max_transactions = 5
    assert type(failure(contract, invariant=lambda: True).__cause__) is EndlessCascade


def test_a_given_value_of_the_wrong_type_is_no_revert(trap, failure):
    contract = trap("x: uint8", "")
    error = failure(contract, invariant=lambda: True, arguments={"Ask": {"x": [1, 256]}})
    assert "256 is out of range" in str(error.__cause__)


def test_a_cascade_under_way_is_refused(trap, search, ton):
    contract = trap("", "")
    ton.treasury("alice").start(contract)
    with pytest.raises(InputError, match="under way"):
        search(contract, invariant=lambda: True)


def test_the_same_seed_gives_the_same_campaign(trap, search):
    contract = trap("x: uint32, to: address", "assert (ask.x > storage.count) throw 400;")

    def states(seed):
        seen = []
        search(contract, invariant=lambda: seen.append(contract.balance), seed=seed, runs=2)
        return seen

    assert states(1) == states(1) != states(2)
