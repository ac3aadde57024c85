import pytest

from chainjig.core.errors import InputError
from chainjig.ton import ExternalRejected, begin_cell, to_nano

HUGE = 10**5000
SOURCE = """
contract C { incomingMessages: Forest | Path | Note }
struct Tree { left: Cell<Tree>?, right: Cell<Tree>? }
struct Link { next: Cell<Link>? }
struct (0x10000001) Forest { tree: Cell<Tree> }
struct (0x10000002) Path { first: Cell<Link> }
struct (0x10000003) Note { text: string }
fun onInternalMessage(in: InMessage) {}
get fun echo(x: int): int { return x; }
get fun table(root: cell): map<uint64, bool> {
    return createMapFromLowLevelDict<uint64, bool>(root);
}
"""


@pytest.fixture
def contract(ton, project):
    return ton.deploy(project("c.tolk", SOURCE))


def doubled(leaf, bits, size, times):
    """Few cells, which hold 2**times leaves."""
    for _ in range(times):
        leaf = begin_cell().store_uint(bits, size).store_ref(leaf).store_ref(leaf).end_cell()
    return leaf


def body(opcode, child):
    return begin_cell().store_uint(opcode, 32).store_ref(child).end_cell()


@pytest.mark.parametrize(
    "use",
    [
        lambda ton, c: c.get.echo(HUGE),
        lambda ton, c: c.get.echo([HUGE]),
        lambda ton, c: c.get["other"]({HUGE}),
        lambda ton, c: c.get[HUGE],
        lambda ton, c: c.messages.Note({HUGE: 1}),
        lambda ton, c: c.messages.Note.from_cell(HUGE),
        lambda ton, c: ton.treasury(HUGE),
        lambda ton, c: ton.treasury("a", workchain=HUGE),
        lambda ton, c: ton.treasury("a").send(HUGE),
        lambda ton, c: ton.treasury("a").send(c, HUGE),
        lambda ton, c: ton.treasury("a").send(c, value=HUGE),
        lambda ton, c: ton.compile(HUGE),
        lambda ton, c: ton.revert(HUGE),
        lambda ton, c: setattr(ton, "config", HUGE),
        lambda ton, c: c.deployment.expect(message=HUGE),
        lambda ton, c: c.deployment.expect(fields={HUGE: 1}),
        lambda ton, c: to_nano(HUGE),
    ],
)
def test_an_enormous_number_is_refused_in_few_words(ton, contract, use):
    with pytest.raises(InputError, match="16,610 bits") as caught:
        use(ton, contract)
    assert len(str(caught.value)) < 300


@pytest.mark.parametrize("condition", ["value", "exit_code"])
def test_an_enormous_condition_is_a_plain_miss(contract, condition):
    with pytest.raises(AssertionError, match=r"No transaction has .*16,610 bits"):
        contract.deployment.expect(**{condition: HUGE})


def test_a_dictionary_that_could_never_be_read_is_left_out_of_the_history(ton, contract):
    contract.get.table.run(doubled(begin_cell().store_uint(1, 3).end_cell(), 0, 2, 64))
    assert ton.history().endswith("= (too much to show)")


def test_so_is_such_a_body(alice, contract):
    tree = doubled(begin_cell().store_uint(0, 2).end_cell(), 0b11, 2, 100)
    assert "(102 cells, which hold too much" in str(alice.send(contract, body(0x10000001, tree)))


def test_a_body_as_deep_as_the_chain_allows_is_read(alice, contract):
    link = begin_cell().store_uint(0, 1).end_cell()
    for _ in range(500):
        link = begin_cell().store_uint(1, 1).store_ref(link).end_cell()
    trace = alice.send(contract, body(0x10000002, link))
    assert trace.transactions[0].name == "Path"
    assert "Path(first=Link(next=Link(" in str(trace)


def test_a_body_deeper_than_any_cell_is_refused_in_words(ton, contract):
    note = contract.messages.Note(text="x" * 300_000)
    with pytest.raises(ExternalRejected, match="no node takes"):
        ton.send_external(contract, note)
    assert "REJECTED" in ton.history()
