"""What a dishonest leader can get past a validator."""

import pytest

both_generations = pytest.mark.parametrize("v03", [False, True], ids=["v0.2", "v0.3"])
SAME_VERDICT = 'theirs["verdict"] == own["verdict"]'


@both_generations
def test_prose_and_a_tolerance_are_no_findings(bench, v03):
    bench.write(v03=v03)
    bench.deal()
    bench.deal(verdict="REJECT", score=20)

    assert bench.audit() == []
    assert (bench.notes("tolerance"), bench.notes("text")) == (["score"], ["reason"])
    assert [place.method for place in bench.summary.methods] == ["judge"]


@both_generations
def test_an_uncompared_verdict_moves_money_in_a_later_call(bench, v03):
    bench.write(vote='abs(theirs["score"] - own["score"]) <= 10', v03=v03)
    bench.deal()

    assert bench.audit() == [("leader", "verdict", "money")]
    [finding] = bench.findings
    assert (finding.file, finding.method) == ("contracts/escrow.py", "judge")
    assert bench.line(finding).startswith("return abs(")
    assert finding.value == "verdict = 'REJECT' for 'APPROVE'"
    assert finding.change == "bob is sent 100 less, alice is sent 100 more"
    assert bench.failures == ["AssertionError"]

    bench.write(v03=v03)
    assert bench.failure_of(finding) is None


@pytest.mark.parametrize(
    "check",
    ['0 <= theirs["score"] <= 100', 'theirs["score"] <= own["score"] + 10'],
    ids=["a range", "one side"],
)
def test_half_a_check_of_a_number_is_no_tolerance(bench, check):
    bench.write(vote=f"{SAME_VERDICT} and {check}")
    bench.deal()

    assert bench.audit() == [("leader", "score", "decision")]
    assert bench.findings[0].change == "Escrow.score is 0, not 80"


def test_a_tolerance_holds_beside_a_field_that_is_derived_from_the_number(bench):
    leader = """
        score = int(gl.nondet.exec_prompt("Judge"))
        return {"score": score, "tens": score // 10}
    """
    vote = 'theirs["tens"] == theirs["score"] // 10 and abs(theirs["score"] - own["score"]) <= 10'
    bench.write(leader=leader, vote=vote, store='self.score = result["score"]')
    for score in ("85", "78"):
        bench.vm.mock_llm("Judge", score, replace=True)
        bench.delivered().judge()

    assert bench.audit() == []
    assert bench.notes("tolerance") == ["score"]


def test_a_default_that_gets_round_the_tolerance(bench):
    vote = f'{SAME_VERDICT} and abs(theirs.get("score", own["score"]) - own["score"]) <= 10'
    bench.write(vote=vote, store='self.score = result.get("score", 0)')
    bench.deal()

    assert bench.audit() == [("leader", "score", "decision")]
    assert bench.findings[0].value == "score = (missing) for 80"


@pytest.mark.parametrize(
    ("check", "found"),
    [
        ('(own["verdict"] == "REJECT" or theirs["grade"] == own["grade"])', []),
        ("True", [("leader", "grade", "decision")]),
    ],
    ids=["where it matters", "never"],
)
def test_a_stored_choice_that_is_compared(bench, check, found):
    bench.write(
        leader='return {"verdict": gl.nondet.exec_prompt("Judge").upper(), "grade": "GOOD"}',
        vote=f"{SAME_VERDICT} and {check}",
        store='self.verdict, self.terms = result["verdict"], result["grade"]',
    )
    for verdict in ("APPROVE", "REJECT"):
        bench.vm.mock_llm("Judge", verdict, replace=True)
        bench.delivered().judge()

    assert bench.audit() == found


@pytest.mark.parametrize(
    ("vote", "store", "found"),
    [
        ('(theirs == "APPROVE") == (own == "APPROVE")', "result", []),
        (
            '(theirs == "APPROVE") == (own == "APPROVE")',
            '"APPROVE" if result == "FAIR" else result',
            [("leader", "(result)", "money")],
        ),
        ("abs(GRADES.index(theirs) - GRADES.index(own)) <= 1", "result", []),
        (
            'theirs in ("FAIR", "POOR") and bool(own)',
            "result",
            [("leader", "(result)", "decision")],
        ),
    ],
    ids=["a group", "a group that pays otherwise", "a distance", "no comparison"],
)
def test_choices_that_the_validator_treats_as_equal(bench, vote, store, found):
    bench.write(
        top='GRADES = "APPROVE", "FAIR", "POOR"',
        leader='return gl.nondet.exec_prompt("Judge").upper()',
        vote=f"theirs in GRADES and {vote}",
        store=f"self.verdict = {store}",
    )
    escrow = bench.delivered()
    bench.vm.mock_llm("Judge", "POOR")
    escrow.judge()
    escrow.settle()

    assert bench.audit() == found


def test_a_tolerance_of_one_on_a_count_that_is_clamped(bench):
    leader = 'return {"sources": min(2, int(gl.nondet.exec_prompt("Judge")))}'
    vote = 'abs(theirs["sources"] - own["sources"]) <= 1'
    bench.write(leader=leader, vote=vote, store='self.score = result["sources"]')
    bench.vm.mock_llm("Judge", "0")
    bench.delivered().judge()

    assert bench.audit() == []
    assert bench.notes("tolerance") == ["sources"]


def test_a_tolerance_inside_a_long_condition(bench):
    validator = """
        theirs, own = result.calldata, leader()
        return (
            theirs["verdict"] == own["verdict"]
            and abs(theirs["score"] - own["score"]) <= 10
            and isinstance(theirs["verdict"], str)
        )
    """
    bench.write(
        leader='return {"verdict": gl.nondet.exec_prompt("Judge").upper(), "score": 0}',
        validator=validator,
        store='self.score = result["score"]',
    )
    bench.vm.mock_llm("Judge", "REJECT")
    bench.delivered().judge()

    assert bench.audit() == []
    assert bench.notes("tolerance") == ["score"]


def test_stored_details_beside_a_compared_verdict(bench):
    bench.write(
        leader='return {"verdict": gl.nondet.exec_prompt("Judge").upper(), "parts": [{"ok": 1}]}',
        vote=SAME_VERDICT,
        store="self.terms = json.dumps(result)",
    )
    bench.vm.mock_llm("Judge", "APPROVE")
    bench.delivered().judge()

    assert bench.audit() == []
    assert bench.notes("secondary") == ["parts.*.ok"]


def test_a_validator_that_asks_nothing_is_one_finding(bench):
    # Only another test's whole result fits this check.
    shape = 'return (result.calldata["verdict"], result.calldata["score"]) in SHAPES'
    bench.write(validator=shape, top='SHAPES = [("APPROVE", 80), ("REJECT", 20)]')
    bench.deal()
    bench.deal(verdict="REJECT", score=20)

    assert bench.audit() == [("leader", "verdict", "money")]
    assert bench.findings[0].is_blind


@both_generations
@pytest.mark.parametrize("on_error", ["True", "isinstance(result, gl.vm.VMError)"])
def test_a_made_up_failure(bench, on_error, v03):
    bench.write(on_error=on_error, v03=v03)
    bench.deal()

    assert bench.audit() == [("leader", "(error)", "decision")]
    assert bench.failures == ["AssertionError"]


def test_a_refusal_can_be_turned_into_a_success(bench):
    refusing = 'if result["verdict"] != "APPROVE":\n    raise gl.vm.UserError("no")\n'
    bench.write(vote='own["score"] == theirs["score"]', store=refusing + 'self.verdict = "APPROVE"')
    escrow = bench.delivered()
    bench.vm.mock_llm("Judge", bench.answer(verdict="REJECT"))
    with bench.vm.expect_revert("no"):
        escrow.judge()

    assert bench.audit() == [("leader", "verdict", "decision")]


def test_json_in_a_string_is_opened_in_results_and_in_storage(bench):
    bench.write(
        leader='return gl.nondet.exec_prompt("Judge")',
        vote="bool(own)",
        store='self.reason = json.dumps({"case": [result]})',
    )
    escrow = bench.delivered()
    bench.vm.mock_llm("Judge", {"won": True, "confidence": 90})
    escrow.judge()

    assert bench.audit() == [("leader", "won", "decision")]
    assert bench.findings[0].change == "Escrow.reason['case'][0]['won'] is False, not True"


def test_a_dataclass_as_the_result(bench):
    bench.write(
        top="@dataclass\nclass Ruling:\n    verdict: str\n    items: list",
        leader='return Ruling(gl.nondet.exec_prompt("Judge").upper(), [])',
        vote='theirs["items"] == own.items',
        store='self.verdict = result["verdict"]',
    )
    escrow = bench.delivered()
    bench.vm.mock_llm("Judge", "APPROVE")
    escrow.judge()

    assert bench.audit() == [("leader", "verdict", "decision")]


def test_what_rests_on_a_judge_is_listed_and_no_finding(bench):
    bench.write(block='gl.eq_principle.prompt_comparative(leader, "The verdict must match")')
    bench.deal()

    assert bench.audit() == []
    judged = {note.field: note.remark for note in bench.summary.notes if note.kind == "judged"}
    assert judged == {"verdict": "", "score": "which the judge is not told of"}


def test_a_validator_that_asks_its_own_model_about_the_result_is_a_judge(bench):
    bench.write(validator='return gl.nondet.exec_prompt(f"Fair? {result.calldata}") == "1"')
    bench.vm.mock_llm("Fair", "1")
    bench.deal()

    assert bench.audit() == []
    assert "verdict" in bench.notes("judged")
