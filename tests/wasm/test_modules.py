import subprocess
import sys

import pytest
import wasmtime

from chainjig.core.cache import cached
from chainjig.wasm.modules import engine, load_module


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Gives the number that the module held when it was compiled."""
    monkeypatch.setenv("CHAINJIG_CACHE", str(tmp_path))

    def load(key, number):
        text = f'(module (func (export "f") (result i32) (i32.const {number})))'
        module = load_module(key, lambda: wasmtime.Module(engine(), text))
        store = wasmtime.Store(engine())
        return wasmtime.Instance(store, module, []).exports(store)["f"](store)

    return load


def only_entry(cache):
    (entry,) = [path for path in (cache / "wasm").iterdir() if not path.suffix]
    return entry


def test_a_module_is_compiled_once_for_each_key(load):
    assert [load("a", 1), load("a", 2), load("b", 3)] == [1, 1, 3]


def test_damaged_machine_code_is_compiled_again(load, tmp_path):
    load("a", 1)
    content = bytearray(only_entry(tmp_path).read_bytes())
    content[len(content) // 2] ^= 1
    only_entry(tmp_path).write_bytes(content)
    assert [load("a", 2), load("a", 3)] == [2, 2]


def test_machine_code_that_wasmtime_refuses_is_compiled_again(load, tmp_path):
    load("a", 1)
    cached(f"wasm/{only_entry(tmp_path).name}", lambda: b"foreign", is_current=lambda _: False)
    assert [load("a", 2), load("a", 3)] == [2, 2]


def test_an_object_that_outlives_wasmtimes_modules_ends_in_silence():
    script = (
        "import atexit, wasmtime\n"
        "atexit.register(lambda: (setattr(wasmtime._module, 'ffi', None), kept.clear()))\n"
        "from chainjig.wasm.modules import engine\n"
        "kept = [wasmtime.Module(engine(), '(module)')]"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
