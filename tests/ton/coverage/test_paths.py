"""Random Tolk programs, whose true coverage a small interpreter gives."""

import contextlib
import os
import random

import pytest
from pytoniq_core import Cell

from chainjig.core.run import current_run
from chainjig.ton import GetMethodFailed, Sandbox
from chainjig.ton.coverage.outline import outline_of


class Returned(Exception):
    pass


class Thrown(Exception):
    pass


class Program:
    """Writes each statement as Tolk, and as a function that notes its line and its branch."""

    def __init__(self, seed):
        self.random, self.text = random.Random(seed), ["fun onInternalMessage(in: InMessage) {}"]
        self.functions, self.ran, self.ways = {}, set(), set()
        for name in ("first", "second", "third", "go"):
            how = self.random.choice(["", "", "@inline ", "@noinline ", "@inline_ref "])
            self.write(f"{'get ' if name == 'go' else how}fun {name}(a: int, b: int): int {{")
            body = self.block(3 if name == "go" else self.random.randrange(3), may_end=False)
            self.functions[name] = self.function([body, self.returning("a + b")])
            self.write("}")

    def write(self, line):
        self.text.append(line)
        return len(self.text)

    def function(self, steps):
        def call(a, b):
            try:
                self.run(steps, {"a": a, "b": b})
            except Returned as returned:
                return returned.args[0]

        return call

    def run(self, steps, names):
        for step in steps:
            step(names)

    def value(self, line, text, names):
        self.ran.add(line)
        python = text.replace("&&", "and").replace("||", "or").replace("!(", "not (")
        return eval(python, dict(self.functions), names)

    def condition(self):
        name, number = self.random.choice("ab"), self.random.randrange(4)
        plain = f"{name} % 4 {self.random.choice(['==', '!=', '<', '>'])} {number}"
        others = f"!({plain})", f"{plain} && b > 2", f"{plain} || a == 3", f"({name} & 1) == 0"
        return self.random.choice([plain, plain, *others])

    def returning(self, text):
        line = self.write(f"return {text};")

        def step(names):
            raise Returned(self.value(line, text, names))

        return step

    def block(self, depth, may_end=True, may_return=True):
        count = self.random.randint(1, 3)
        steps = [self.statement(depth, may_return) for _ in range(count - may_end * (count > 1))]
        if may_end and self.random.random() < 0.3:
            steps.append(self.ending(may_return))
        return lambda names: self.run(steps, names)

    def ending(self, may_return):
        if may_return and self.random.random() < 0.7:
            return self.returning(self.random.choice(["a", "b", "7"]))
        line = self.write("throw 77;")

        def step(names):
            self.ran.add(line)
            raise Thrown

        return step

    def statement(self, depth, may_return):
        kinds = ["assign"] * 3 + ["assertion"] + ["choice", "choice", "match", "loop"] * (depth > 0)
        kind = self.random.choice(kinds + ["attempt"] * (depth > 1))
        return getattr(self, kind)(depth - 1, may_return)

    def assign(self, depth, may_return):
        name, other = self.random.sample("ab", 2)
        calls = [f"{callee}(b, a) % 9 + {name}" for callee in self.functions]
        text = self.random.choice([f"{name} + 1", f"{name} + {other}", f"{name} * 3", *calls])
        line = self.write(f"{name} = {text};")
        return lambda names: names.update({name: self.value(line, text, names)})

    def assertion(self, depth, may_return):
        text = f"({self.condition()}) || a < b" if self.random.random() < 0.7 else self.condition()
        line = self.write(f"assert ({text}) throw 99;")

        def step(names):
            holds = self.value(line, text, names)
            self.ways.add((line, "pass" if holds else "throw"))
            if not holds:
                raise Thrown

        return step

    def choice(self, depth, may_return):
        line = self.write(f"if ({(text := self.condition())}) {{")
        then, otherwise = self.block(depth, True, may_return), None
        if self.random.random() < 0.5:
            self.write("} else {")
            otherwise = self.block(depth, False, may_return)
        self.write("}")

        def step(names):
            holds = self.value(line, text, names)
            self.ways.add((line, "enter its block" if holds else "skip its block"))
            self.run(filter(None, [then if holds else otherwise]), names)

        return step

    def match(self, depth, may_return):
        line, arms = self.write("match (a % 3) {"), []
        for pattern in ("0", "1", "else"):
            at = self.write(f"{pattern} => {{")
            arms.append((at, self.block(depth, pattern != "1", may_return)))
            self.write("}")
        self.write("}")

        def step(names):
            at, arm = arms[self.value(line, "a % 3", names)]
            self.ways.add((line, f"take the arm on line {at}"))
            arm(names)

        return step

    def loop(self, depth, may_return):
        kind, count = self.random.choice(["repeat", "while", "do"]), f"n{len(self.text)}"
        start = self.write(f"var {count} = b % 3;")
        opening = {"repeat": f"repeat ({count})", "while": f"while ({count} > 0)", "do": "do"}
        line = head = self.write(f"{opening[kind]} {{")
        down = self.write(f"{count} -= 1;") if kind != "repeat" else head
        body = self.block(depth, False, may_return)
        end = self.write(f"}} while ({count} > 0);" if kind == "do" else "}")
        line, again = (end, "repeat its loop") if kind == "do" else (line, "enter its loop")

        def step(names):
            self.ran |= {start, head}
            for turn in range(max(names["b"] % 3, kind == "do")):
                self.ways |= {(line, again)} if turn or kind != "do" else set()
                self.ran.add(down)
                body(names)
                self.ran.add(line)
            self.ways.add((line, "leave its loop"))

        return step

    def attempt(self, depth, may_return):
        line = self.write("try {")
        body = self.block(depth, True, may_return)
        self.write("} catch (code) {")
        handler = self.block(0, False)
        self.write("}")

        def step(names):
            self.ran.add(line)
            # A catch starts from the variables as they were at the try.
            before = dict(names)
            try:
                body(names)
            except Thrown:
                names.update(before)
                handler(names)

        return step


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox() as ton:
        yield ton


@pytest.mark.parametrize("seed", range(int(os.environ.get("CHAINJIG_TEST_SEEDS", "4"))))
def test_each_run_is_given_the_lines_and_branches_that_it_took_and_no_other(
    seed, sandbox, project, monkeypatch
):
    monkeypatch.setattr(current_run().coverage, "on", True)
    program = Program(seed)
    path = project("random.tolk", text := "\n".join(program.text))
    sandbox.reset()
    contract = sandbox.deploy(path, Cell.empty())
    words = dict(outline_of(text).branches.values())
    seen = taken = 0
    for a, b in ((a, b) for a in range(5) for b in range(5)):
        program.ran, program.ways = set(), set()
        expected = found = None
        current_run().coverage.take()
        with contextlib.suppress(Thrown):
            expected = program.functions["go"](a, b)
        with contextlib.suppress(GetMethodFailed):
            found = contract.get.go(a, b)
        assert found == expected
        arcs = current_run().coverage.take()[str(path)]
        ways = {(arc[0], words[arc]) for arc in arcs if arc in words}
        found, true = {line for line, _ in arcs} | ways, program.ran | program.ways
        assert found <= true, f"go({a}, {b}) did not take {found - true}"
        seen, taken = seen + len(found), taken + len(true)
    # Nothing shows which way an `if` went when the compiler has dropped all of its block.
    assert seen >= 0.85 * taken
