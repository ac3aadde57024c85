import pytest

from chainjig.ton.errors import CompileError
from chainjig.ton.packages import DEFAULT_TOLK
from chainjig.ton.runner.file import TolkFile, scan


def annotations(comment):
    return scan(f"fun other() {{}}\n{comment}\nget fun test_a() {{}}").tests[0].annotations


def test_tests_are_get_methods_with_a_tests_name():
    source = '''
        get test_old() { val s = "get fun test_string() {"; }
        // get fun test_comment() {}
        /* get fun test_block() {} */
        const TEXT = """
        get fun test_long_string() {}
        """
        @inline get fun sample_test(): int { return 1; }
        get fun `test_with spaces`() {}
        get fun balance() {}
        fun test_helper() { test_helper(); }
        fun Store.get(self) {}
        get fun testFuzz_a(
            x: int8, // the first
            m: map<int8, Cell<Pair>>, f: (int, int) -> int, y: uint8 = 5,
        ) {}
    '''
    found = scan(source)
    assert [(test.name, test.line) for test in found.tests] == [
        ("test_old", 2),
        ("sample_test", 8),
        ("test_with spaces", 9),
        ("testFuzz_a", 13),
    ]
    assert found.tests[-1].parameters == {
        "x": "int8",
        "m": "map<int8,Cell<Pair>>",
        "f": "(int,int)->int",
        "y": "uint8",
    }
    assert found.text == source.replace("get test_old", "get fun test_old")


@pytest.mark.parametrize(
    "form",
    ["// {}", "//{}", "/// {}", "/* {} */", "/** {} */", "/**{}**/", "/**\n * Prose.\n * {}\n */"],
)
def test_every_annotation_works_in_every_comment_form(form):
    assert annotations(form.format("@scope Pool::onSwap ()")).scope == "Pool::onSwap ()"
    assert annotations(form.format("@skip")).skip == "@skip"
    assert annotations(form.format("@todo: soon")).skip == "@todo soon"
    assert annotations(form.format("@gasLimit 50_000")).gas_limit == 50_000
    assert annotations(form.format("@runs 7 (slow)")).runs == 7
    assert scan(form.format("@no-main") + '\nimport "a"').no_main


def test_annotations_may_share_a_line_and_stand_above_attributes():
    found = annotations("/** @scope a b @runs 5 */\n\n// @gasLimit 9\n@inline\n@test.fuzz(5)")
    assert (found.scope, found.runs, found.gas_limit, found.problems) == ("a b", 5, 9, [])


@pytest.mark.parametrize(
    "comment",
    [
        "// Never mark this @skip, and @runs is not for it.",
        "/** @param x as with @skip\n * @returns nothing\n * @see other\n * @notice hello */",
        "// @skip\n// get fun test_gone() {}",
        "// @skip\n// get fun `test_old one`() {}",
        "// @skip\n/* @inline get fun test_old() { } */",
        "// @todo add more tests to this file\n\n// Sums",
        "// @skip\nfun helper() {}",
        "fun helper() {} // @skip",
        "fun helper() {\n// @skip\n}",
    ],
)
def test_what_is_not_an_annotation_of_the_test_changes_nothing(comment):
    assert annotations(comment) == annotations("")


@pytest.mark.parametrize(
    ("comment", "words"),
    [
        ("// @runs 0", "@runs needs a whole number above 0"),
        ("// @runs -5", "not '-5'"),
        ("// @runs", "not ''"),
        ("// @runs 1e6", "not '1e6'"),
        ("// @runs=5", "not '=5'"),
        ("// @gasLimit 50 000", "not '50 000'"),
        ("// @gasLimit 50,000", "not '50,000'"),
        ("// @gaslimit 5", "Did you mean @gasLimit?"),
        ("// @gas_limit 5", "Did you mean @gasLimit?"),
        ("// @run 5", "Did you mean @runs?"),
        ("// @skipp", "Did you mean @skip?"),
        ("// @scope", "@scope needs a name"),
        ("// @runs 5 @runs 6", "given twice"),
    ],
)
def test_a_malformed_annotation_is_a_problem(comment, words):
    ((line, problem),) = annotations(comment).problems
    assert line == 2
    assert words in problem


def test_prose_about_a_get_method_keeps_the_annotations():
    assert annotations("/**\n * @gasLimit 500\n * get balance() is cheap\n */").gas_limit == 500


@pytest.mark.parametrize(("string", "escapes"), [(r'"\"', False), (r'"\" /*"', True)])
def test_a_backslash_in_a_string_hides_no_test(string, escapes):
    source = f'fun f() {{ g({string}); g("/*"); }}\nget fun test_a() {{}} /* end */'
    assert [test.name for test in scan(source, escapes=escapes).tests] == ["test_a"]


@pytest.mark.parametrize(
    "declaration",
    ["get fun testFuzzDiv", "get testfuzz_a", "get fun `test it`", "get testCamel", "fun test_a"],
)
def test_what_was_meant_as_a_test_is_a_problem(declaration):
    (test,) = scan(f"get fun testimony() {{}}\n{declaration}() {{}}").tests
    ((line, problem),) = test.annotations.problems
    assert (line, "would never run" in problem) == (2, True)


def test_an_unclosed_attribute_is_left_to_the_compiler():
    source = '@deprecated("old"\n' + 'const A = "text"\n' * 200 + "get fun test_a() {}"
    assert [test.name for test in scan(source).tests] == ["test_a"]


def test_prose_that_quotes_a_declaration_keeps_the_annotations():
    comment = "/**\n * Like get fun price() { ... }, but cheap.\n * @gasLimit 500\n */"
    assert annotations(comment).gas_limit == 500


@pytest.mark.parametrize("call", ["Assert.equal(1, 1)", "test.setTime(1)"])
def test_a_missing_import_of_the_helpers_is_explained(project, toolchain_for, call):
    path = project("a_test.tolk", f"get fun test_a() {{ {call}; }}")
    with pytest.raises(CompileError, match='Start the file with: import "@chainjig/testing"'):
        TolkFile(path, toolchain_for(DEFAULT_TOLK))
