"""The emulator that we tuned, against the same build as it was published."""

import base64
import random
import re
from pathlib import Path

import pytest

from chainjig.ton import ExternalRejected, begin_cell
from chainjig.ton.cells.raw import RawCell
from chainjig.ton.cells.vm_stack import Boxed, write_stack
from chainjig.ton.packages import embedded_base64, load_build
from chainjig.ton.sandbox.chain import harness_of
from chainjig.ton.tvm import emulator as tvm
from chainjig.ton.tvm.tuning import tuned

TOKEN = Path(__file__).parents[3] / "examples/ton/contracts/token"
PUPPET = Path(__file__).parents[1] / "sandbox/puppet.tolk"
#: The instructions whose lines anything reads in a brief log.
READ = re.compile(
    r"execute (\w*(CHKSIGN|ECRECOVER|RIST255_MUL|SENDMSG|NAN|CTR|PREV|PARAM|CONFIG|GLOBVAR|ENDXC"
    r"|DEBUG|DUMP|THROW|NOW|BALANCE|RAND|FEE|GLOBALID|PRECOMPILED)"
    r"|POW2|SHR/MOD|[LR]SHIFT \d|INDEXQ? 13|\w+ c7)"
    r"|#DEBUG#|handling exception|default exception|unhandled|Child VM"
)


@pytest.fixture(scope="module")
def published(emulator):
    plain = tvm.Emulator(emulator.package, emulator.config)
    plain.build = load_build(emulator.package, tvm.GLUE, ())
    yield plain
    plain.close()


def is_brief_form(brief, whole):
    """Whether it is the same log with lines left out, none of which we read."""
    kept, lines = brief.splitlines(), iter(whole.splitlines())
    has_all_that_is_read = list(filter(READ.match, kept)) == list(
        filter(READ.match, whole.splitlines())
    )
    return (
        has_all_that_is_read and all(line in lines for line in kept) and bool(kept) == bool(whole)
    )


def play(ton, draw):
    """Deploy, pay, mint, throw, bounce, run out of money, log, tick, and knock from outside."""
    people = [ton.treasury(name) for name in ("alice", "bob")]
    code = ton.compile(TOKEN / "wallet.tolk")
    minter = ton.deploy(TOKEN / "minter.tolk", {"admin": people[0], "walletCode": code})
    puppets = [ton.deploy(PUPPET, {"id": n}, workchain=-n) for n in range(2)]
    wallet, do = ton.at(minter.get.walletAddress(people[0]), code), puppets[0].messages
    ton.tick(puppets[1], check=False)
    gas_prices = ton.config[20], ton.config[21]
    for _ in range(120):
        fields = {"to": draw.choice(people), "amount": draw.choice([1, 900])}
        junk = begin_cell().store_bytes(draw.randbytes(draw.randrange(90))).end_cell()
        throw = do.Throw(code=draw.randrange(900), committed=draw.random() < 0.3)
        note = do.Note(first=draw.randrange(60_000), count=draw.randrange(40))
        relay = do.Relay(
            to=draw.choice([*puppets, wallet, f"0:{draw.randbytes(32).hex()}"]),
            value=draw.choice([0, 10**7, 10**12]),
            mode=draw.choice([0, 1, 3, 17, 64]),
            bounce=draw.randrange(4),
            body=draw.choice([throw, note, junk]),
            then=None,
        )
        to, body = draw.choice(
            [(minter, minter.messages.Mint(**fields)), (wallet, wallet.messages.Transfer(**fields))]
            + [(draw.choice(puppets), order) for order in (junk, throw, note, relay, relay)]
        )
        if draw.random() < 0.1:
            # The emulator recalls parameters, and must notice another config.
            ton.set_config_param(21, draw.choice(gas_prices))
        ton.now += draw.choice([0, 1, 10**6])
        people[0].send(to, body, value=draw.choice([10**4, 10**8, 10**9]), check=False)
    with pytest.raises(ExternalRejected):
        ton.send_external(wallet, junk)


def test_transactions_are_the_same_byte_for_byte(ton, published, monkeypatch):
    ours, jobs = harness_of(ton).network.emulator, {}
    run = ours.run_transaction

    def recording(job, *level, **options):
        jobs[job] = None
        return run(job, *level, **options)

    monkeypatch.setattr(ours, "run_transaction", recording)
    play(ton, random.Random(1))
    assert ours.process.has(tvm.SET_BRIEF)
    assert len(jobs) > 300
    for index, job in enumerate(jobs):
        # A result has the transaction with its gas and fees, the account, the actions and the log.
        expected = published.run_transaction(job, tvm.LOG)
        assert run(job, tvm.LOG) == expected
        brief = run(job, tvm.LOG, brief=True)
        assert brief._replace(log="") == expected._replace(log="")
        assert is_brief_form(brief.log, expected.log)
        if not index % 20:
            for level in tvm.LOG_END, tvm.LOG_WITH_PLACES, tvm.LOG_WITH_STACKS:
                assert run(job, level) == published.run_transaction(job, level)


def opcodes():
    """Each first byte with a few second ones, and all those of the families that we read."""
    for first in range(256):
        is_read = first in (0x6F, 0x83, 0xA9, 0xB7, 0xCF, 0xED, 0xF2, 0xF8, 0xF9, 0xFB, 0xFE)
        yield from (bytes([first, second]) for second in range(0, 256, 1 if is_read else 85))


def test_each_instruction_gives_the_same_result_and_a_brief_log_has_those_that_we_read(
    emulator, published
):
    cell = RawCell.of_bytes(b'"quoted" \\ and long enough')
    stack = write_stack([Boxed("cell", cell), Boxed("slice", cell), 7, 300, 2]).to_boc()
    context, left_out = tvm.Context(1, config=emulator.config.slim_boc, tvm_version=12), 0
    for opcode in opcodes():
        # The first instruction is always logged, so it is a NOP.
        call = RawCell.of_bytes(b"\0" + opcode + b"\0").to_boc(), 1, stack, 3000, context
        expected = published.run_get_method(*call)
        brief = emulator.run_get_method(*call, brief=True)
        assert brief._replace(log="") == expected._replace(log=""), opcode.hex()
        assert is_brief_form(brief.log, expected.log), opcode.hex()
        left_out += len(brief.log) < len(expected.log)
    assert left_out > 1000


def test_another_build_runs_as_it_is(emulator, published, method, run):
    text = embedded_base64(emulator.package, tvm.GLUE.replace(".js", ".wasm.js"), b"AGFzbQ")
    with_an_empty_section = base64.b64decode(text) + b"\0\1\0"
    assert tuned(with_an_empty_section, "") == with_an_empty_section
    compiled = method("return 1 + blockchain.now();")
    assert run(compiled, emulator=published, brief=True) == run(compiled)


def test_ctrl_c_ends_a_run_that_logs_nothing(method, run, ctrl_c):
    endless = method("while (true) {}")
    run(endless, gas=1000)
    with ctrl_c(0.1) as timer:
        timer.start()
        run(endless, gas=10**12, brief=True)
