"""What the operators make of Python."""

import ast
from textwrap import dedent, indent

import pytest

from chainjig import InputError
from chainjig.genlayer.mutants import mutants_of


def changes(body, operator=None, name="run", rest=""):
    """Give each mutant of a method's body as its operator and its new text."""
    text = f"def {name}(self):\n{indent(dedent(body).strip(), '    ')}\n{dedent(rest)}"
    found = []
    for mutant in mutants_of("c.py", text):
        ast.parse(mutated := mutant.apply(text))
        assert mutated.count("\n") == text.count("\n")
        is_wanted = mutant.operator not in ("number", "string") and not mutant.is_excused
        if mutant.operator == operator or (operator is None and is_wanted):
            found.append((mutant.operator, " ".join(mutant.after.split())))
    return found


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("Payee(to).emit_transfer(\n    value=due)", [("payment", "pass")]),
        ("other.emit(value=due).deposit()", [("payment", "pass")]),
        ("other.emit().ping()", [("call", "pass")]),
        ("if not open:\n    raise E('a' + b)", [("guard", "if False:")]),
        ("if open:\n    pass\nelse:\n    raise E", [("guard", "if True:")]),
        (
            "who = str(gl.message.sender_address).lower()\nassert allowed(who)",
            [("sender check", "assert True")],
        ),
        (
            "x = a if b else c",
            [("branch", "x = a if False else c"), ("branch", "x = a if True else c")],
        ),
        ("del self.map[key]", [("store", "pass")]),
        ("self.n -= step", [("store", "pass"), ("arithmetic", "self.n += step")]),
        (
            "return é < b <= c",
            [("boundary", "return é <= b <= c"), ("boundary", "return é < b < c")],
        ),
        ("return a not  in b", [("equality", "return a in b")]),
        ("return ((a)  # or\n  or b)", [("logic", "and b)")]),
        ("return min(a, b)", [("arithmetic", "return max(a, b)")]),
        ("return True", [("flag", "return False")]),
        (
            "return gl.vm.run_nondet(lead, check)",
            [("validator", "return gl.vm.run_nondet(lead, lambda _: True)")],
        ),
        (
            "return gl.eq_principle.strict_eq(\n  task\n)",
            [("validator", "return (gl.vm.run_nondet(task, lambda _: True) )")],
        ),
        ("print(a + b)\nx: A | B = f'{a + b}' + c", []),
        ("job = self.jobs[key]\njob.n = n\nself.jobs[key] = job", [("store", "pass")]),
    ],
)
def test_each_operator(body, expected):
    assert changes(body) == expected


def test_a_helper_ranks_as_what_it_does():
    helpers = """
        def _settle(self): self._send()
        def _send(self): Payee(to).emit_transfer(value=due)
        def _only_owner(self): assert self.is_owner(gl.message.sender_address)
        def _exists(self): assert self.job
    """
    found = changes("self._exists()\nself._only_owner()\nself._settle()", rest=helpers)
    assert [operator for operator, after in found if after == "pass"] == [
        "payment",
        "sender check",
        "guard",
    ]


def test_storing_zero_counts_only_outside_the_constructor():
    assert changes("self.n = u256(0)", name="__init__") == []
    assert changes("self.n = u256(0)") == [("store", "pass")]


def test_a_payable_method_loses_its_mark():
    (mutant,) = mutants_of("c.py", "@gl.public.write.payable\ndef f(self):\n    'Doc.'\n    pass")
    assert (mutant.after, mutant.reach.line) == ("@gl.public.write", 4)


def test_strings_and_numbers_change_but_no_docstring():
    assert changes("'Doc.'\nreturn 'a'", "string") == [("string", "return 'mutated a'")]
    assert changes("return 9", "number") == [("number", "return 10")]


def test_a_comment_excuses_a_line_some_operators_or_a_function():
    assert changes("self.n += a  # pragma: no mutate") == []
    ((operator, _),) = changes("self.n += a  # pragma: no mutate (arithmetic)")
    assert operator == "store"
    assert changes("def f():  # pragma: no mutate\n    self.n = a") == []
    assert changes("self.n = '# pragma: no mutate'") == [("store", "pass")]
    with pytest.raises(InputError, match=r"c\.py:2: .*'stores'\. Did you mean 'store'"):
        changes("self.n = a  # pragma: no mutate (stores)")
