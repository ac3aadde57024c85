"""Who votes in direct mode, on what storage, and what it takes to win."""

import pytest

from chainjig import InputError
from chainjig.core.run import current_run
from chainjig.genlayer import ConsensusError, MockNotFoundError
from chainjig.genlayer.vm.votes import LEADER_MATTERS

ASK = "return gl.eq_principle.strict_eq(lambda: gl.nondet.exec_prompt('Well?'))"
GET = "return gl.eq_principle.strict_eq(lambda: gl.nondet.web.get('https://a.example').body)"
UP, DOWN = {"body": "up"}, {"body": "down"}


class TestChance:
    @pytest.mark.parametrize(
        "block",
        [
            "gl.eq_principle.strict_eq(lambda: random.getrandbits(1))",
            "gl.eq_principle.strict_eq(lambda: os.urandom(1)[0] % 3)",
            "gl.vm.run_nondet_unsafe(lambda: 1, lambda _: random.random() < 0.4)",
            "gl.vm.run_nondet_unsafe(lambda: random.randrange(3), lambda led: led.calldata == 0)",
        ],
    )
    def test_a_block_never_passes_by_luck(self, contract, block):
        dice = contract(block, top="import os, random")
        for _ in range(10):
            with pytest.raises(ConsensusError):
                dice.run()

    def test_a_block_that_most_accept_passes(self, contract):
        block = "gl.vm.run_nondet_unsafe(lambda: 1, lambda _: random.random() < 0.85)"
        dice = contract(f"return {block}", top="import random")
        assert [dice.run() for _ in range(10)] == [1] * 10

    def test_a_lucky_revert_is_no_revert(self, contract):
        dice = contract(
            "assert gl.eq_principle.strict_eq(lambda: random.getrandbits(32)) < 0",
            top="import random",
        )
        with pytest.raises(ConsensusError, match=r"random bytes, and 0 of \d+ tries agreed"):
            dice.run()


class TestAnswersForEachNode:
    @pytest.mark.parametrize("validators", ["y", "yn", "nnyy", "nnyyy"])
    def test_a_majority_counts_the_leader(self, contract, direct_vm, validators):
        direct_vm.mock_llm("Well", leader="y", validators=list(validators))
        assert contract(ASK).run() == "y"
        assert (LEADER_MATTERS in current_run().take_notices()) is ("n" in validators)

    @pytest.mark.parametrize("validators", ["n", "ynn", "ynnn", "yynnn"])
    def test_half_is_no_majority(self, contract, direct_vm, validators):
        direct_vm.mock_llm("Well", leader="y", validators=list(validators))
        who = f"{validators.count('n')} of {len(validators) + 1} validators"
        with pytest.raises(ConsensusError, match=rf"(?s){who} disagreed.*validator: 'n'"):
            contract(ASK).run()

    def test_a_node_must_accept_every_block(self, contract, direct_vm):
        direct_vm.mock_llm("Well", "y", validators=[*"nnyy"])
        direct_vm.mock_web("example", UP, validators=[UP, UP, DOWN, DOWN])
        with pytest.raises(ConsensusError, match="4 of 5"):
            contract(f"{ASK.removeprefix('return ')}\n{GET}").run()

    def test_a_function_is_asked_by_five_and_a_plain_answer_by_one(self, contract, direct_vm):
        answers = iter("yynnnn")
        direct_vm.mock_llm("Well", lambda prompt: next(answers, "n"))
        with pytest.raises(ConsensusError, match="4 of 5"):
            contract(ASK).run()
        direct_vm.mock_llm("Well", "y", replace=True)
        direct_vm.mock_view(bytes(20), "count", lambda: 1)
        with pytest.raises(ConsensusError, match="a validator with the same mocks"):
            contract(
                "gl.get_contract_at(Address(bytes(20))).view().count()\n"
                "gl.vm.run_nondet_unsafe(lambda: gl.nondet.exec_prompt('Well?'), lambda _: False)"
            ).run()

    def test_an_outage_of_the_leader_alone_is_outvoted(self, contract, direct_vm):
        direct_vm.mock_web("example", UP, leader=TimeoutError("down"))
        with pytest.raises(ConsensusError, match="validator: b'up'"), direct_vm.expect_revert():
            contract(GET).run()

    def test_a_failure_that_any_leader_would_have_stands(self, contract, direct_vm):
        direct_vm.mock_llm("Well", lambda prompt: "y")
        leader = "lambda: int(gl.nondet.exec_prompt('Well?'))"
        with direct_vm.expect_revert("invalid literal"):
            contract(f"gl.vm.run_nondet_unsafe({leader}, lambda _: False)").run()

    def test_a_model_can_fail(self, contract, direct_vm):
        direct_vm.mock_llm("Well", error="overloaded")
        with direct_vm.expect_revert("overloaded"):
            contract(ASK).run()

    def test_run_validator_is_the_first_validator(self, contract, direct_vm):
        direct_vm.mock_llm("Well", "y", validators=[*"nyyy"])
        contract(ASK).run()
        assert (direct_vm.run_validator(), direct_vm.blocks[0].run_leader()) == (False, "n")

    @pytest.mark.parametrize(
        ("options", "problem"),
        [
            ({"leader": {}}, "no answer for the validators"),
            ({"validators": [{}]}, "no answer for the leader"),
            ({"leader": {}, "validators": []}, "takes a list"),
            ({"leader": {}, "validators": {"body": ""}}, "takes a list"),
            ({"error": "x", "leader": {}, "validators": [{}]}, "no node gets"),
            ({"leader": {}, "validators": [{"method": "POST"}]}, "different methods"),
        ],
    )
    def test_bad_input(self, direct_vm, options, problem):
        with pytest.raises(InputError, match=problem):
            direct_vm.mock_web("example", **options)


def test_strict_mocks_wants_a_verdict(contract, direct_vm):
    judged = contract("return gl.eq_principle.prompt_comparative(lambda: 1, 'alike') // arg")
    direct_vm.strict_mocks = True
    for divisor in 1, 0:
        with pytest.raises(MockNotFoundError, match=r"mock_judge\(pattern, verdict\)"):
            judged.run(divisor)
    direct_vm.mock_judge("alike", True)
    assert judged.run(1) == 1


@pytest.mark.parametrize("v03", [False, True])
def test_every_vote_sees_the_storage_that_the_block_saw(contract, direct_vm, v03):
    c = contract(
        """
        self.index.pop("a", None)
        self.index[arg] = "new"
        self.index["a"] = arg
        seen = gl.eq_principle.strict_eq(lambda: dict(self.index))
        del self.index[arg]
        self.index["a"] = "later"
        assert arg != "fails"
        return seen
        """,
        "index: gl.storage.TreeMap[str, str]" if v03 else "index: TreeMap[str, str]",
        v03=v03,
    )
    assert c.run("x") == {"a": "x", "x": "new"}
    with direct_vm.expect_revert():
        c.run("fails")
    c.run("y")
    assert [block.run_validator() for block in direct_vm.blocks] == [True] * 3
    assert [block.run_leader()["a"] for block in direct_vm.blocks] == ["x", "fails", "y"]
    assert dict(c.index) == {"a": "later"}
    assert ("Detected pickling storage class" in str(current_run().take_notices())) is not v03


def test_a_block_that_captures_nothing_sees_the_root_as_it_was(deploy):
    c = deploy("""
        class C(gl.Contract):
            seen: u8

            def __init__(self):
                upgraders = lambda: gl.storage.Root.get().upgraders.get()
                upgraders().append(self.address)
                self.seen = gl.eq_principle.strict_eq(lambda: len(upgraders()))
                upgraders().append(gl.message.sender_address)
    """)
    assert c.seen == 1
