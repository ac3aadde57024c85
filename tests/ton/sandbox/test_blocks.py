"""What a contract sees of its block, and the transactions and bounces that a test makes up."""

import pytest

from chainjig import InputError
from chainjig.ton import begin_cell

NOBODY = "0:" + "77" * 32
WATCHER = """
struct Storage { last: uint32 = 0, ticks: uint8 = 0, tocks: uint8 = 0 }
contract Watcher { storage: Storage }
fun lastBlock(): int asm "PREVMCBLOCKS FIRST THIRD"
fun everyBlock(): unknown asm "PREVBLOCKSINFOTUPLE"
fun onInternalMessage(in: InMessage) { contract.setData(Storage { last: lastBlock() }.toCell()); }
fun onRunTickTock(isTock: bool) {
    var storage = Storage.fromCell(contract.getData());
    assert (storage.ticks < 2) throw 90;
    if (isTock) { storage.tocks += 1; } else { storage.ticks += 1; }
    contract.setData(storage.toCell());
    createMessage({ bounce: false, dest: address("0:%s"), value: ton("0.01") }).send(1);
}
get fun blocks() { return everyBlock(); }
""" % ("77" * 32)
PAYER = """
struct (0x00000021) Pay { amount: uint32, note: cell }
struct (0x00000022) Ask { amount: uint32 }
struct (0x00000023) Tell { amount: uint32 }
contract Payer { forceAbiExport: Tell }
fun onBouncedMessage(in: InMessageBounced) {}
fun onInternalMessage(in: InMessage) {
    if (in.body.isEmpty()) { return; }
    val (to, note) = (in.body.loadAddress(), beginCell().endCell());
    createMessage({ bounce: BounceMode.%s, dest: to, value: 50000000,
        body: Pay { amount: 7, note } }).send(1);
    createMessage({ body: Ask { amount: 7 }, dest: to, value: 50000000, bounce: true }).send(1);
}
"""


def test_a_cascade_has_one_seed_and_the_next_another(ton, alice, puppet, do, relay):
    def draws():
        trace = alice.start(puppet, relay(puppet, do.Draw(), then=relay(puppet, do.Draw())))
        return [puppet.storage.drawn for _ in trace.steps()][1:]

    first, second = draws(), draws()
    assert first[0] == first[1] != second[0] == second[1]


def test_previous_blocks_move_on_with_the_chain(ton, alice, project):
    watcher = ton.deploy(project("watcher.tolk", WATCHER))
    first = watcher.storage.last
    alice.send(watcher)
    second = watcher.storage.last
    ton.now += 60
    latest, key_block, hundredths = watcher.get.blocks()
    assert 0 < first < second <= latest[0][2] - 60
    assert [block[2] for block in latest] == list(range(latest[0][2], latest[0][2] - 16, -1))
    assert [block[2] % 100 for block in hundredths] == [0] * 16
    assert key_block[:2] == [-1, 2**63]
    assert len({block[3] for block in latest}) == 16


@pytest.mark.parametrize("code", ["13 GETPARAM", "13 GETPARAMLONG", "c7 PUSH FIRST 13 INDEX"])
def test_previous_blocks_are_found_by_their_index_too(ton, project, code):
    text = f'fun all(): unknown asm "{code}"\nget fun blocks() {{ return all(); }}\nfun main() {{}}'
    assert len(ton.set_account(NOBODY, code=project("index.tolk", text)).get.blocks()) == 3


def test_tick_and_tock(ton, project):
    source = project("watcher.tolk", WATCHER)
    watcher = ton.deploy(source, workchain=-1)
    trace = ton.tick(watcher)
    assert str(trace).startswith("tick -> Watcher  [ok, gas")
    assert trace.transactions[1].to == NOBODY
    ton.tock(watcher)
    ton.tick(watcher)
    assert (watcher.storage.ticks, watcher.storage.tocks, ton.accepted_externals) == (2, 1, [])
    with ton.expect_exit(90):
        ton.tock(watcher)
    with pytest.raises(InputError, match="workchain=-1"):
        ton.tick(ton.deploy(source))
    with pytest.raises(InputError, match="nonexistent"):
        ton.tock("-1:" + "77" * 32)


def test_a_get_method_has_a_lite_servers_gas(ton, puppet):
    assert puppet.get.spin(5_000) == 5_000
    with ton.expect_exit(-14):
        puppet.get.spin(20_000)
    ton.get_method_gas = 1_000_000
    assert puppet.get.spin(20_000) == 20_000


@pytest.mark.parametrize("mode", ["RichBounce", "RichBounceOnlyRootCell", "Only256BitsOfBody"])
def test_a_made_up_bounce_has_the_form_of_the_real_one(ton, alice, project, mode):
    payer = ton.deploy(project("payer.tolk", PAYER % mode))
    trace = alice.send(payer, begin_cell().store_address(NOBODY), check=False)
    for sent, real in zip(trace.transactions[0].sent, trace.find(bounced=True), strict=True):
        (made_up,) = ton.send_as(NOBODY, payer, sent.message, bounced=True).transactions
        assert (made_up.body.bits, made_up.body.refs[:1]) == (real.body.bits, real.body.refs[:1])


def test_a_bounce_of_unknown_form_must_be_named(ton, project):
    payer = ton.deploy(project("payer.tolk", PAYER % "RichBounce"))
    tell = payer.types.Tell(amount=1)
    with pytest.raises(InputError, match='bounced="rich" or bounced="short"'):
        ton.send_as(NOBODY, payer, tell, bounced=True)
    with pytest.raises(InputError, match="not 'long'"):
        ton.send_as(NOBODY, payer, tell, bounced="long")
    trace = ton.send_as(NOBODY, payer, tell.to_cell(), bounced="rich", exit_code=404)
    body = trace.transactions[0].body.begin_parse()
    assert (body.load_uint(32), body.load_uint(8), body.load_int(32)) == (0xFFFFFFFE, 1, 404)
    assert body.load_ref() == tell.to_cell()


def test_the_fields_before_an_own_serializer_are_read(ton, project):
    source = """
    type Mark = uint4
    fun Mark.packToBuilder(self, mutate b: builder) { b.storeUint(self, 4); }
    fun Mark.unpackFromSlice(mutate s: slice): Mark { return s.loadUint(4); }
    struct Storage { first: uint8, mark: Mark, rest: uint8 = 0 }
    contract Marked { storage: Storage }
    fun onInternalMessage(in: InMessage) {
        contract.setData(Storage.fromCell(contract.getData()).toCell());
    }
    """
    mark = begin_cell().store_uint(1, 4)
    marked = ton.deploy(project("marked.tolk", source), {"first": 9, "mark": mark, "rest": 3})
    before = marked.storage
    assert (before.first, before == marked.storage) == (9, True)
    with pytest.raises(AttributeError, match=r"Storage\.rest is not known.*from mark on"):
        _ = before.rest
    with pytest.raises(InputError, match=r"Storage\.rest is not known"):
        marked.storage = before | {"mark": mark}
    marked.storage = before | {"mark": mark, "rest": 4}
    assert marked.storage != before
