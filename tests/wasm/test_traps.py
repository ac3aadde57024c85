import subprocess
import sys

import pytest

SCRIPT = '''
import faulthandler, sys, wasmtime
from chainjig.wasm.modules import engine
from chainjig.wasm.signals import traps_caught

TEXT = """(module (memory 1)
  (func (export "unreachable") unreachable)
  (func (export "load") (drop (i32.load (i32.const 100000))))
  (func (export "divide") (drop (i32.div_s (i32.const 1) (i32.load (i32.const 0)))))
  (func $deep (export "recurse") (call $deep)))"""

def trap():
    for on in engine(), engine(interruptible=True):
        store = wasmtime.Store(on)
        store.set_epoch_deadline(1)
        exports = wasmtime.Instance(store, wasmtime.Module(on, TEXT), []).exports(store)
        for name in "unreachable", "load", "divide", "recurse":
            try:
                with traps_caught:
                    exports[name](store)
            except wasmtime.Trap:
                print(name)

exec(sys.argv[1])
'''


def run(steps):
    return subprocess.run([sys.executable, "-c", SCRIPT, steps], capture_output=True, text=True)


@pytest.mark.parametrize(
    "before",
    [
        "faulthandler.enable()",
        "trap(); faulthandler.enable()",
        "faulthandler.enable(); trap(); faulthandler.disable()",
        "faulthandler.enable(); trap(); faulthandler.disable(); faulthandler.enable()",
        "wasmtime.Engine(); faulthandler.enable()",
    ],
)
def test_a_trap_is_an_error_whoever_has_taken_the_signals(before):
    done = run(f"{before}; trap()")
    assert (done.returncode, done.stdout.count("recurse")) == (0, 2 + 2 * before.count("trap"))


def test_a_call_that_ends_leaves_the_handlers_to_one_that_goes_on():
    steps = """
engine(); faulthandler.enable()
store = wasmtime.Store(engine())
exports = wasmtime.Instance(store, wasmtime.Module(engine(), TEXT), []).exports(store)
with traps_caught:
    trap()
    exports["unreachable"](store)
"""
    assert "wasm trap: wasm `unreachable`" in run(steps).stderr


@pytest.mark.skipif(sys.platform == "win32", reason="ctypes catches the fault there")
def test_faulthandler_still_reports_a_real_crash():
    done = run("trap(); faulthandler.enable(); trap(); import ctypes; ctypes.string_at(0)")
    assert "Fatal Python error: Segmentation fault" in done.stderr


def test_a_panic_after_a_conftest_has_loaded_the_runtime(pytester, own_cache):
    pytester.makeconftest("from chainjig.substrate import Metadata\nMetadata.load('sample')")
    pytester.makepyfile(
        """
        import pytest
        from chainjig.substrate import RuntimeCallError

        def test_panics(substrate_node):
            with pytest.raises(RuntimeCallError):
                state = substrate_node.state_at(None)
                substrate_node.call_runtime(state, "Core_initialize_block", b"")
        """
    )
    pytester.runpytest_subprocess("--runtime", "sample").assert_outcomes(passed=1)
