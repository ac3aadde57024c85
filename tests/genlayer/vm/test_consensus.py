import pytest
from genlayer import gl

from chainjig.core.run import current_run
from chainjig.genlayer import ConsensusError
from chainjig.genlayer.direct.mocks import ASSUMED_VERDICT

HELPERS = """
    def fail(*_): raise gl.vm.UserError("boom")
    def fail_otherwise(*_): raise gl.vm.UserError("bang")
    def crash(*_): raise ValueError("crashed")
    def one(): return 1
    def yes(_): return True
"""


@pytest.mark.parametrize(
    ("block", "agrees"),
    [
        ("vm.run_nondet_unsafe(one, yes)", True),
        ("vm.run_nondet_unsafe(one, lambda r: 1)", False),
        ("vm.run_nondet_unsafe(one, fail)", False),
        ("vm.run_nondet_unsafe(fail, yes)", True),
        ("vm.run_nondet_unsafe(fail, fail)", False),
        ("vm.run_nondet_unsafe(fail, lambda r: r == gl.vm.UserError('boom'))", True),
        ("vm.run_nondet_unsafe(crash, lambda r: r == gl.vm.VMError('exit_code 1'))", True),
        ("vm.run_nondet(one, lambda r: r == gl.vm.Return(1))", True),
        ("vm.run_nondet(one, lambda r: 'yes')", False),
        ("vm.run_nondet(fail, yes)", False),
        ("vm.run_nondet(fail, fail)", True),
        ("vm.run_nondet(fail, fail_otherwise)", False),
        ("vm.run_nondet(fail, fail_otherwise, compare_user_errors=lambda a, b: True)", True),
        ("vm.run_nondet(fail, crash)", False),
        ("vm.run_nondet(crash, crash)", True),
        ("vm.run_nondet(crash, crash, compare_vm_errors=lambda a, b: False)", False),
        ("eq_principle.strict_eq(fail)", True),
        ("eq_principle.prompt_comparative(fail, 'alike')", True),
        ("eq_principle.prompt_non_comparative(fail, task='t', criteria='c')", True),
    ],
)
def test_votes(contract, direct_vm, block, agrees):
    c = contract(f"try: gl.{block}\nexcept gl.vm.UserError: pass\nself.n = 1", "n: u8", HELPERS)
    if agrees:
        c.run()
    else:
        with pytest.raises(ConsensusError), direct_vm.expect_revert():
            c.run()
    assert (c.n, direct_vm.run_validator()) == (int(agrees), agrees)


def test_a_failed_leaders_own_error_is_raised_with_the_vote(contract):
    with pytest.raises(ValueError, match="crashed") as caught:
        contract("gl.vm.run_nondet(crash, yes)", top=HELPERS).run()
    assert caught.value.__notes__ == ["A validator's vote on this failed run: disagree."]
    assert [entry.name for entry in caught.traceback if entry.path.name == "c1.py"] == [
        "run",
        "crash",
    ]


def test_a_crash_in_a_block_reaches_the_contract_without_its_text(contract, direct_vm):
    body = "try: gl.eq_principle.strict_eq(crash)\nexcept gl.vm.UserError as e: return e.message"
    assert contract(body, top=HELPERS).run() == "vm error: exit_code 1"
    for text in ("vm error: exit_code 1", "crashed"):
        with direct_vm.expect_revert(text):
            contract("gl.eq_principle.strict_eq(crash)", top=HELPERS).run()


def test_a_lost_consensus_shows_both_answers_and_keeps_only_the_value(contract, direct_vm):
    c = contract(
        """
        gl.advanced.emit_raw_event([], {})
        gl.get_contract_at(gl.message.sender_address).emit_transfer(value=1)
        gl.eq_principle.strict_eq(lambda: f"roll {random.getrandbits(32)}")
        """,
        top="import random",
        kind="write.payable",
    )
    direct_vm.value = 5
    with pytest.raises(ConsensusError, match=r"leader: +'roll \d+'\n +validator: 'roll \d+'"):
        c.run()
    assert (c.balance, direct_vm.events, direct_vm.messages) == (5, [], [])


def test_a_lost_consensus_shows_the_line_that_said_no(contract):
    c = contract("""
        def check(result):
            if result.calldata < 5:
                return False
            return True
        gl.vm.run_nondet(lambda: 3, check)
    """)
    with pytest.raises(ConsensusError, match=r"(?s)at c1.py:12:.*vote: +False from c1.py:10"):
        c.run()


def test_a_constructor_needs_consensus_too(deploy):
    with pytest.raises(ConsensusError):
        deploy(
            "class C(gl.Contract):\n    def __init__(self): gl.vm.run_nondet(int, lambda r: False)"
        )


@pytest.mark.parametrize(
    "block",
    [
        "prompt_comparative(lambda: str(random.random()), 'both are numbers')",
        "prompt_non_comparative(lambda: str(random.random()), task='Name it', criteria='numbers')",
    ],
)
def test_a_judge_mock_decides(contract, direct_vm, block):
    c = contract(f"gl.eq_principle.{block}", top="import random")
    direct_vm.mock_llm("Name it", "a number")
    direct_vm.mock_judge("numbers", True)
    c.run()
    direct_vm.clear_mocks()
    direct_vm.mock_llm("Name it", "a number")
    direct_vm.mock_judge("numbers", False)
    with pytest.raises(ConsensusError):
        c.run()
    assert current_run().take_notices() == {}


def test_without_a_mock_a_judge_wants_equal_answers_and_is_counted(contract):
    c = contract(
        "gl.eq_principle.prompt_comparative(lambda: arg and random.getrandbits(arg), 'alike')",
        top="import random",
    )
    c.run(0)
    assert current_run().take_notices() == {ASSUMED_VERDICT: 1}
    with pytest.raises(ConsensusError):
        c.run(64)


def test_run_validator_takes_another_result_error_or_block(contract, direct_vm):
    c = contract("""
        gl.vm.run_nondet_unsafe(lambda: 1, lambda r: r == gl.vm.Return(1))
        gl.vm.run_nondet_unsafe(lambda: 2, lambda r: r in (gl.vm.Return(2), gl.vm.UserError("x")))
    """)
    c.run()
    assert direct_vm.run_validator(leader_result=1) is False
    assert direct_vm.run_validator(leader_result=1, index=0) is True
    assert direct_vm.run_validator(leader_result=None, index=0) is False
    assert direct_vm.run_validator(leader_error=ValueError("x")) is True
    assert direct_vm.run_validator(leader_error=gl.vm.UserError("x")) is True
    with pytest.raises(IndexError, match="2 blocks"):
        direct_vm.run_validator(index=2)
    direct_vm.clear_validators()
    with pytest.raises(RuntimeError, match="No validator captured"):
        direct_vm.run_validator()


def test_a_validator_sees_its_own_transaction_later_on(
    contract, direct_vm, direct_alice, direct_bob
):
    direct_vm.sender = direct_alice
    contract("gl.eq_principle.strict_eq(lambda: gl.message.sender_address)").run()
    direct_vm.sender = direct_bob
    assert direct_vm.run_validator() is True


def test_a_principle_a_task_and_criteria_must_be_text(contract, direct_vm):
    direct_vm.mock_llm("", "answer")
    with pytest.raises(SystemError, match="criteria must be a str, not tuple"):
        contract("gl.eq_principle.prompt_non_comparative(str, task='t', criteria=('c',))").run()
    with pytest.raises(ConsensusError, match="principle must be a str, not tuple"):
        contract("gl.eq_principle.prompt_comparative(str, ('p',))").run()
