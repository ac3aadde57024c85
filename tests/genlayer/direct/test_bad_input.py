import codecs
import sys

import pytest

from chainjig.core.errors import InputError, UnsupportedError
from chainjig.core.run import current_run
from chainjig.genlayer import ContractNotFoundError, InvalidContractError, TimeLimitError
from chainjig.genlayer.direct.vm import harness_of

EMPTY = "class C(gl.Contract):\n    def __init__(self): pass\n"
GREETER = EMPTY + "    @gl.public.view\n    def run(self): return '''héllo\nthere'''\n"


def test_a_missing_file_suggests_the_nearest(project, direct_vm, direct_deploy):
    project("contracts/Token.py", "")
    with pytest.raises(ContractNotFoundError, match=r"tokne.py.*Did you mean .*Token.py"):  # noqa: SIM117
        with direct_vm.expect_revert():
            direct_deploy("contracts/tokne.py")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def broken(:\n", r"c1.py:3: SyntaxError"),
        ("x = 1\n", r"c1.py has no contract class"),
        (EMPTY + EMPTY.replace("C(", "D(", 1), r"c1.py:5: .*only one contract.* C and D"),
        ("class C(gl.Contract): pass", r"c1.py: C must define __init__"),
        (EMPTY.replace("def", "@gl.public.write\n    def"), r"c1.py:4: __init__ must be private"),
        ("exit()\n" + EMPTY, r"c1.py:3: SystemExit"),
        ("1 / 0\n" + EMPTY, r"c1.py:3: ZeroDivisionError"),
        ("import helpers\n" + EMPTY, r"c1.py:3: .*No module named 'helpers'"),
    ],
)
def test_a_source_that_cannot_load(deploy, project, direct_vm, text, message):
    project("helpers.py", "")
    with pytest.raises(InvalidContractError, match=f"^{message}"), direct_vm.expect_revert():
        deploy(text)


@pytest.mark.parametrize(
    ("annotation", "advice"),
    [
        ("int", "int cannot be stored: use `bigint` or one of the sized integers"),
        ("list[str]", "use DynArray"),
        ("dict", "use TreeMap"),
        ("TreeMap[str, int]", "int cannot be stored"),
        ("TreeMap", "give its type arguments"),
        ("Plain", "@allow_storage"),
        ("str | None", "cannot be stored: use a sized integer"),
        ("Array[u8, 3]", r"Literal\[n\]"),
    ],
)
def test_a_bad_storage_type_names_its_field_and_line(deploy, annotation, advice):
    text = f"class Plain: pass\nclass C(gl.Contract):\n    good: u8\n    bad: {annotation}\n"
    with pytest.raises(InvalidContractError, match=f"^c1.py:6: .*field C.bad: .*{advice}"):
        deploy(text)


def test_a_bad_type_inside_a_record_names_the_records_field(contract):
    with pytest.raises(InvalidContractError, match=r"^c1.py:5: .*field Row.n: int"):
        contract("pass", "rows: DynArray[Row]", top="@allow_storage\nclass Row:\n    n: int")


def test_the_old_model_wrappers_are_refused(contract):
    with pytest.raises(UnsupportedError, match="genlayermodelwrappers"):
        contract("pass", top="try: import genlayermodelwrappers\nexcept ImportError: pass")


@pytest.mark.parametrize(
    ("save", "notice"),
    [
        (lambda text: text.replace("\n", "\r\n").encode(), None),
        (lambda text: ("# v0.2.16\n" + text).encode(), None),
        (lambda text: ("# v0.2.16 \r\n" + text).encode(), None),
        (lambda text: text.replace("1jb45aa8", "2jb45aa8").encode(), "does not know"),
        (lambda text: (text + "#" * 50_000).encode(), "a testnet may refuse a source"),
        (lambda text: text.replace("(self)", "(self, by: float = 1)").encode(), "no schema"),
        (lambda text: text.replace("1jb45aa8", 'test" }\n\n#').encode(), "debug mode"),
    ],
)
def test_files_as_people_save_them_run(project, source, direct_deploy, save, notice):
    assert direct_deploy(project("c.py", save(source(GREETER)))).run() == "héllo\nthere"
    assert [notice in text for text in current_run().take_notices()] == ([True] if notice else [])


@pytest.mark.parametrize("line", ["# v0.2", "# vault.py", "# v0.2.16 of the SDK"])
def test_a_first_comment_with_a_v_must_be_a_version(project, source, direct_deploy, line):
    with pytest.raises(InvalidContractError, match="reads as a version"):
        direct_deploy(project("c.py", f"{line}\n{source(GREETER)}"))


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_another_encoding_is_named(project, source, direct_deploy, encoding):
    with pytest.raises(InvalidContractError, match=r"^c.py.*as UTF-8"):
        direct_deploy(project("c.py", source(GREETER).encode(encoding)))


def test_an_edit_is_never_missed(project, source, direct_deploy):
    for word in ("first", "other"):
        path = project("c.py", source(GREETER.replace("there", word)))
        assert direct_deploy(path).run().endswith(word)


def test_an_unencodable_argument_is_located(contract, direct_vm):
    c = contract("pass")
    text = r"1.5: float, in the call to C.run, kwargs\['arg'\]\['prices'\]\[1\]"
    with pytest.raises(TypeError, match=text), direct_vm.expect_revert():
        c.run(arg={"prices": [1, 1.5]})


def test_wrong_arguments_are_no_revert(contract, direct_vm):
    with pytest.raises(TypeError, match=r"3 were given \(c1.py:6\)"), direct_vm.expect_revert():
        contract("pass").run(1, 2)


@pytest.mark.parametrize(
    "loop",
    [
        "while True: pass",
        "while gl.eq_principle.strict_eq(lambda: 1): pass",
        "while True:\n    try: gl.nondet.exec_prompt('q')\n    except Exception: continue",
        "try:\n    while True: abs(1)\nfinally: return 'done'",
        "while True: self.index[len(self.index)] = 1",
        "while True:\n    try:\n        while True: pass\n    except: pass",
        "def spin(*_):\n    while True: pass\ngl.eq_principle.strict_eq(spin)",
        "def spin(*_):\n    while True: pass\ngl.vm.run_nondet(lambda: 1, spin)",
    ],
)
def test_an_endless_loop_ends_and_changes_nothing(contract, direct_vm, loop):
    c = contract(f"self.index[0] = 7\nif not arg: return\n{loop}", "index: TreeMap[u32, u8]")
    direct_vm.time_limit = 0.05
    with (
        pytest.raises(TimeLimitError, match=r"time limit.* at c1.py:\d"),
        direct_vm.expect_revert(),
    ):
        c.run(True)
    assert "contract" not in sys.modules
    direct_vm.time_limit = 5
    assert len(c.index) == 0
    c.run()
    assert dict(c.index) == {0: 7}


def test_an_endless_loop_at_module_level_ends(contract, direct_vm):
    direct_vm.time_limit = 0.05
    with pytest.raises(TimeLimitError):
        contract("pass", top="while True: pass")


def test_endless_messages_end(contract):
    with pytest.raises(TimeLimitError, match="more than 10,000 messages"):
        contract("gl.get_contract_at(self.address).emit().run()").run()


def test_endless_views_end(contract):
    with pytest.raises(UnsupportedError, match="nested more than"):
        contract("gl.get_contract_at(self.address).view().run()", kind="view").run()


def test_wrong_arguments_behind_a_decorator_are_no_revert(deploy, direct_vm):
    c = deploy("""
        import functools
        def guarded(method):
            return functools.wraps(method)(lambda *args, **kwargs: method(*args, **kwargs))
        class C(gl.Contract):
            def __init__(self): pass
            @gl.public.write
            @guarded
            def set_fee(self, fee): fee + ""
    """)
    with pytest.raises(TypeError, match="'fe'"), direct_vm.expect_revert():
        c.set_fee(fe=1)
    with direct_vm.expect_revert("unsupported operand"):
        c.set_fee(fee=1)


def test_an_argument_that_contains_itself(contract):
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match=r"C\.run contains itself"):
        contract("pass").run(loop)


@pytest.mark.parametrize(
    ("save", "problem"),
    [
        (lambda text: text.replace("Depends", "Depend").encode(), "no runner header"),
        (lambda text: f'"""About."""\n{text}'.encode(), "no runner header"),
        (lambda text: codecs.BOM_UTF8 + text.encode(), "byte order mark"),
        (lambda text: text.replace("\n", "\n# About\n", 1).encode(), "then a blank one"),
        (lambda text: f"# About\n{text}".encode(), "then a blank one"),
        (lambda text: text.replace("1jb45aa8", "").encode(), "a hash has 52 characters"),
        (lambda text: text.replace("\n", "\r").encode(), "ends its lines with CR alone"),
        (lambda text: f"# coding: latin-1\n{text}".encode("latin-1"), "is not UTF-8 at line 7"),
    ],
)
def test_a_source_that_only_python_can_read_is_refused(
    project, source, direct_deploy, save, problem
):
    with pytest.raises(InvalidContractError, match=problem):
        direct_deploy(project("c.py", save(source(GREETER))))


def test_a_map_made_before_any_is_declared_serves_only_as_a_default(contract):
    c = contract("self.m['a'] = 1\nreturn len(self.m)", "m: TreeMap[str, u8] = TreeMap()")
    assert c.run() == 1
    with pytest.raises(AttributeError, match="has no type here"):
        contract("TreeMap()['a'] = 1").run()


def test_a_cheatcode_with_no_block_is_reported(direct_vm, direct_alice):
    with direct_vm.prank(direct_alice), pytest.raises(AssertionError), direct_vm.expect_revert():
        pass
    direct_vm.prank(direct_alice)
    direct_vm.expect_revert("Only the owner")
    line = sys._getframe().f_lineno

    prank, revert = harness_of(direct_vm).take_unmet()

    assert f"test_bad_input.py:{line - 2}: prank did nothing" in prank
    assert f"test_bad_input.py:{line - 1}: expect_revert did nothing" in revert


def test_a_method_is_not_taken_for_its_result(deploy):
    greeter = deploy(GREETER)
    with pytest.raises(InputError, match=r"run is a method, not its result. Call it: run\(\)"):
        assert greeter.run
    with pytest.raises(InputError, match="run is a method"):
        assert greeter.run != ""


@pytest.mark.parametrize(
    ("keyword", "advice"), [("sender", "direct_vm.prank"), ("args", "is for Studio mode")]
)
def test_a_keyword_of_another_tool_is_explained(deploy, keyword, advice):
    with pytest.raises(TypeError, match=advice):
        deploy(GREETER).run(**{keyword: 1})


def test_a_deploy_says_how_to_send_value(direct_deploy, project, source):
    with pytest.raises(TypeError, match=r"set direct_vm.value before the deploy"):
        direct_deploy(project("empty.py", source(EMPTY)), value=1)


def test_an_undeclared_field_is_explained(deploy):
    text = GREETER.replace("pass", "self.url = 'a'").replace("return ", "return self.url + ")
    with pytest.raises(AttributeError, match="declare it in the class, as `url: <type>`"):
        deploy(text).run()
