import pytest

from chainjig.core.errors import InputError
from chainjig.core.run import current_run
from chainjig.genlayer import MockNotFoundError, TimeLimitError
from gltest import get_default_account, get_gl_client, get_validator_factory
from gltest.assertions import tx_execution_failed, tx_execution_succeeded

pytestmark = pytest.mark.usefixtures("embedded")


def rounds(receipt):
    history = get_gl_client().get_transaction(receipt["hash"])["consensus_history"]
    return [held["consensus_round"] for held in history["consensus_results"]]


def votes(receipt):
    return "".join(vote[0] for vote in receipt["consensus_data"]["votes"].values())


@pytest.mark.parametrize(
    ("answers", "status", "cast", "count", "kept"),
    [
        ("aaaaa", "ACCEPTED", "aaaaa", 1, ["a"]),
        ("aaabb", "ACCEPTED", "aaadd", 1, ["a"]),
        ("baaaaa", "ACCEPTED", "aaaaa", 2, ["a"]),
        ("abcdefgh", "UNDETERMINED", "adddd", 4, []),
        # Half is no majority.
        ("abab", "UNDETERMINED", "adad", 1, []),
        ("a", "ACCEPTED", "a", 1, ["a"]),
        ("-aaaa", "LEADER_TIMEOUT", "", 1, []),
        ("aaa--", "ACCEPTED", "aaatt", 1, ["a"]),
        ("aa---", "VALIDATORS_TIMEOUT", "aattt", 1, []),
        ("a---a", "VALIDATORS_TIMEOUT", "attti", 1, []),
    ],
)
def test_votes_decide(oracle, saying, answers, status, cast, count, kept):
    contract = oracle().deploy()
    context = saying(*(None if answer == "-" else answer for answer in answers))
    receipt = contract.ask(args=["?"]).transact(transaction_context=context)
    assert (receipt["status_name"], votes(receipt), len(rounds(receipt))) == (status, cast, count)
    assert contract.all().call() == kept
    final = get_gl_client().wait_for_transaction_receipt(receipt["hash"], "FINALIZED")
    assert final["status_name"] == "FINALIZED"
    assert tx_execution_succeeded(receipt) is tx_execution_succeeded(final) is bool(kept)


def test_rotations_and_appeals_stop_at_the_limit_or_with_the_last_validator(oracle, saying):
    ask, six = oracle().deploy().ask, saying(*"baaaaa")
    stuck = ask(args=["?"]).transact(consensus_max_rotations=0, transaction_context=six)
    assert rounds(stuck) == ["Undetermined"]
    moved = ask(args=["?"]).transact(transaction_context=six)
    assert rounds(moved) == ["Leader Rotation", "Accepted"]
    assert rounds(ask(args=["?"]).transact(transaction_context=saying(*"baaaa"))) == rounds(stuck)
    with pytest.raises(InputError, match="Studio drops this appeal, as all 6"):
        get_gl_client().appeal_transaction(moved["hash"])


@pytest.mark.parametrize(("answers", "reported"), [("aaaaa", False), ("aaaab", True)])
def test_an_outcome_that_depends_on_the_leader_is_reported(oracle, saying, answers, reported):
    oracle().deploy().ask(args=["?"]).transact(transaction_context=saying(*answers))
    assert ("draws the leader at random" in str(current_run().take_notices())) is reported


def test_no_mock_answers_an_empty_prompt(oracle, saying):
    receipt = oracle().deploy().ask(args=[" \n"]).transact(transaction_context=saying(*"aaaaa"))
    assert tx_execution_failed(receipt, match_std_err="EMPTY_PROMPT")


@pytest.mark.parametrize("mock", ["yes", '```json\n{"a": 1}\n```'])
def test_the_mock_of_a_json_prompt_must_parse(factory, saying, mock):
    contract = factory("""
        @gl.public.write
        def ask(self):
            gl.eq_principle.strict_eq(lambda: gl.nondet.exec_prompt("?", response_format="json"))
    """).deploy()
    with pytest.raises(InputError, match="Studio would fail to parse"):
        contract.ask().transact(transaction_context=saying(mock))
    assert tx_execution_succeeded(contract.ask().transact(transaction_context=saying('{"a": 1}')))


def test_the_largest_stake_leads(oracle, saying):
    contract, context = oracle().deploy(), saying(*"aab")
    context["validators"][2]["stake"] = 100
    receipt = contract.ask(args=["?"]).transact(
        consensus_max_rotations=0, transaction_context=context
    )
    assert votes(receipt) == "add"


def test_a_failed_consensus_prints_who_voted_what(any_network, oracle, saying, capsys):
    receipt = oracle().deploy().ask(args=["?"])
    receipt.transact(
        consensus_max_rotations=0, transaction_context=saying("a", "b", "b", None, "a")
    )
    assert capsys.readouterr().err.splitlines() == [
        "No consensus on Oracle.ask: UNDETERMINED after 1 round, so its storage did not change.",
        "Round 1, on the block at contracts/oracle.py:9:",
        "  node        vote      answers",
        "  1 (leader)  proposes  #1       got 'a'",
        "  1           agree     #1",
        "  2           disagree  #2       got 'b'",
        "  3           disagree  #2       got 'b'",
        "  4           timeout   -        it was mocked to time out",
        "  5           agree     #1",
        "Answers:",
        "  #1  llm, mock: a",
        "  #2  llm, mock: b",
    ]


def test_an_agreed_error_is_accepted_and_changes_nothing(factory):
    contract = factory("""
        n: u8
        @gl.public.write
        def fail(self):
            self.n = 1
            gl.trace("only in the log")
            raise gl.vm.UserError("no way")
        @gl.public.view
        def get(self): return self.n
    """).deploy()
    receipt = contract.fail().transact()
    leader = receipt["consensus_data"]["leader_receipt"][0]
    assert (receipt["status_name"], leader["execution_result"]) == ("ACCEPTED", "ERROR")
    assert leader["result"] == {"status": "rollback", "payload": "no way"}
    assert (leader["genvm_result"]["stderr"], contract.get().call()) == ("", 0)
    assert tx_execution_failed(receipt, match_std_err="no way")


def test_each_judge_has_its_own_verdict_and_none_is_assumed(oracle):
    contract, create = oracle().deploy(), get_validator_factory().create_mock_validator

    def compare(*tables):
        prompts = {"nondet_exec_prompt": {"": "same"}}
        judges = [create(prompts | {"eq_principle_prompt_comparative": table}) for table in tables]
        return contract.compare(args=["?"]).transact(
            0, 0, transaction_context={"validators": judges}
        )

    assert votes(compare({"values": True}, {"values": False}, {"": False})) == "add"
    with pytest.raises(
        MockNotFoundError, match="Validator 2 has no mock under eq_principle_prompt_c"
    ):
        compare({"values": True}, {})


def test_a_missing_answer_changes_nothing_whatever_the_contract_catches(factory):
    contract = factory("""
        @gl.public.write.payable
        def run(self):
            def fetch():
                try:
                    return gl.nondet.web.get("https://example.com/").status
                except Exception:
                    return 0
            gl.eq_principle.strict_eq(fetch)
    """).deploy()
    client, sender = get_gl_client(), get_default_account().address
    before = client.get_balance(sender), client.get_current_nonce(sender)
    with pytest.raises(MockNotFoundError, match=r"GET https://example.com/"):
        contract.run().transact(value=5)
    assert (client.get_balance(sender), client.get_current_nonce(sender)) == before


def test_keys_that_both_match_take_the_longest_and_are_reported(oracle):
    mocks = {"nondet_exec_prompt": {"": "none", "rain": "short", "rain today": "long"}}
    contract = oracle().deploy()
    context = {"validators": [get_validator_factory().create_mock_validator(mocks)]}
    for question in "snow?", "rain?":
        contract.ask(args=[question]).transact(transaction_context=context)
    assert current_run().take_notices() == {}
    contract.ask(args=["rain today?"]).transact(transaction_context=context)
    assert contract.all().call() == ["none", "short", "long"]
    assert "a real Studio may take either" in str(current_run().take_notices())


def test_endless_loops_time_out(factory):
    contract = factory("""
        def spin(self):
            while True: pass
        @gl.public.write
        def leader(self): self.spin()
        @gl.public.write
        def validators(self): gl.vm.run_nondet_unsafe(lambda: 1, lambda _: self.spin())
        @gl.public.view
        def read(self): self.spin()
    """).deploy()
    get_gl_client().provider.make_request("chainjig_setTimeLimit", [0.02])
    assert contract.leader().transact()["status_name"] == "LEADER_TIMEOUT"
    with pytest.raises(TimeLimitError, match="chainjig_setTimeLimit"):
        contract.read().call()
    receipt = contract.validators().transact()
    assert (receipt["status_name"], votes(receipt)) == ("VALIDATORS_TIMEOUT", "tttii")


def test_leader_only_skips_the_vote_and_the_window(start_run, oracle, saying):
    start_run(leader_only=True)
    contract = oracle().deploy()
    receipt = contract.ask(args=["?"]).transact(transaction_context=saying(*"abcde"))
    assert (receipt["status_name"], votes(receipt)) == ("FINALIZED", "a")
    assert tx_execution_succeeded(receipt)
    assert contract.all().call("latest-final") == ["a"]


def test_runs_are_repeatable_whatever_ran_before(start_run, factory):
    from chainjig.core.run import Scope
    from gltest import create_account

    dice = """
        @gl.public.write
        def roll(self): return gl.vm.run_nondet_unsafe(random.random().hex, lambda _: True), \\
            gl.vm.run_nondet_unsafe(lambda: random.getrandbits(64), lambda _: True)
    """

    def play(run, label):
        run.scope = Scope(label)
        contract = factory(dice, top="import random").deploy()
        leader = contract.roll().transact()["consensus_data"]["leader_receipt"][0]
        return contract.address, create_account().address, leader["result"]["payload"]["readable"]

    alone, run = play(start_run(), "b"), start_run()
    other = play(run, "a")
    assert play(run, "b") == alone
    assert not set(other) & set(alone)
    assert not set(play(run, "b")[:2]) & set(alone)


class TestAppeals:
    def test_failed_appeals_grow_and_change_nothing(self, any_network, oracle, saying):
        contract = oracle().deploy()
        receipt = contract.ask(args=["?"]).transact(transaction_context=saying(*"a" * 40))
        totals = []
        for _ in range(3):
            receipt = contract.appeal(receipt["tx_id"])
            totals.append(len(votes(receipt)))
        assert totals == [12, 18, 28]
        assert rounds(receipt) == ["Accepted", *["Validator Appeal Failed"] * 3]
        assert (tx_execution_succeeded(receipt), contract.all().call()) == (True, ["a"])

    def test_a_won_appeal_runs_it_and_later_ones_again(self, any_network, oracle, saying):
        contract, other = oracle().deploy(), oracle().deploy()
        contract.note(args=["before"]).transact()
        wrong = contract.ask(args=["?"]).transact(7, transaction_context=saying(*"aaaaabbbbbbb"))
        other.note(args=["elsewhere"]).transact()
        later = contract.note(args=["after"]).transact()
        assert contract.all().call() == ["before", "a", "after"]

        receipt = contract.appeal(wrong["tx_id"])
        assert rounds(receipt) == ["Accepted", "Validator Appeal Successful", "Accepted"]
        assert (tx_execution_succeeded(receipt), len(votes(receipt))) == (True, 11)
        assert (contract.all().call(), other.all().call()) == (
            ["before", "b", "after"],
            ["elsewhere"],
        )
        client = get_gl_client()
        assert rounds(client.get_transaction(later["tx_id"])) == ["Accepted", "Accepted"]
        assert client.get_balance(contract.address) == 7
        client.wait_for_transaction_receipt(wrong["tx_id"], "FINALIZED")
        assert contract.all().call("latest-final") == ["before", "b"]

    @pytest.mark.parametrize(
        ("answers", "last", "kept"),
        [
            ("abcde" + "f" * 7, "Leader Appeal Successful", ["f", "after"]),
            ("abcdefghijkl", "Leader Appeal Failed", ["after"]),
            ("-aaaaa", "Leader Timeout Appeal Successful", ["a", "after"]),
            ("aa---" + "a" * 7, "Accepted", ["a", "after"]),
            ("aa---" + "-" * 7, "Validators Timeout Appeal Failed", ["after"]),
        ],
    )
    def test_no_decision_can_be_appealed(self, oracle, saying, answers, last, kept):
        contract = oracle().deploy()
        context = saying(*(None if answer == "-" else answer for answer in answers))
        receipt = contract.ask(args=["?"]).transact(0, 0, transaction_context=context)
        contract.note(args=["after"]).transact()
        receipt = contract.appeal(receipt["tx_id"])
        assert (rounds(receipt)[-1], contract.all().call()) == (last, kept)
        assert tx_execution_succeeded(receipt) is (len(kept) == 2)

    def test_an_overturned_deploy_leaves_no_contract(self, factory, saying):
        fussy = factory("""
            def __init__(self):
                assert gl.eq_principle.strict_eq(lambda: gl.nondet.exec_prompt("?")) == "a"
            @gl.public.view
            def get(self): return 1
        """)
        receipt = fussy.deploy_contract_tx(transaction_context=saying(*"aaaaabbbbbbb"))
        contract = fussy.build_contract(receipt["data"]["contract_address"])
        assert contract.get().call() == 1
        assert tx_execution_failed(contract.appeal(receipt["tx_id"]))
        with pytest.raises(FileNotFoundError, match="its deploy failed: raised AssertionError"):
            contract.get().call()

    def test_a_final_transaction_cannot_be_appealed(self, oracle):
        contract = oracle().deploy()
        receipt = contract.note(args=["x"]).transact(wait_transaction_status="FINALIZED")
        with pytest.raises(ValueError, match="is FINALIZED, so it cannot be appealed"):
            contract.appeal(receipt["tx_id"])
