import pytest

from chainjig.ton.errors import EngineError

SPIN = 'fun spin(n: int): void asm "REPEAT:<{ }>";'


def test_a_long_run_keeps_its_prints_in_little_memory(method, run, emulator):
    compiled = method(
        "var n = 0; while (n < 40) { debug.print(n); spin(50000); n += 1; } throw 77;", SPIN
    )
    emulator.close()
    result = run(compiled, gas=10**8)
    assert (result.exit_code, result.gas_used > 10**7) == (77, True)
    prints = [line for line in result.log.split("\n") if "#DEBUG#" in line]
    assert prints == [f"#DEBUG#: s0 = {number}" for number in range(40)]
    assert result.log.endswith("terminating vm with exit code 77\n")
    assert emulator.process.memory.size() < 120 * 2**20


def test_endless_printing_is_stopped(method, run):
    with pytest.raises(EngineError, match="printed more than 20 MB"):
        run(method(f"while (true) {{ debug.print({2**255}); }}"), gas=10**9)
    assert run(method("return 1;")).exit_code == 0


def test_ctrl_c_ends_a_run_that_has_no_end(method, run, ctrl_c):
    endless = method("while (true) {}")
    with ctrl_c(0.2) as timer:
        timer.start()
        run(endless, gas=10**9)
    assert run(endless, gas=1000).exit_code == -14
