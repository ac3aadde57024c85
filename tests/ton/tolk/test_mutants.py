"""What the operators make of Tolk."""

import pytest

from chainjig.ton.tolk.mutants import mutants_of


def changes(body, operator=None, name="run"):
    """Give each mutant of a function's body as its operator and its new text."""
    text, found = f"fun {name}() {{\n{body}\n}}\n", []
    for mutant in mutants_of("c.tolk", text):
        assert mutant.apply(text).count("\n") == text.count("\n")
        is_wanted = mutant.operator not in ("number", "ignore errors") and not mutant.is_excused
        if mutant.operator == operator or (operator is None and is_wanted):
            found.append((mutant.operator, " ".join(mutant.after.split())))
    return found


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("assert (isAdmin(in.senderAddress)) throw 1 + 2;", [("sender check", "")]),
        ("assert (open, 7);", [("guard", "")]),
        ("if (closed) { throw 7; }", [("guard", "if (false) { throw 7; }")]),
        (
            "if (a) { return; }",
            [("branch", "if (false) { return; }"), ("branch", "if (true) { return; }")],
        ),
        (
            "match (a) { A => s.save(), else => throw 7 }",
            [
                ("guard", "match (a) { A => s.save(), else => {} }"),
                ("save", "match (a) { A => {}, else => throw 7 }"),
            ],
        ),
        ("s.n += by;", [("store", ""), ("arithmetic", "s.n -= by;")]),
        ("s.owners.set(key, to);", [("store", "")]),
        ("val m = createMessage({\n bounce: false });", [("bounce flag", "bounce: true });")]),
        ("m.send(\n64);", [("send", ""), ("send mode", "128);")]),
        (
            "m.send(SEND_MODE_REGULAR);",
            [("send", ""), ("send mode", "m.send(SEND_MODE_PAY_FEES_SEPARATELY);")],
        ),
        ("reserveToncoinsOnBalance(a, b);", [("reserve", "")]),
        ("acceptExternalMessage();", [("accept", "")]),
        ("commitContractDataAndActions();", [("commit", "")]),
        ("contract.setCodePostponed(code);", [("set code", "")]),
        (
            "return a<b||c>=d;",
            [
                ("logic", "return a<b&&c>=d;"),
                ("boundary", "return a<=b||c>=d;"),
                ("boundary", "return a<b||c>d;"),
            ],
        ),
        ("return a !is B;", [("equality", "return a is B;")]),
        ('val a: map<int8, Cell<B>> = f<C>(x << y, "a < b") /* c + d */; // e == f', []),
        ("debug.print(a + b); return -a;", []),
        (
            "s.n += by; // pragma: no mutate (store)",
            [("arithmetic", "s.n -= by; // pragma: no mutate (store)")],
        ),
    ],
)
def test_each_operator(body, expected):
    assert changes(body) == expected


def test_a_bounce_handler_is_emptied():
    (change,) = changes("undo();", "bounce handler", name="onBouncedMessage")
    assert change[1] == "fun onBouncedMessage() { return;"


def test_the_operators_that_are_off_by_default():
    assert changes("return 0xff;", "number") == [("number", "return 0x100;")]
    assert changes("m.send(A);", "ignore errors")[0][1] == "m.send(A | SEND_MODE_IGNORE_ERRORS);"
