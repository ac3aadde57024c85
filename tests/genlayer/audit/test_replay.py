"""However a test came by its chain and its answers, the audit replays it, and asks nobody."""

import itertools

from chainjig.genlayer import Address
from gltest.direct import create_address

CARELESS = 'abs(theirs["score"] - own["score"]) <= 10'
FOUND = [("leader", "verdict", "money")]


def test_each_branch_from_a_snapshot_is_replayed(bench):
    bench.write(vote=CARELESS)
    escrow = bench.delivered()
    bench.vm.mock_llm("Judge", bench.answer())
    snapshot = bench.vm.snapshot()
    escrow.judge()
    escrow.settle()
    bench.vm.revert(snapshot)
    escrow.deliver("Something else")

    assert bench.audit() == FOUND
    assert "Something else" not in bench.findings[0].test


def test_what_the_test_did_to_storage_and_balances_is_done_again(bench):
    store = 'self.verdict = result["verdict"] if self.notes["new"][0] == "x" else ""'
    bench.write(vote=CARELESS, store=f'assert "old" not in self.notes\n{store}')
    escrow = bench.delivered()
    escrow.notes["old"] = ["a", "b"]
    escrow.deliver("More")
    del escrow.notes["old"]
    escrow.notes["new"] = ["x"]
    escrow.worker = Address(create_address("charlie"))
    bench.vm.deal(escrow, 700)
    bench.vm.mock_llm("Judge", bench.answer())
    escrow.judge()
    escrow.settle()

    assert bench.audit() == FOUND
    assert bench.findings[0].change.startswith("charlie is sent 700 less")
    assert (bench.summary.skipped, bench.failures) == ([], ["AssertionError"])


def test_a_function_mock_is_not_called_again(bench):
    bench.write(vote=CARELESS)
    calls = []

    def answer(prompt):
        calls.append(prompt)
        return bench.answer(score=80 + len(calls))

    escrow = bench.delivered()
    bench.vm.mock_llm("Judge", answer)
    escrow.judge()
    escrow.settle()
    calls.clear()

    assert bench.audit() == FOUND
    assert calls == []


def test_views_of_other_contracts_answer_as_they_did(bench):
    view = f"gl.get_contract_at(Address('0x{'11' * 20}')).view()"
    store = f'self.verdict = result["verdict"] if {view}.rate(1) < {view}.rate(2) else ""'
    bench.write(vote=CARELESS, store=store)
    bench.vm.mock_view("11" * 20, "rate", lambda number: number * 10)
    bench.deal()

    assert bench.audit() == FOUND
    assert (bench.summary.skipped, bench.failures) == ([], ["AssertionError"])


def test_real_answers_are_replayed_with_no_request(bench, site, start_run):
    pages = site(lambda request: (200, {}, "APPROVE"))
    # The validator goes to a second URL only for a result that it doubts.
    doubt = f'theirs == own or gl.nondet.web.get("{pages.url}/appeal").status == 200'
    fetch = f'return gl.nondet.web.get("{pages.url}/verdict").body.decode()'
    bench.write(leader=fetch, vote=doubt, store="self.verdict = result")
    for mode in ("record", "replay", "live"):
        start_run(nondet=mode)
        bench.delivered().judge()
    assert pages.requests
    pages.requests.clear()

    assert bench.audit() == []
    assert (pages.requests, bench.summary.unreached) == ([], [])
    [skipped] = bench.summary.skipped
    assert skipped.subject == "contracts/escrow.py::judge"
    assert "no mock" in skipped.reason


def test_a_test_that_does_not_replay_is_listed_with_its_block(bench):
    ask = 'gl.nondet.exec_prompt("Judge")'
    bench.write(leader=f"return {ask} + {ask}", vote="True", store="self.reason = result")
    numbers = itertools.count()
    bench.vm.mock_llm("Judge", lambda prompt: str(next(numbers)))
    bench.delivered().judge()

    assert bench.audit() == []
    [skipped], [block] = bench.summary.skipped, bench.summary.unreached
    assert skipped.reason == "judge ends otherwise when it is replayed"
    assert "run_nondet_unsafe" in bench.line(block)


def test_a_contract_that_no_test_deploys_has_its_blocks_listed(bench, project):
    bench.write()
    project("contracts/other.py", bench.path.read_text())
    project("contracts/tests/helper.py", bench.path.read_text())
    bench.deal()

    bench.audit()
    assert [(block.file, block.method) for block in bench.summary.unreached] == [
        ("contracts/other.py", "judge")
    ]


def test_a_generated_copy_is_reported_as_the_file_that_ships(bench, tmp_path_factory, project):
    bench.write(vote=CARELESS)
    copy = tmp_path_factory.mktemp("build") / "built.py"
    copy.write_text(bench.path.read_text().replace("import json\n", "import json\nBUILT = 1\n"))
    project("build/escrow.py", copy.read_text())
    escrow = bench.delivered(copy)
    bench.vm.mock_llm("Judge", bench.answer())
    escrow.judge()
    copy.unlink()

    bench.audit()
    [finding] = bench.findings
    assert (finding.file, bench.line(finding)) == ("contracts/escrow.py", f"return {CARELESS}")
    assert (bench.summary.unreached, bench.failures) == ([], ["AssertionError"])


def test_a_users_text_stays_text_and_a_key_is_hidden(bench):
    key = "sk-9f8e7d6c5b4a39281706"
    fetch = f'gl.nondet.web.get("https://example.com/?api_key={key}")\n'
    bench.write(
        vote=CARELESS,
        leader=fetch + 'return {"verdict": "APPROVE", "score": 1}',
        store="self.verdict = result['verdict']",
    )
    escrow = bench.delivered()
    escrow.deliver(f"'''\n\"\"\"\\ \x1b[2J {key} def test(")
    bench.vm.mock_web("example", {"body": b"\xff"})
    escrow.judge()

    assert bench.audit() == [("leader", "verdict", "decision")]
    assert bench.failures == ["AssertionError"]
    assert key not in bench.findings[0].test
    assert "\x1b" not in bench.findings[0].test
