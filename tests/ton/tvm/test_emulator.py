import base64

import pytest
from pytoniq_core import Cell, HashMap, begin_cell

from chainjig.core.errors import InputError
from chainjig.ton.errors import EngineError
from chainjig.ton.tvm.config import load_config
from chainjig.ton.tvm.emulator import Context, Emulator

DUMP = 'fun dump(bytes: slice): void asm "STRDUMP DROP";'
WRAP = 'fun wrap(inner: tuple): tuple asm "SINGLE";'


def prints(result):
    lines = result.log.split("\n")
    return [line.removeprefix("#DEBUG#: ") for line in lines if line.startswith("#DEBUG#")]


def config_of_version(version):
    parameter = begin_cell().store_uint(0xC4, 8).store_uint(version, 32).store_uint(0, 64)
    params = HashMap(32, value_serializer=lambda cell, builder: builder.store_ref(cell))
    return params.set(8, parameter.end_cell()).serialize().to_boc()


def test_a_throw_gives_its_code_and_the_prints_before_it(method, run):
    result = run(method('debug.print(5); debug.printString("hé 😀"); throw 77;'))
    assert (result.exit_code, prints(result)) == (77, ["s0 = 5", "hé 😀"])
    assert 0 < result.gas_used < 2000


def test_locate_logs_where_each_instruction_is(method, run):
    compiled = method("return 1;")
    logs = run(compiled).log, run(compiled, locate=True).log
    assert [compiled.code_hash.upper() in log for log in logs] == [False, True]


@pytest.mark.parametrize(
    ("body", "exit_code"),
    [
        ("var n = 0; repeat (500) { n += 1; debug.print(n); } return n;", 0),
        ("repeat (100) { try { debug.print(1 / (blockchain.now() - 1234)); } catch {} }", 0),
        ("return createEmptyCell().beginParse().loadUint(8);", 9),
        ("throw 77;", 77),
        ("while (blockchain.now() > 0) {} return 0;", -14),
    ],
)
def test_a_run_makes_no_calls_into_python(method, run, emulator, body, exit_code):
    compiled = method(body)
    run(compiled)
    emulator.process.host_calls.clear()
    assert (run(compiled).exit_code, emulator.process.host_calls) == (exit_code, {})


def test_control_characters_are_printed(method, run):
    result = run(method('dump("00011b0d225c7f".hexToSlice()); debug.print(7);', DUMP))
    assert prints(result) == ['\x00\x01\x1b\r"\\\x7f', "s0 = 7"]


@pytest.mark.parametrize(
    ("data", "shown"), [("ff", r"\xff"), ("6100e282", "a\0\\xe2\\x82"), ("eda080", r"\xed\xa0\x80")]
)
def test_bytes_that_are_not_utf8_keep_the_log_and_the_result(method, run, data, shown):
    body = 'repeat ({}) {{ debug.print(7); }} dump("{}".hexToSlice()); debug.print(8); throw 77;'
    valid = method(body.format(300, "41" * (len(data) // 2)), DUMP)
    # An earlier, longer log must not be taken for this one.
    run(method(body.format(900, "41"), DUMP))
    result, after = run(method(body.format(300, data), DUMP)), run(valid)
    assert prints(result) == ["s0 = 7"] * 300 + [shown, "s0 = 8"]
    assert (result.exit_code, result.gas_used) == (77, after.gas_used)
    assert len(prints(after)) == 302


def test_deep_recursion_runs_until_the_gas_ends(method, run, value):
    depth = "fun depth(n: int): int { return n == 0 ? 0 : depth(n - 1) + 1; }"
    assert value(method("return depth(10000);", depth), gas=10**7) == 10_000
    assert run(method("return depth(-1);", depth), gas=5 * 10**6).exit_code == -14


def test_the_deepest_cells_can_be_returned(method, run):
    body = "var c = createEmptyCell(); repeat (1020) { c = beginCell().storeRef(c).endCell(); }"
    assert run(method(f"{body} return c;")).exit_code == 0


def test_a_value_too_deep_to_return_or_print_is_an_error_that_the_tvm_outlives(method, run, value):
    deep = method("var t = createEmptyTuple(); repeat (100000) { t = wrap(t); } return t;", WRAP)
    with pytest.raises(EngineError, match="cannot return so large a result"):
        run(deep, gas=10**7)
    body = "var t = createEmptyTuple(); repeat (300000) { t = wrap(t); } debug.print(t);"
    with pytest.raises(EngineError, match="nested too deeply"):
        run(method(body, WRAP), gas=10**8)
    assert value(method("return 1;")) == 1


def test_ctrl_c_arrives_and_leaves_the_tvm_usable(method, run, emulator, ctrl_c):
    endless = method("while (blockchain.now() > 0) {} return 0;")
    for delay in (0.01, 0.04, 0.08):
        emulator.close()
        with ctrl_c(delay) as timer:
            timer.start()
            for _ in range(200):
                run(endless)
        assert run(endless, gas=1000).exit_code == -14


def test_a_stack_that_is_no_boc_is_refused(emulator, method):
    with pytest.raises(EngineError, match=r"The TVM refused to start: .*stack"):
        emulator.run_get_method(method("return 1;").code, 0, "AAAA", 1000, Context(time=1))


@pytest.mark.parametrize(
    "encode",
    [bytes, bytes.hex, lambda boc: f"\ufeff{base64.b64encode(boc).decode()}\r\n"],
    ids=["binary", "hex", "base64"],
)
def test_a_custom_config_in_any_form(project, emulator, unshare, encode):
    unshare("tvm")
    for version in (9, 11):
        path = project("my config", encode(config_of_version(version)))
        config = load_config(emulator.package, path)
        assert config.tvm_version == version
        assert Cell.one_from_boc(config.boc) == Cell.one_from_boc(config_of_version(version))


def test_the_tvm_follows_a_custom_config(project, emulator, unshare, method, run):
    unshare("tvm")
    # GASCONSUMED came with TVM 4.
    compiled = method("return used();", 'fun used(): int asm "GASCONSUMED";')
    old = Emulator(
        emulator.package, load_config(emulator.package, project("c", config_of_version(3)))
    )
    assert (emulator.config.tvm_version, run(compiled).exit_code) == (15, 0)
    assert run(compiled, emulator=old).exit_code == 6
    old.close()


@pytest.mark.parametrize(
    "content", [b"", b"junk", b"\xff\xfe", config_of_version(9)[:-5], b"te6ccgEBAQEAAgAAAA=="]
)
def test_a_bad_config_is_refused(project, emulator, unshare, content):
    unshare("tvm")
    with pytest.raises(InputError, match=r"^ton\.config, c\.boc, is not a BOC of the config"):
        load_config(emulator.package, project("c.boc", content))


def test_a_missing_config_is_named(project, emulator, tmp_path):
    with pytest.raises(InputError, match=r"^Cannot read ton\.config, c\.boc: No such file"):
        load_config(emulator.package, tmp_path / "c.boc")
