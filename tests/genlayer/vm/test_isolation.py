"""Nothing survives a call but storage, and nothing crosses into or out of a block but a copy."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("top", "body"),
    [
        ("seen = []", "seen.append(1); return len(seen)"),
        ("seen = {'a': ([],)}", "seen['a'][0].append(1); return len(seen['a'][0])"),
        ("seen = set()", "seen.add(len(seen)); return len(seen)"),
        ("seen = bytearray()", "seen.append(1); return len(seen)"),
        ("import collections\nseen = collections.Counter()", "seen[0] += 1; return seen[0]"),
        ("import collections\nseen = collections.deque()", "seen.append(1); return len(seen)"),
        ("import itertools\nids = itertools.count(1)", "return next(ids)"),
        ("def add(seen=[]): seen.append(1); return len(seen)", "return add()"),
        ("def f(): pass", "f.n = getattr(f, 'n', 0) + 1; return f.n"),
        ("class Box: n = 0", "Box.n += 1; return Box.n"),
        ("class Box: n = 0\nbox = Box()", "box.n += 1; return box.n"),
        ("class Box: __slots__ = ('n',)\nbox = Box(); box.n = 0", "box.n += 1; return box.n"),
        ("", "C.n = getattr(C, 'n', 0) + 1; return C.n"),
        ("", "globals()['n'] = globals().get('n', 0) + 1; return n"),
        (
            "def make():\n n = 0\n def step():\n  nonlocal n; n += 1; return n\n"
            " return step\nf = make()",
            "return f()",
        ),
        (
            "import functools\n@functools.cache\ndef box(): return []",
            "box().append(1); return len(box())",
        ),
        (
            "import decimal\ndecimal.getcontext().prec = 9",
            "c = decimal.getcontext(); c.prec += 1; return c.prec - 9",
        ),
        ("import enum\nclass E(enum.Enum): A = []", "E.A.value.append(1); return len(E.A.value)"),
    ],
)
def test_module_state_starts_afresh(contract, top, body):
    c = contract(body, top=top)
    assert [c.run(), c.run(), c.run()] == [1, 1, 1]


def test_a_module_that_no_call_changes_is_executed_once(contract, capsys):
    top = """
        import dataclasses, decimal, enum, re, typing
        from datetime import timedelta
        from urllib.parse import urlsplit
        print("executed")
        RULES = {"words": [re.compile("a")], "rate": decimal.Decimal(1), "wait": timedelta(1)}
        class Kind(enum.Enum): A = 1
        class Pair(typing.NamedTuple): a: int
        @allow_storage
        @dataclasses.dataclass
        class Row: n: u8 = 0
        @gl.evm.contract_interface
        class Payee:
            class View: pass
            class Write:
                def pay(self, n: u8, /): ...
        class Paid(gl.Event):
            def __init__(self, n, /): ...
    """
    c = contract("self.rows.append(Row()); return Pair(Kind(1).value)", "rows: DynArray[Row]", top)
    assert [c.run() for _ in range(3)] == [[1]] * 3
    assert capsys.readouterr().out == "executed\n"


def test_a_module_that_reads_the_transaction_is_executed_for_each(contract, direct_vm):
    c = contract("return int(NOW)", top="import time\nNOW = time.time()")
    for year, seconds in (("1971", 31536000), ("1972", 63072000)):
        direct_vm.warp(f"{year}-01-01")
        assert c.run() == seconds


def test_arguments_are_copies(contract):
    mine = {"items": [1]}
    assert contract("arg['items'].append(2); return arg").run(mine) == {"items": [1, 2]}
    assert mine == {"items": [1]}


def test_a_view_of_the_same_code_has_its_own_globals(contract):
    c = contract(
        """
        seen.append(arg)
        inner = gl.get_contract_at(self.address).view().run("inner") if arg == "outer" else None
        return [seen, inner]
        """,
        top="seen = []",
    )
    assert c.run("outer") == [["outer"], [["inner"], None]]


def test_a_block_copies_the_globals_it_names_but_module_functions_start_afresh(contract):
    c = contract(
        """
        seen.append(1)
        def task():
            seen.append(2)
            return [seen, from_module()]
        return [gl.eq_principle.strict_eq(task), seen]
        """,
        top="seen = []\ndef from_module(): return seen",
    )
    assert c.run() == [[[1, 2], []], [1]]


def test_a_block_may_capture_self_and_records_in_memory(contract, direct_vm):
    direct_vm.check_pickling = True
    c = contract(
        """
        self.rows.append(Row(4, [5]))
        self.note = "kept"
        row = gl.storage.copy_to_memory(self.rows[0])
        def task():
            row.n += 1
            return [self.double(row.n), self.note, isinstance(row, Row), row.xs]
        return [gl.eq_principle.strict_eq(task), row.n]
        """,
        "rows: DynArray[Row]; def double(self, n): return 2 * n",
        "import dataclasses\n@allow_storage\n@dataclasses.dataclass\n"
        "class Row: n: u8; xs: DynArray[u8]",
    )
    assert c.run() == [[10, "kept", True, [5]], 4]


def test_a_captured_record_is_still_storage(contract):
    c = contract(
        "row = self.row\ngl.eq_principle.strict_eq(lambda: setattr(row, 'n', 1))",
        "row: Row",
        "@allow_storage\nclass Row: n: u8",
    )
    with pytest.raises(SystemError, match="a nondet block cannot write storage"):
        c.run()


def test_a_block_may_recurse_and_import(contract):
    c = contract("""
        def factorial(n=5, *, unit=1):
            import math
            return n * factorial(n - 1) if n else math.floor(unit)
        return gl.eq_principle.strict_eq(factorial)
    """)
    assert c.run() == 120


@pytest.mark.parametrize(
    "inside",
    [
        "self.balance",
        "gl.get_contract_at(self.address).view().run()",
        "gl.get_contract_at(self.address).emit().run()",
        "gl.deploy_contract(code=b'')",
        "gl.advanced.emit_raw_event([], {})",
    ],
)
def test_a_block_cannot_reach_the_chain(contract, inside):
    with pytest.raises(SystemError, match=r"6: forbidden .*nondet block"):
        contract(f"gl.eq_principle.strict_eq(lambda: {inside})").run()


def test_a_sandbox_reports_its_result_and_writes_only_if_allowed(contract):
    c = contract(
        "return gl.vm.spawn_sandbox(lambda: setattr(self, 'n', 3), allow_write_ops=arg)", "n: u8"
    )
    assert (c.run(False), c.n) == ({"message": "exit_code 1"}, 0)
    assert (c.run(True), c.n) == ({"calldata": None}, 3)


@pytest.mark.parametrize("escape", ["except BaseException", "finally"])
def test_an_immediate_error_cannot_be_caught(contract, direct_vm, escape):
    c = contract(
        f"self.n = 1\ntry: gl.advanced.user_error_immediate('stop')\n{escape}: return", "n: u8"
    )
    with direct_vm.expect_revert("stop"):
        c.run()
    assert c.n == 0


def test_exit_returns_or_fails(contract, direct_vm):
    c = contract("self.n += 1\nexit(arg)", "n: u8")
    assert c.run(0) is None
    with direct_vm.expect_revert("exit_code 3"):
        c.run(3)
    assert c.n == 1


def test_a_refusal_that_the_contract_hides_shows_in_the_trace(contract, direct_vm):
    contract("try: self.n = 1\nexcept Exception: pass", "n: u8", kind="view").run()
    assert "  refused at c1.py:8:  6: forbidden (a view is read-only" in direct_vm.trace()


def test_a_class_attribute_looks_fresh_from_the_test_too(contract):
    c = contract("self.names.append('x')", "names = []")
    c.run()
    assert c.names == []


def test_a_local_class_is_copied_into_a_block(contract):
    c = contract("""
        seen = []
        class Tally:
            n = 0
            def add(self): seen.append(1)
        tally = Tally()
        def task():
            Tally.n += 1
            tally.add()
            return Tally.n
        inside = gl.eq_principle.strict_eq(task)
        tally.add()
        return [inside, Tally.n, seen]
    """)
    assert c.run() == [1, 0, [1]]


def test_a_patch_to_the_sdk_lasts_one_call(contract):
    counter = contract("gl.n = getattr(gl, 'n', 0) + 1\nreturn gl.n")
    assert [counter.run(), counter.run()] == [1, 1]
    polyfilled = contract(
        "return [gl.extra, gl.eq_principle.strict_eq(lambda: gl.extra)]",
        top="if not hasattr(gl, 'extra'): gl.extra = 2",
    )
    assert [polyfilled.run(), polyfilled.run()] == [[2, 2], [2, 2]]


def test_a_sandbox_reads_records_as_its_own_classes(contract):
    c = contract(
        "return gl.vm.spawn_sandbox(lambda: isinstance(self.row, Row)).calldata",
        "row: Row",
        "@allow_storage\nclass Row: n: u8",
    )
    assert c.run() is True


def test_a_contract_can_be_the_first_to_import_the_sdk(project, source):
    contract = project("c.py", source("class C(gl.Contract):\n    def __init__(self): pass"))
    script = f"from chainjig.genlayer.direct import DirectVM; DirectVM().deploy({str(contract)!r})"
    subprocess.run([sys.executable, "-c", script], check=True)
