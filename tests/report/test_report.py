"""`--chain-report`, as JSON and as a page in a real browser."""

import json

import pytest
from playwright.sync_api import expect

from chainjig.core.trace import Chart, TraceNode
from chainjig.report import document
from chainjig.report.mutants import MutationSummary
from chainjig.report.page import render_page
from chainjig.report.record import Record, Results


def last_call(test):
    return test["chains"][0]["calls"][-1]


def line_of(reported, call):
    return reported.data["sources"][call["file"]]["text"].split("\n")[call["line"] - 1]


@pytest.fixture
def page(reported, open_page):
    return open_page(reported.root / "out/run.html")


def test_the_json_has_each_tests_outcome_calls_and_votes(reported):
    data, tests = reported.data, reported.tests
    assert (data["format"], data["exit_status"]) == (1, 1)
    assert "chain report: out/run.json, out/run.html" in reported.output
    assert "calls of " not in reported.output
    assert [tests[name]["outcome"] for name in ("test_paid", "test_refused")] == [
        "passed",
        "failed",
    ]
    assert tests["test_skipped"]["message"] == "not today"
    assert [vote["vote"] for vote in last_call(tests["test_paid"])["votes"]] == ["agree"] * 3
    assert last_call(tests["test_outvoted"])["votes"][1:] == [
        {"voter": f"validator {n}", "vote": "disagree", "own_answer": "= False"} for n in (1, 2)
    ]
    assert "The task is not done" in line_of(reported, last_call(tests["test_refused"]))
    credit = next(c for c in last_call(tests["test_bounce"])["children"] if "failed" in c)
    assert "WalletClosed" in line_of(reported, credit)


def test_the_json_has_the_workers_coverage_and_costs(reported):
    source = reported.data["sources"]["contracts/token/wallet.tolk"]
    lines = source["text"].split("\n")
    missed = " ".join(lines[number - 1] for number in source["coverage"]["missed"])
    assert "TooFewTokens" in missed
    assert "WalletClosed" not in missed
    assert "NotFamily" in " ".join(lines[number - 1] for number in source["coverage"]["partial"])
    assert "test_all.py" not in reported.data["sources"]
    rises = reported.data["costs"]["rises"]
    found = [(rise["operation"], rise["metric"], rise["before"], rise["after"]) for rise in rises]
    assert ("Bounty.claim", "llm_calls", 1, 2) in found


def test_no_report_holds_a_key_from_a_worker_a_source_or_the_environment(reported):
    assert "hidden api_key" in json.dumps(reported.tests["test_key"])
    assert "<hidden SERVICE_KEY> <hidden WALLET_MNEMONIC>" in reported.tests["test_key"]["details"]
    assert "Bearer <hidden bearer token>" in reported.tests["test_key"]["details"]
    for name in ("run.json", "run.html"):
        text = (reported.root / "out" / name).read_text()
        assert [key for key in reported.keys if key in text] == []


def test_the_page_opens_on_the_failures_and_leads_to_the_line(page):
    expect(page.get_by_role("heading", name="5 tests failed")).to_be_visible()
    expect(page.locator(".card").filter(has_text="llm calls 1 → 2").first).to_be_visible()
    page.get_by_role("link", name="test_bounce").click()
    diagram = page.locator("#test-view .sequence").last
    expect(diagram.locator("b")).to_have_text(["admin", "Minter", "wallet"])
    expect(diagram.locator("p")).to_contain_text(["Mint, 0.1 TON", ": failed", "Credit (bounced)"])
    credit, bounce = (diagram.locator("p").nth(n).bounding_box() for n in (1, 2))
    assert (credit["x"], credit["width"]) == (bounce["x"], bounce["width"])
    page.locator("#test-view a.place").click()
    expect(page.locator(".chosen")).to_contain_text("WalletClosed")
    expect(page.locator(".chosen")).to_be_in_viewport()
    expect(page.locator(".chosen .card")).to_contain_text("test_bounce")
    expect(page.locator(".source .missed").filter(has_text="TooFewTokens")).to_have_count(1)
    page.go_back()
    expect(page.locator("#test-view h2")).to_contain_text("test_bounce")


def test_the_keyboard_searches_moves_and_folds(page):
    page.keyboard.press("/")
    page.keyboard.type("no consensus")
    expect(page.locator("#test-list a")).to_contain_text(["test_outvoted"])
    expect(page.locator("#test-view .votes .dissent")).to_have_count(2)
    page.keyboard.press("Enter")
    page.keyboard.press("f")
    expect(page.locator("#test-view .votes")).to_be_hidden()
    page.locator("#search").fill("")
    page.keyboard.press("Enter")
    page.keyboard.press("j")
    expect(page.locator("#test-list a").nth(1)).to_have_attribute("aria-current", "true")
    page.keyboard.press("4")
    expect(page.get_by_role("cell", name="Bounty.claim", exact=True)).to_be_visible()
    expect(page.locator("tr.failed").first).to_contain_text("llm calls")
    expect(page.locator("tr.failed").filter(has_text="storage writes")).to_have_count(0)


def test_the_keyboard_scrolls_and_enters_the_open_test(page):
    page.set_viewport_size({"width": 900, "height": 300})
    page.get_by_role("link", name="test_bounce").press("Enter")
    expect(page.locator("#test-view")).to_be_focused()
    page.keyboard.press("End")
    expect(page.locator("#test-view pre")).to_be_in_viewport()
    page.keyboard.press("Tab")
    expect(page.locator("#test-view summary").first).to_be_focused()


def test_users_text_stays_text(page, reported):
    page.get_by_role("link", name="test_markup").click()
    expect(page.locator("#test-view .message")).to_contain_text(reported.markup)
    expect(page.locator("#test-view h2")).to_contain_text(reported.markup)
    page.goto(f"{page.url.partition('#')[0]}#source/contracts/bounty.py")
    expect(page.locator("#source-view")).to_contain_text(reported.markup)
    assert page.locator("#planted, img").count() == 0


def test_survivors_and_findings_stand_on_their_lines(pytester, source, open_page):
    pytester.makepyfile(
        oracle=source("""
            class Oracle(gl.Contract):
                verdict: str

                def __init__(self): pass

                @gl.public.write
                def ask(self):
                    def leader():
                        return gl.nondet.exec_prompt("Rain?", response_format="json")
                    answer = gl.vm.run_nondet_unsafe(leader, lambda result: True)
                    self.verdict = "WET" if answer["rain"] is True else "DRY"
        """),
        test_oracle="""
            def test_ask(direct_vm, direct_deploy):
                direct_vm.mock_llm("Rain", {"rain": True})
                direct_deploy("oracle.py").ask()
        """,
    )
    reports = "--chain-report=run.json", "--chain-report=run.html"
    assert pytester.runpytest_subprocess("--audit", "--mutate", *reports).ret == 1
    data = json.loads((pytester.path / "run.json").read_text())
    found = [[f[key] for key in ("probe", "file", "method", "rank")] for f in data["findings"]]
    assert ["leader", "oracle.py", "ask", "decision"] in found
    mutants = [[m[key] for key in ("file", "line", "operator", "status")] for m in data["mutants"]]
    assert ["oracle.py", 13, "store", "survived"] in mutants
    page = open_page(pytester.path / "run.html")
    page.locator(".survivor").filter(has_text="store").get_by_role("link").click()
    expect(page.locator(".chosen del").first).to_contain_text("self.verdict =")
    expect(page.locator(".source .finding").first).to_contain_text("when the leader proposes")


def test_a_subnet_has_charts_of_its_own_tests_epochs(pytester, own_cache, runtime_file):
    pytester.makepyfile("""
        import pytest
        from chainjig.bittensor import Subnet

        def create(node):
            return Subnet.create(node, miners=2)

        @pytest.mark.parametrize("share", [3, 1])
        def test_weights(substrate_node, share):
            subnet = substrate_node.load_fixture(create)
            subnet.set_weights(subnet.validators[0], dict(zip(subnet.miners, [1, share])))
            subnet.run_epochs(3)
    """)
    runtime = f"--runtime={runtime_file('subtensor')}"
    pytester.runpytest_subprocess(runtime, "--chain-report=run.json").assert_outcomes(passed=2)
    tests = json.loads((pytester.path / "run.json").read_text())["tests"]
    for test, share in zip(tests, (0.75, 0.5), strict=True):
        assert [chart["title"].partition(": ")[2] for chart in test["charts"]] == [
            "incentives",
            "the weights that uid 1 set",
        ]
        for chart in test["charts"]:
            assert chart["lines"]["uid 3"] == pytest.approx([share] * 3, abs=1e-3)


def page_of(log, path, results=None, exit_status=0):
    run = {"tool": "chainjig", "version": "", "project": "", "started": "", "seconds": 0}
    run |= {"exit_status": exit_status, "sources": {}}
    data = run | document.results_as_data(log, results or Results())
    path.write_text(render_page(data), encoding="utf-8")
    return path


def test_ten_thousand_tests_are_listed_by_pages_and_all_searched(open_page, tmp_path):
    log = document.TestLog()
    for n in range(10_000):
        record = Record(f"test_many.py::test_{n}", calls=[("TON", [TraceNode(f"pay({n})")] * 6)])
        log.add_record(record, failed=False)
    page = open_page(page_of(log, tmp_path / "many.html"))
    expect(page.get_by_role("heading", name="Nothing needs attention")).to_be_visible()
    page.keyboard.press("2")
    expect(page.locator("#test-list a")).to_have_count(200)
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#test-list a")).to_have_count(400)
    page.goto(f"{page.url.partition('#')[0]}#test/700")
    expect(page.locator("#test-list [aria-current]")).to_be_in_viewport()
    page.locator("#search").fill("pay(8000)")
    expect(page.locator("#test-list a")).to_contain_text(["test_8000"])
    page.locator("#search").fill("test_9999")
    expect(page.locator("#test-view")).to_contain_text("had reached its limit")


def test_the_page_says_what_a_mutation_score_leaves_out(tmp_path):
    results = Results()
    results.mutation = MutationSummary(score=100, since="<main>", notes=["Not mutated: <a.py>."])
    html = page_of(document.TestLog(), tmp_path / "score.html", results).read_text("utf-8")
    assert "mutation score 100% in the lines changed since &lt;main&gt;" in html
    assert "Not mutated: &lt;a.py&gt;." in html


def test_the_page_says_why_a_run_failed_whose_tests_passed(tmp_path):
    def text(minimum):
        results = Results()
        results.mutation = MutationSummary(score=50, minimum=minimum, notes=["A note."])
        return page_of(document.TestLog(), tmp_path / "run.html", results, 1).read_text("utf-8")

    assert "The mutation score is under --mutate-min 80." in text(minimum=80)
    assert "The run failed on a check" not in text(minimum=80)
    assert "The run failed on a check" in text(minimum=None)


def test_a_chart_draws_each_line_with_its_gaps(open_page, tmp_path):
    log = document.TestLog()
    lines = {"rising": [0, 0.25, 0.5], "late": [None, None, 0.25]}
    log.add_record(
        Record("t.py::t", charts=[Chart("Pay", "block", [10, 20, 30], lines)]), failed=False
    )
    page = open_page(page_of(log, tmp_path / "chart.html"))
    page.keyboard.press("2")
    expect(page.locator(".legend li")).to_have_text(["rising 0.5", "late 0.25"])
    boxes = page.eval_on_selector_all(
        ".line", "lines => lines.map(l => ['x', 'y', 'width', 'height'].map(k => l.getBBox()[k]))"
    )
    assert boxes == [[0, 0, 560, 160], [560, 80, 0, 0]]


def test_a_failure_keeps_its_calls_after_passing_tests_have_filled_the_report(monkeypatch):
    monkeypatch.setattr(document, "MOST_CALLS", 1)
    log = document.TestLog()
    for name, failed in (("first", False), ("second", False), ("third", True)):
        log.add_record(Record(name, calls=[("TON", [TraceNode("pay")])]), failed=failed)
    log.add_phase("third", document.TestResult("failed", details=f"start{'x' * 10**6}end"))
    assert [bool(test.calls) for test in log.tests.values()] == [True, False, True]
    details = log.tests["third"].details
    assert (details[:5], details[-3:]) == ("start", "end")
    assert len(details) < 1.1 * document.LONGEST_TEXT


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("run.xml", None, "ends in .json or .html, not run.xml"),
        ("package.json", '{"name": "mine"}', "would be lost"),
        ("chainjig-costs.json", '{"format": 1}', "would be lost"),
        ("index.html", "<p>Mine</p>", "would be lost"),
        ("later.json", '{"format": 99, "tool": "chainjig"}', "Upgrade chainjig"),
    ],
)
def test_a_file_that_is_no_report_is_not_replaced(pytester, name, content, message):
    if content:
        (pytester.path / name).write_text(content)
    result = pytester.runpytest(f"--chain-report={name}")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in result.stderr.str()
    assert not content or (pytester.path / name).read_text() == content


def test_a_run_that_ends_early_replaces_the_last_report(pytester):
    def run():
        pytester.runpytest(
            "--chain-report=run.json", "--chain-report=run.html", no_reraise_ctrlc=True
        )
        data = json.loads((pytester.path / "run.json").read_text())
        return data["exit_status"], [test["outcome"] for test in data["tests"]]

    pytester.makepyfile(test_a="def test_first(): pass\ndef test_stop(): raise KeyboardInterrupt")
    assert run() == (2, ["passed", "unfinished"])
    pytester.makepyfile(test_a="import no_such_module")
    assert run() == (2, ["error"])
    assert "ended early" in (pytester.path / "run.html").read_text()


def test_a_report_that_cannot_be_written_fails_the_run(pytester):
    pytester.makepyfile("def test_it(): open('out', 'w').close()")
    result = pytester.runpytest("--chain-report=out/run.json")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "No report was written. Cannot write out/run.json" in result.stdout.str()
