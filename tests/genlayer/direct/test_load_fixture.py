"""`load_fixture` between tests, each time in a pytest run of its own."""

from textwrap import dedent

import pytest

CONTRACT = """
    SEEN = []

    class Box(gl.Contract):
        items: DynArray[str]

        def __init__(self): pass

        @gl.public.write.payable
        def add(self, topic: str):
            answer = gl.eq_principle.strict_eq(lambda: gl.nondet.exec_prompt(topic))
            self.items.append(answer)
            gl.advanced.emit_raw_event([], {"answer": answer})
            return gl.message.sender_address.as_bytes
"""
SETUP = """
    import gc, sys
    import pytest
    from chainjig.core.errors import InputError
    from chainjig.genlayer import ContractNotFoundError

    RUNS, BOB = [], b"b" * 20

    class Holder:
        def __init__(self, vm, box):
            self.vm, self.box = vm, box

    def stocked(vm):
        RUNS.append("stocked")
        box = vm.deploy("box.py")
        vm.mock_llm("fruit", "apple")
        vm.mock_llm("tool", "saw")
        vm.sender, vm.value, vm.time_limit, vm.notes = BOB, 3, 7, []
        vm.deal(BOB, 10)
        vm.warp("2030-01-01")
        box.add("fruit")
        return {"box": box, "holder": Holder(vm, box), "snapshot": vm.snapshot()}
"""


@pytest.fixture
def run(pytester, source):
    pytester.makepyfile(box=source(CONTRACT))

    def run(tests):
        pytester.makepyfile(test_it=dedent(SETUP) + dedent(tests))
        return pytester.runpytest()

    return run


def test_each_test_gets_what_the_set_up_left_and_no_more(run):
    run("""
        IDS = []

        @pytest.mark.parametrize("turn", range(3))
        def test_loaded(direct_vm, turn):
            vm, before = direct_vm, direct_vm.snapshot()
            made = vm.load_fixture(stocked)
            box = made.pop("box")
            assert RUNS == ["stocked"]
            assert (list(box.items), box.balance, vm.balance_of(BOB)) == (["apple"], 3, 7)
            assert (vm.sender, vm.value, vm.time_limit, vm.unix_time()) == (BOB, 3, 7, 1893456000)
            assert (len(vm.events), len(vm.blocks), vm._llm_mocks_hit) == (1, 1, {0})
            assert (vm.notes, sys.modules["_contract_box"].SEEN, vm.strict_mocks) == ([], [], False)
            for earlier in IDS:
                with pytest.raises(InputError, match="not found"):
                    vm.revert(earlier)
            assert "saw" not in vm.trace()

            made["holder"].vm.sender = b"c" * 20
            assert made["holder"].box.add("tool") == b"c" * 20
            assert "Box.add('tool')" in vm.trace()
            changed = vm.snapshot()
            IDS.extend([before, changed])
            vm.revert(made["snapshot"])
            assert list(box.items) == ["apple"]
            vm.revert(before)
            with pytest.raises(ContractNotFoundError):
                box.add("tool")
            vm.revert(changed)
            assert list(box.items) == ["apple", "saw"]
            vm.notes.append(turn)
            sys.modules["_contract_box"].SEEN.append(turn)
            vm.strict_mocks, vm.time_limit, vm._strict_mock_mode = True, 9, True

        def test_plain(direct_vm, direct_owner):
            vm = direct_vm
            assert (vm.sender, vm.value, vm.balance_of(BOB)) == (direct_owner, 0, 0)
            assert (vm.events, vm.blocks, list(vm._llm_mocks), vm.trace()) == ([], [], [], "")
            assert (vm.time_limit, vm.strict_mocks, vm._strict_mock_mode) == (5, False, False)
            assert not hasattr(vm, "notes") and "_contract_box" not in sys.modules
            assert vm.unix_time() != 1893456000
            vm._live_llm_handler = lambda data: {"ok": "hooked"}
            box = vm.deploy("box.py")
            box.add("anything")
            assert list(box.items) == ["hooked"]
    """).assert_outcomes(passed=4)


def test_a_set_up_runs_again_from_another_start(run):
    run("""
        @pytest.mark.parametrize("answer", ["pear", "plum", "pear"])
        def test_mocks(direct_vm, answer):
            direct_vm.strict_mocks = True
            direct_vm.mock_llm("fruit", answer)
            box = direct_vm.load_fixture(stocked)["box"]
            assert list(box.items) == [answer]
            direct_vm.strict_mocks = False

        @pytest.mark.parametrize("turn", range(2))
        def test_own_deploy(direct_vm, turn):
            own = direct_vm.deploy("box.py")
            assert direct_vm.load_fixture(stocked)["box"].address != own.address

        def test_count():
            assert len(RUNS) == 4
    """).assert_outcomes(passed=6)


def test_set_ups_build_on_each_other(run):
    run("""
        def with_tool(vm):
            box = vm.load_fixture(stocked)["box"]
            RUNS.append("with_tool")
            box.add("tool")
            return box

        def second_box(vm):
            RUNS.append("second_box")
            return vm.deploy("box.py")

        @pytest.mark.parametrize("turn", range(2))
        def test_it(direct_vm, turn):
            box, second = direct_vm.load_fixture(with_tool), direct_vm.load_fixture(second_box)
            assert (list(box.items), list(second.items)) == (["apple", "saw"], [])
            direct_vm.load_fixture(stocked)
            assert list(box.items) == ["apple"]
            assert RUNS == ["stocked", "with_tool", "second_box"]
    """).assert_outcomes(passed=2)


def test_a_mock_that_only_an_earlier_test_used_is_unused(run):
    result = run("""
        @pytest.mark.parametrize("uses", [True, False])
        def test_it(direct_vm, uses):
            box = direct_vm.load_fixture(stocked)["box"]
            direct_vm.strict_mocks = True
            if uses:
                box.add("tool")
    """)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*never matched:", "  mock_llm('tool')"])


def test_tests_leave_nothing_behind(run):
    run("""
        from chainjig.genlayer.direct.ledger import DirectWorld
        from chainjig.genlayer.sdk.storage.cells import Checkpoint
        from chainjig.genlayer.vm.transaction import Transaction

        ALIVE = []

        @pytest.mark.parametrize("turn", range(30))
        def test_it(direct_vm, turn):
            box = direct_vm.load_fixture(stocked)["box"]
            for _ in range(3):
                box.add("tool")
                direct_vm.snapshot()
            if turn in (5, 29):
                gc.collect()
                kinds = DirectWorld, Checkpoint, Transaction
                ALIVE.append(sum(type(thing) in kinds for thing in gc.get_objects()))
                # A leak would keep one for each of the 24 tests between. A few come and go.
                assert ALIVE[-1] < ALIVE[0] + 12
    """).assert_outcomes(passed=30)


def test_a_mock_that_collects_its_calls_fills_the_list_that_the_test_holds(run):
    run("""
        def listening(vm):
            asked = []
            vm.mock_llm("", lambda prompt: asked.append(prompt) or "apple")
            return vm.deploy("box.py"), asked

        @pytest.mark.parametrize("turn", range(2))
        def test_it(direct_vm, turn):
            box, asked = direct_vm.load_fixture(listening)
            assert asked == []
            box.add("fruit")
            assert set(asked) == {"fruit"}
    """).assert_outcomes(passed=2)
