"""The audit's part of the summary stays short."""

from chainjig.report.audit import AuditSummary, Finding, audit_lines

HINT = "-v gives the test for every finding."


def finding(field, test, probe="variation"):
    return Finding(probe, "c.py", 7, "judge", field, "consensus", "a value", "a change", test, "t")


def lines(*findings, verbose=False):
    return [line for line, _ in audit_lines(findings, AuditSummary(), verbose=verbose)]


def test_variants_that_fail_alike_are_shown_together():
    findings = finding("reason", "first test"), finding("(extra key)", "second test")

    brief = lines(*findings)
    assert {"  The same goes for (extra key).", "first test", HINT} <= set(brief)
    assert "second test" not in brief
    assert "second test" in lines(*findings, verbose=True)


def test_the_texts_of_one_prompt_are_shown_together():
    findings = (finding(field, "a test", probe="injection") for field in ("post(text)", "(page)"))

    assert "  The same goes for a page." in lines(*findings)


def test_a_long_test_waits_for_verbose():
    long = finding("verdict", "a line\n" * 500, probe="leader")

    assert HINT in lines(long)
    assert "a line" not in lines(long)
    assert lines(long, verbose=True).count("a line") == 500
