"""Honest answers that are put in another way."""

import pytest

ASK = 'answer = gl.nondet.exec_prompt("Judge", response_format="json")\n'
STRICT = {"block": "gl.eq_principle.strict_eq(leader)", "store": "self.verdict = result"}


def decide(bench, answer):
    escrow = bench.delivered()
    bench.vm.mock_llm("Judge", answer)
    escrow.judge()
    escrow.settle()


@pytest.mark.parametrize("v03", [False, True], ids=["v0.2", "v0.3"])
def test_the_text_false_taken_for_true(bench, v03):
    bench.write(leader=ASK + 'return "APPROVE" if answer["ok"] else "REJECT"', v03=v03, **STRICT)
    decide(bench, {"ok": False})

    assert bench.audit() == [("variation", "ok", "money")]
    [finding] = bench.findings
    assert 'answer["ok"]' in bench.line(finding)
    assert finding.value == "every node gets ok = 'false' for False"
    assert bench.failures == ["AssertionError"]

    mended = 'return "APPROVE" if answer["ok"] is True else "REJECT"'
    bench.write(leader=ASK + mended, v03=v03, **STRICT)
    assert bench.failure_of(finding) is None


@pytest.mark.parametrize(
    ("decision", "answer"),
    [
        ('"APPROVE" if answer["ok"] is True else "REJECT"', {"ok": True}),
        ('answer["say"] if answer["say"] in ("APPROVE", "NO") else "UNCLEAR"', {"say": "APPROVE"}),
    ],
)
def test_setting_a_variant_aside_is_the_contracts_choice(bench, decision, answer):
    bench.write(leader=f"{ASK}return {decision}", **STRICT)
    decide(bench, answer)

    assert bench.audit() == []
    assert bench.notes("refused") == list(answer)


def test_a_change_of_case_that_pays_the_other_party(bench):
    bench.write(leader=ASK + 'return answer["say"]', **STRICT)
    decide(bench, {"say": "APPROVE"})

    assert bench.audit() == [("variation", "say", "money")]


@pytest.mark.parametrize(
    ("choices", "found"),
    [("APPROVE or REJECT", [("variation", "say", "money")]), ("APPROVE | REJECT | UNCLEAR", [])],
    ids=["like a refusal", "like an undecided answer"],
)
def test_a_change_of_case_that_ends_as_another_choice(bench, choices, found):
    bench.write(leader=ASK.replace("Judge", f"Judge: {choices}") + 'return answer["say"]', **STRICT)
    decide(bench, {"say": "APPROVE"})

    assert bench.audit() == found


def test_a_choice_that_the_prompt_spells_is_a_note_if_no_money_moves(bench):
    ask = ASK.replace("Judge", "Judge: APPROVE or REJECT")
    bench.write(leader=ask + 'return answer["say"]', **STRICT)
    bench.vm.mock_llm("Judge", {"say": "APPROVE"})
    bench.delivered().judge()

    assert bench.audit() == []
    assert bench.notes("spelling") == ["say"]


def test_text_whose_form_the_validator_checks_is_not_prose(bench):
    bench.write(vote='theirs["reason"].startswith("It ") and theirs == own')
    bench.deal()

    assert bench.audit() == []
    assert bench.notes("refused") == ["reason"]


def test_a_mock_that_also_answers_in_json_mode_gets_no_preamble(bench):
    bench.write(
        leader=ASK + 'gl.nondet.exec_prompt("Judge again")\nreturn answer["say"].upper()', **STRICT
    )
    decide(bench, {"say": "APPROVE"})

    assert bench.audit() == []


def test_comparing_prose_loses_consensus(bench):
    bench.write(vote="theirs == own")
    bench.deal()

    assert bench.audit() == [("variation", "reason", "consensus")]
    assert bench.failures == ["ConsensusError"]


def test_unsorted_keys_lose_consensus_and_a_fence_crashes(bench):
    leader = 'return json.dumps(json.loads(gl.nondet.exec_prompt("Judge")))'
    bench.write(leader=leader, block=STRICT["block"], store="self.reason = result")
    decide(bench, {"a": "x", "b": "y"})

    found = bench.audit()
    assert ("variation", "(key order)", "consensus") in found
    crash = found.index(("variation", "(code fence)", "crash"))
    assert bench.line(bench.findings[crash]) == leader
    assert bench.failures[crash] == "JSONDecodeError"


@pytest.mark.parametrize(
    ("url", "found"),
    [
        ("https://example.com/today", [("variation", "(page)", "consensus")]),
        (f"https://example.com/{'ab' * 20}/README", []),
    ],
    ids=["a page", "a commit"],
)
def test_a_whole_page_under_strict_eq(bench, url, found):
    bench.write(leader=f"return gl.nondet.web.render({url!r})", **STRICT)
    bench.vm.mock_web("example", {"body": "All is well"})
    bench.delivered().judge()

    assert bench.audit() == found
