import base64
import binascii
import random

import pytest
from pytoniq_core import VmStack

from chainjig.ton.runner.driver import Driver, integer_slot
from chainjig.ton.tvm.emulator import Context

CONTEXT = Context(time=1_800_000_000)
EVERYTHING = """
    global counter: int?;
    fun myCode(): cell asm "MYCODE";
    get fun test_a(kind: int, n: int) {
        if (counter != null || !contract.getData().beginParse().isEmpty()) { throw 666; }
        counter = n;
        contract.setData(beginCell().storeUint(n, 16).endCell());
        if (kind == 0) { throw 100 + n % 7; }
        if (kind == 1) { try { throw 5; } catch (code) { counter = code; } }
        if (kind == 2) { repeat (n) { random.uint256(); } }
        if (kind == 3) { throw 100 + random.range(1000); }
        if (kind == 4) { throw 100 + myCode().hash() % 1000; }
        if (kind == 5) { commitContractDataAndActions(); throw 1000 / (n % 2); }
        if (kind == 6) { repeat (n % 30) { counter = contract.getData().beginParse().depth(); } }
        if (kind == 7) { throw 100 + blockchain.configParam(34)!.hash() % 1000; }
    }
"""


def driver_for(file, slots):
    return Driver(file.toolchain.emulator, file.compiled.code, "test_a", slots, CONTEXT)


def test_a_batch_gives_the_exit_codes_and_gas_of_single_calls(tolk_file):
    file = tolk_file(EVERYTHING)
    dice = random.Random(0)
    inputs = [(number % 9, dice.randrange(400)) for number in range(135)]
    method = binascii.crc_hqx(b"test_a", 0) | 0x10000
    singles = []
    for values in inputs:
        stack = base64.b64encode(VmStack.serialize(list(values)).to_boc()).decode()
        single = file.toolchain.emulator.run_get_method(
            file.compiled.code, method, stack, 10_000, CONTEXT
        )
        singles.append((single.exit_code, single.gas_used))
    batch = driver_for(file, [integer_slot(16, signed=False)] * 2).run(inputs, 10_000)
    assert [(run.exit_code, run.gas_used) for run in batch] == singles
    codes = {code for code, _ in singles}
    assert {0, 4, -14, 1000} <= codes
    assert 666 not in codes


def test_inputs_that_outlast_one_call_all_get_their_whole_gas(tolk_file):
    top = 'fun newCell(): void asm "NEWC ENDC DROP";'
    file = tolk_file(
        top + "get fun test_a(n: int) { repeat (n * 100) { newCell(); } throw 100 + n; }"
    )
    numbers = [15, 16, 20, 0, 17, 16, 15, 1, 30, 17]
    runs = driver_for(file, [integer_slot(8, signed=False)]).run([[n] for n in numbers], 1_000_000)
    assert [run.exit_code for run in runs] == [100 + n if n < 18 else -14 for n in numbers]


@pytest.mark.parametrize("count", [1, 3, 4, 40])
def test_wide_inputs_arrive_in_order(tolk_file, count):
    names = [f"p{index}" for index in range(count)]
    checks = "".join(
        f"assert({name} == p0 - {index}) throw 99;" for index, name in enumerate(names)
    )
    signature = ", ".join(f"{name}: int" for name in names)
    file = tolk_file(f"get fun test_a({signature}) {{ {checks} throw 100 + p0 % 1000; }}")
    firsts = [(-1) ** n * (2**255 + n) for n in range(700)]
    inputs = [[first - index for index in range(count)] for first in firsts]
    runs = driver_for(file, [integer_slot(257, signed=True)] * count).run(inputs, 100_000)
    assert [run.exit_code for run in runs] == [100 + first % 1000 for first in firsts]


def test_a_batch_stays_out_of_python(tolk_file):
    file = tolk_file("get fun test_a(n: int) { debug.print(10 / n); }")
    driver = driver_for(file, [integer_slot(1, signed=False)])
    assert next(driver.run([[0]], 10_000)).exit_code == 4
    calls = file.toolchain.emulator.process.host_calls
    before = calls.total()
    assert len(list(driver.run([[0], [1]] * 500, 10_000))) == 1000
    assert calls.total() - before < 50
