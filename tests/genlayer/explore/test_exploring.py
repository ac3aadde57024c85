import contextlib
import random
import shutil

import pytest

from chainjig.core.errors import InputError, UnsupportedError
from chainjig.core.run import current_run
from chainjig.explore.values import Accounts
from chainjig.genlayer import ConsensusError, MockNotFoundError, TimeLimitError
from chainjig.genlayer.explore.adapter import GenLayerChain


@pytest.fixture
def trap(deploy):
    """A contract with these write methods, and a flag that they must not be able to set."""

    def trap(*methods, fields="", top="", v03=False):
        members = ["sprung: bool", "count: u256", *fields.split("; "), "def __init__(self): pass"]
        for method in methods:
            members += ["@gl.public.write", *f"def {method}".splitlines()]
        body = "".join(f"    {line}\n" for line in members)
        opening = "from genlayer.types import *\nclass C(gl.contract.Contract)"
        return deploy(f"{top}\n{opening if v03 else 'class C(gl.Contract)'}:\n{body}", v03=v03)

    return trap


def arguments_of(error):
    fields = (next(iter(step.values())) for step in error.steps)
    return [[value for name, value in step.items() if name != "@sender"] for step in fields]


@pytest.mark.parametrize(
    ("parameters", "condition", "least"),
    [
        ("x: u256", "x > 1234567", [1234568]),
        ("x: u256", "x < 0", [-1]),
        ("x: int", "x ^ 0x1234567890 == 0x9876543210", [0x1234567890 ^ 0x9876543210]),
        ("x: int", "x // 1000 == 987654321 * 3", [2962962963000]),
        ("x: u64", "x % 1000003 == 4 and 10**12 < x < 10**12 + 10**6", [1000000999998]),
        ("x: int", "x * x == 152399025 and x > 0", [12345]),
        (
            "x: int, y: int",
            "x == 7 * 10**9 + 1 and y - x == 2**40",
            [7 * 10**9 + 1, 7 * 10**9 + 1 + 2**40],
        ),
        ("s: str", "s == 'open'[::-1] + 'x'", ["nepox"]),
        ("s: str", "s.startswith('ni'[::-1]) and s.endswith(chr(126))", ["in~"]),
        ("s: str", "len(s) == 77", ["a" * 77]),
        ("b: bytes", "b == bytes([1, 2, 250])", [{"bytes": "0x0102fa"}]),
        ("xs: list[int]", "len(xs) != len(set(xs))", [[0, 0]]),
        ("m: dict[str, bool]", "m.get('admin')", [[{"key": "admin", "value": True}]]),
        ("x: int | None, *, flag: bool", "x is None and flag", [None, True]),
        ("who: Address", "who == gl.message.contract_address", ["C"]),
        ("s: str", "Address(s) == gl.message.contract_address", [{"address of": "C"}]),
        ("x", "x == 'word'", [{"str": "word"}]),
    ],
)
def test_arguments_are_found_and_made_simplest(trap, failure, parameters, condition, least):
    contract = trap(f"f(self, {parameters}):\n    if {condition}: self.sprung = True")
    assert arguments_of(failure(contract, invariant=lambda: not contract.sprung)) == [least]


def test_annotations_that_are_text(trap, failure):
    top = "import dataclasses\n@dataclasses.dataclass\nclass Order:\n    size: 'u32'"
    contract = trap("f(self, order: 'Order'): self.sprung = order['size'] > 8", top=top)
    assert arguments_of(failure(contract, invariant=lambda: not contract.sprung)) == [[{"size": 9}]]


def test_a_contract_that_a_step_deployed_is_met(trap, failure, source):
    child = source("""
        class Child(gl.Contract):
            def __init__(self): pass

            @gl.public.write
            def poke(self, n: int):
                if n * 5 == 123455: gl.get_contract_at(gl.message.sender_address).emit().done()
    """)
    contract = trap(
        f"spawn(self): self.child = gl.deploy_contract(code={child.encode()!r}, salt_nonce=1)",
        "poke(self, to: Address, n: int): gl.get_contract_at(to).emit().poke(n)",
        "done(self): self.sprung = gl.message.sender_address == self.child",
        fields="child: Address",
    )
    error = failure(contract, invariant=lambda: not contract.sprung)
    assert [name for step in error.steps for name in step] == ["C.spawn", "C.poke"]


def test_the_newer_sdk(trap, failure):
    contract = trap("f(self, x: u8, to: Address): self.sprung = x == 200", v03=True)
    assert arguments_of(failure(contract, invariant=lambda: not contract.sprung)) == [
        [200, "owner"]
    ]


def test_a_lock_whose_stages_share_their_code(trap, failure):
    turn = (
        "turn(self, n: int):\n"
        "    self.count = self.count + 1 if n == pow(7, self.count + 9, 99991) else 0\n"
        "    self.sprung = self.count == 6"
    )
    contract = trap(turn, "idle(self): pass")
    error = failure(contract, invariant=lambda: not contract.sprung, runs=300)
    assert arguments_of(error) == [[pow(7, stage + 9, 99991)] for stage in range(6)]


def test_an_order_that_is_kept_as_text(trap, failure):
    press = (
        "{0}(self):\n    self.log = self.log[-4:] + '{0}'\n    self.sprung = self.log == 'dbeac'"
    )
    contract = trap(*map(press.format, "abcdefgh"), fields="log: str")
    error = failure(contract, invariant=lambda: not contract.sprung, runs=200)
    assert [name for step in error.steps for name in step] == [f"C.{key}" for key in "dbeac"]


def test_amounts_that_depend_on_each_other_shrink_together(trap, failure):
    contract = trap(
        "put(self, n: u256):\n    assert n > 0\n    self.count = n",
        "take(self, n: u256): self.sprung = self.count > 0 and n - self.count == 123456789",
    )
    error = failure(
        contract, invariant=lambda: not contract.sprung, arguments={"put": {"n": range(1, 2**99)}}
    )
    assert arguments_of(error) == [[1], [123456790]]


def test_a_count_is_climbed_and_steps_is_a_limit(trap, failure, search):
    contract = trap("up(self): self.count += 1", "reset(self): self.count = 0")
    search(contract, invariant=lambda: contract.count < 30, steps=29)
    assert len(failure(contract, invariant=lambda: contract.count < 30).steps) == 30


def test_an_id_that_the_contract_made_is_used(trap, failure):
    contract = trap(
        "open(self):\n    self.count += 1\n    self.ids[f'job-{self.count * 7919}'] = True",
        "close(self, job: str): self.sprung = self.ids[job]",
        fields="ids: TreeMap[str, bool]",
    )
    assert arguments_of(failure(contract, invariant=lambda: not contract.sprung)) == [
        [],
        ["job-7919"],
    ]


def test_two_amounts_become_one(trap, failure):
    contract = trap("add(self, n: u8):\n    assert 0 < n <= 200\n    self.count += n")
    assert len(failure(contract, invariant=lambda: contract.count < 390).steps) == 2


def test_shrinking_keeps_to_one_failure(trap, failure):
    contract = trap("put(self, n: u256): self.count = n")

    def invariant():
        assert contract.count < 10**6, "large"
        assert contract.count != 1, "one"

    error = failure(
        contract, invariant=invariant, arguments={"put": {"n": range(1, 10**30)}}, seed=3
    )
    wanted = 10**6 if "large" in str(error.__cause__) else 1
    assert arguments_of(error) == [[wanted]]


def test_a_pass_leaves_the_chain_as_it_was(trap, search, direct_vm):
    contract = trap(
        "put(self, k: str): self.m[k] = 1",
        "cut(self, k: str): del self.m[k]",
        fields="m: TreeMap[str, u8]",
    )
    contract.put("kept")
    direct_vm.value = 0
    before = direct_vm.trace(), direct_vm.unix_time(), direct_vm.sender
    summary = search(contract, invariant=lambda: True, runs=20)
    assert (direct_vm.trace(), direct_vm.unix_time(), direct_vm.sender) == before
    assert dict(contract.m) == {"kept": 1}
    assert sum(counts.calls for counts in summary.methods.values()) == summary.calls == 1000
    assert 0 < summary.methods["C.cut"].reverts < summary.methods["C.cut"].calls
    assert summary.methods["C.put"].reverts == 0


def test_the_table_has_each_kind_of_crash_once_and_the_ignored_calls(trap, search):
    contract = trap(
        "pick(self, n: int):\n"
        "    if n > 20: raise gl.vm.UserError('high')\n"
        "    if n > 10: raise gl.vm.UserError('middling')\n"
        "    if n > 7: raise ValueError('x' * n)\n"
        "    self.count += 7 // n",
        "skip(self):\n    if not self.sprung: return\n    self.count += 1",
    )
    arguments = {"pick": {"n": range(30)}}
    summary = search(contract, invariant=lambda: True, arguments=arguments, runs=20)
    kinds = sorted(crash.partition(":")[0] for crash in summary.methods["C.pick"].crashes)
    assert kinds == ["ValueError", "ZeroDivisionError"]
    assert str(summary).count("crash: ") == 2
    assert summary.methods["C.pick"].ignored == 0
    assert summary.methods["C.skip"].warning() == "NEVER HAD AN EFFECT"


def test_states_come_back_in_any_order(trap):
    contract = trap(
        "put(self, k: int):\n    self.m[k] = k + self.count\n"
        "    self.count += 1\n    self.a.append(k)",
        "cut(self, k: int):\n    self.m.pop(k, None)\n    if self.a: self.a.pop()",
        fields="m: TreeMap[u8, u256]; a: DynArray[u8]",
    )
    chain, dice = GenLayerChain([contract]), random.Random(0)

    def contents():
        return dict(contract.m), list(contract.a), contract.count

    known = [(chain.save(), contents())]
    for _ in range(400):
        state, expected = dice.choice(known[-20:] if dice.random() < 0.8 else known)
        chain.restore(state)
        assert contents() == expected
        dice.choice([contract.put, contract.cut])(dice.randrange(6))
        known.append((chain.save(), contents()))


def test_an_invariants_own_calls_are_undone(trap, search):
    contract = trap("up(self): self.count += 1", "spring(self): self.sprung = True")

    def can_spring():
        assert not contract.sprung
        contract.spring()

    search(contract, invariant=[can_spring, can_spring], exclude=["spring"], runs=2)


def test_given_arguments_senders_and_addresses(trap, search, direct_alice, direct_bob):
    contract = trap(
        "f(self, a: int, b: int, c: int, d: str, to: Address):\n"
        "    self.count += 1\n"
        "    self.sprung = not (a in (5, 9) and 10 <= b < 20 and c == self.count and d in 'xy'\n"
        f"        and to.as_bytes == {bytes(direct_bob)!r} and gl.message.sender_address == to)"
    )
    given = {"a": [5, 9], "b": range(10, 20), "c": lambda: contract.count + 1}
    search(
        contract,
        invariant=lambda: not contract.sprung,
        senders=[direct_alice, direct_bob],
        addresses=[direct_bob],
        arguments={
            "*": {"@sender": [direct_bob]},
            "C.f": given | {"d": lambda dice: dice.choice("xy")},
        },
        runs=10,
    )


def test_a_campaign_in_which_nothing_succeeded_fails(trap, failure):
    contract = trap("f(self): raise gl.vm.UserError('never')", top="import datetime")
    error = failure(contract, invariant=lambda: True, runs=2)
    assert "never put to the test" in str(error)
    assert "NEVER SUCCEEDED; " in str(error)


def test_an_invariant_that_is_false_at_the_start(trap, failure):
    contract = trap("f(self): self.count += 1")
    assert "before any step" in str(failure(contract, invariant=lambda: contract.count > 0))


def test_an_invariant_with_a_memory_is_not_blamed_on_the_contract(trap, failure):
    contract, last = trap("f(self): self.count += 1"), [0]

    def never_falls():
        assert contract.count >= last[0]
        last[0] = contract.count

    assert "remember nothing" in str(failure(contract, invariant=never_falls))


NONDET = (
    "f(self, x: int):\n    self.count += 1\n    if x == 5: gl.eq_principle.strict_eq(lambda: {})"
)


@pytest.mark.parametrize(
    ("method", "fault"),
    [
        (NONDET.format("gl.nondet.exec_prompt('Hm?')"), MockNotFoundError),
        (NONDET.format("gl.nondet.web.get('https://example.com').status"), MockNotFoundError),
        (NONDET.format("__import__('random').getrandbits(64)"), ConsensusError),
        (NONDET.format("gl.wasi.gl_call"), UnsupportedError),
        (
            "f(self, x: int):\n    self.count += 1\n    while x == 5:\n     y = 1\n     z = 1",
            TimeLimitError,
        ),
    ],
)
def test_what_is_no_revert_fails_the_campaign(trap, failure, direct_vm, method, fault):
    direct_vm.time_limit = 0.1 if fault is TimeLimitError else 5
    error = failure(trap(method), invariant=lambda: True)
    assert (type(error.__cause__), arguments_of(error)) == (fault, [[5]])
    assert "which is not a revert" in str(error)
    current_run().take_notices()


def test_a_revert_after_an_unmocked_url_is_told_apart(trap, search):
    contract = trap(
        "g(self): self.count += 1",
        "f(self, n: u8):\n"
        "    try: gl.eq_principle.strict_eq(lambda: gl.nondet.web.get(f'https://example.com/{n}').status)\n"
        "    except Exception: raise gl.vm.UserError('Down')",
    )
    assert "after a URL with no mock, Down" in str(search(contract, invariant=lambda: True, runs=2))
    assert len(current_run().take_notices()) == 3


def test_a_huge_power_is_a_revert_and_no_hang(trap, search):
    contract = trap("f(self, n: u256): self.count = (10**n + len('ab' * n)) % 7")
    summary = search(contract, invariant=lambda: True, arguments={"f": {"n": [3, 2**64]}}, runs=1)
    assert "MemoryError" in str(summary)


def test_the_probes_change_no_result(trap, search):
    contract = trap(
        "f(self, n: u8):\n"
        "    '''Its docstring.'''\n"
        "    calls = []\n"
        "    def note(v): calls.append(v); return v\n"
        "    picked = note(0) or note('') or note([n])\n"
        "    if note(1) and not note(0) and (kept := note(2) < note(3) < note(4)): pass\n"
        "    match n:\n"
        "        case 1: kept = kept and n in [x for x in range(3) if x]\n"
        "    self.count += 1\n"
        "    self.sprung = (picked, calls, kept, C.f.__doc__) != (\n"
        "        [n], [0, '', [n], 1, 0, 2, 3, 4], True, 'Its docstring.')"
    )
    search(contract, invariant=lambda: not contract.sprung, runs=4)


def test_a_type_that_cannot_be_drawn_has_two_ways_out(trap, search):
    contract = trap("f(self, x: float): self.count += 1", "g(self): self.count += 1")
    with pytest.raises(UnsupportedError, match=r"x of C\.f: float .* exclude=\['f'\]"):
        search(contract, invariant=lambda: True)
    search(contract, invariant=lambda: True, exclude=["f"], runs=1)
    search(contract, invariant=lambda: True, arguments={"f": {"x": [1]}}, runs=1)


def forgetful(supply=1):
    supply == 2  # noqa: B015


async def coroutine():
    pass


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"invariant": None}, "without calling it"),
        ({"invariant": []}, "a list of them"),
        ({"invariant": lambda state: True}, "no arguments"),
        ({"invariant": coroutine}, "would check nothing"),
        ({"invariant": forgetful}, "Add `assert`"),
        ({"invariant": lambda: (False, False)}, "return True or False"),
        ({"exclude": ["mnit"]}, "Did you mean 'mint'"),
        ({"exclude": "mint"}, "nothing to explore"),
        ({"arguments": {"mint": {"amuont": [1]}}}, "Did you mean 'amount'"),
        ({"arguments": {"mint": [1]}}, "a dict for each method"),
        ({"arguments": {"mint": {"amount": 1}}}, "write a list of it"),
        ({"arguments": {"mint": {"amount": []}}}, "is a list"),
        ({"arguments": {"mint": {"@sender": [bytes(20)]}}}, "not among `senders`"),
        ({"senders": []}, "a list of accounts"),
        ({"senders": ["alice"]}, "A sender must be an Address"),
        ({"runs": 0}, "above 0"),
        ({"steps": "9"}, "above 0"),
    ],
)
def test_bad_input(trap, explore, options, text):
    contract = trap("mint(self, amount: int): self.count += 1")
    with pytest.raises(InputError, match=text):
        explore(contract, **{"invariant": lambda: True} | options)


@pytest.mark.parametrize("targets", [[], ["contracts/token.py"], [[]]])
def test_a_bad_target(explore, targets):
    with pytest.raises(InputError, match="A target is"):
        explore(*targets, invariant=lambda: True)


def test_the_clock_moves_by_an_amount(direct_vm):
    direct_vm.warp("2030-01-01T00:00:00Z")
    direct_vm.skip(90)
    assert direct_vm.unix_time() == 1893456090
    with pytest.raises(InputError, match="skip takes seconds"):
        direct_vm.skip(-1)


@pytest.mark.parametrize("seed", range(4))
def test_a_step_that_worked_is_tried_with_two_parameters_equal(trap, failure, seed):
    contract = trap(
        "move(self, source: u256, amount: u8, target: u256):\n"
        "    assert source ^ 0x1234567890 == 0x9876543210\n"
        "    self.count += 1\n"
        "    self.sprung = [True, False][len({source, target}) - 1]"
    )
    error = failure(contract, invariant=lambda: not contract.sprung, seed=seed, runs=8)
    ((source, _, target),) = arguments_of(error)
    assert source == target


@pytest.mark.parametrize(
    ("kind", "form", "saved"), [("str", "as_hex", "address of"), ("bytes", "as_bytes", "address")]
)
def test_an_address_that_a_comparison_gave_away_is_shrunk_to_its_name(
    deploy, failure, monkeypatch, kind, form, saved
):
    contract = deploy(f"""
        class Trap(gl.Contract):
            sprung: bool

            def __init__(self): pass

            @gl.public.write
            def pick(self, key: {kind}):
                self.sprung = key == gl.message.contract_address.{form}
    """)
    # The search can then only copy the address, and never draws it by its name.
    monkeypatch.setattr(Accounts, "_any", lambda self, memory: self.names[0])
    error = failure(contract, invariant=lambda: not contract.sprung)
    assert arguments_of(error) == [[{saved: "Trap"}]]


@pytest.mark.parametrize(("salt", "origin"), [(0, "message 0"), (7, "salt 7")])
@pytest.mark.parametrize("kept_as", ["Address", "str"])
def test_a_contract_deployed_on_the_way_replays_in_another_checkout(
    pytester, monkeypatch, source, salt, origin, kept_as
):
    # Shrinking must end by its count of calls, and never by the clock of a busy machine.
    monkeypatch.setattr("chainjig.explore.reduce._SECONDS", 10**6)
    monkeypatch.setattr(GenLayerChain, "default_calls", 600)
    child = source("""
        class Child(gl.Contract):
            def __init__(self):
                gl.get_contract_at(gl.message.sender_address).emit().hello()
    """)
    factory = f"""
        class Factory(gl.Contract):
            child: {kept_as}
            made: bool
            picked: bool

            def __init__(self): pass

            @gl.public.write
            def make(self):
                assert not self.made
                self.made = True
                gl.deploy_contract(code={child.encode()!r}, salt_nonce={salt})

            @gl.public.write
            def hello(self):
                self.child = {"str" if kept_as == "str" else ""}(gl.message.sender_address)

            @gl.public.write
            def pick(self, address: {kept_as}):
                self.picked = self.made and address == self.child
    """
    test = """
        def test_it(direct_deploy, explore):
            factory = direct_deploy("factory.py")
            explore(factory, invariant=lambda: not factory.picked, exclude=["hello"])
    """
    pytester.makepyfile(**{"one/factory": source(factory), "one/test_it": test})
    pytester.makefile(".ini", **{"one/pytest": "[pytest]"})
    first, second = pytester.path / "one", pytester.path / "two"
    with contextlib.chdir(first):
        found = pytester.runpytest("--fuzz-seed", "1")
    found.stdout.fnmatch_lines(["*factory.pick(direct_vm.messages[[]0].to*"])
    (saved,) = first.glob(".chainjig/failures/**/*.json")
    assert f'"Factory/{origin}"' in saved.read_text()
    shutil.copytree(first, second, ignore=shutil.ignore_patterns("__pycache__"))
    with contextlib.chdir(second):
        pytester.runpytest("--fuzz-seed", "2").stdout.fnmatch_lines(["*Replayed from*"])


def test_values_that_cannot_be_printed_do_not_stop_a_search(trap, explore):
    contract = trap(
        "grow(self, n: int):\n    self.big = 10**5000 + n\n    return self.big",
        "refuse(self, n: int):\n    raise Broken() if n % 2 else ValueError(self.big, '\\ud800')",
        "spring(self, n: int):\n    self.sprung = self.big > 0 and n == self.big",
        fields="big: bigint",
        top="class Broken(Exception):\n    def __str__(self): raise KeyError",
    )
    summary = explore(contract, invariant=lambda: contract.count == 0, runs=20)
    assert "Broken" in str(summary).encode().decode()
