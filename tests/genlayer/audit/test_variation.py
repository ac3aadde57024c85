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
