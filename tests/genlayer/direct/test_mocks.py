import re

import pytest
from genlayer import gl

from chainjig.core.errors import InputError
from chainjig.core.run import current_run
from chainjig.genlayer import MockNotFoundError, UnusedMockError
from chainjig.genlayer.answers.pipeline import NOT_AN_OBJECT

URL = "https://api.example.com/price"


@pytest.fixture
def in_block(contract):
    def in_block(expression, handler=None, **options):
        guarded = f"try: return {expression}\n    except BaseException as error: {handler}"
        body = guarded if handler else f"return {expression}"
        text = f"def task():\n    {body}\nreturn gl.eq_principle.strict_eq(task)"
        return contract(text, top="web = gl.nondet.web", **options)

    return in_block


def test_the_first_match_wins_and_none_is_used_up(in_block, direct_vm):
    c = in_block("gl.nondet.exec_prompt(arg)")
    direct_vm.mock_llm("cat", "first")
    direct_vm.mock_llm(re.compile("CAT|DOG", re.I), "second")
    assert [c.run("a cat"), c.run("a dog"), c.run("a cat")] == ["first", "second", "first"]


@pytest.mark.parametrize("name", ["post", "delete", "head", "patch"])
def test_a_web_mock_answers_one_method(in_block, direct_vm, name):
    direct_vm.mock_web("price", {"status": 200, "body": "for GET"})
    direct_vm.mock_web("price", {"method": name, "response": {"status": 201, "body": b"mine"}})
    answer = in_block(f"web.{name}(arg, body='x', headers={{'a': 'b'}})").run(URL)
    assert answer == {"status": 201, "headers": {}, "body": b"mine"}


def test_json_data_is_accepted_as_an_answer(in_block, direct_vm):
    direct_vm.mock_web("price", {"body": {"usd": 5}})
    direct_vm.mock_llm("q", {"ok": True})
    c = in_block("[web.render(arg), gl.nondet.exec_prompt('q', response_format='json')]")
    assert c.run(URL) == ['{"usd": 5}', {"ok": True}]


def test_a_bad_status_fails_a_render_but_not_a_get(in_block, direct_vm):
    direct_vm.mock_web("price", {"status": 404, "body": "gone"})
    assert in_block("web.get(arg).status").run(URL) == 404
    with direct_vm.expect_revert("WEBPAGE_LOAD_FAILED"):
        in_block("web.render(arg)").run(URL)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("ipfs://abc", "SCHEMA_FORBIDDEN"),
        ("example.com", "MALFORMED_URL"),
        ("https://example.com:8443/", "PORT_FORBIDDEN"),
    ],
)
def test_no_mock_answers_a_url_that_the_node_refuses(in_block, direct_vm, url, cause):
    direct_vm.mock_web("", {"body": "page"})
    with pytest.raises(gl.nondet.NondetException, match=cause):
        in_block("web.get(arg)").run(url)


def test_text_that_is_not_json_reaches_a_v02_contract_and_fails_a_v03_one(in_block, direct_vm):
    ask = "gl.nondet.exec_prompt(arg, response_format='json')"
    direct_vm.mock_llm("fenced", '```json\n{"a": 1}\n```')
    direct_vm.mock_llm("prose", "no idea")
    assert [in_block(ask).run(prompt) for prompt in ("fenced", "prose")] == [{"a": 1}, "no idea"]
    assert current_run().take_notices() == {NOT_AN_OBJECT: 2}
    with direct_vm.expect_revert("invalid JSON"):
        in_block(ask, v03=True).run("prose")


def test_a_contract_may_handle_an_unmocked_url_as_an_outage(in_block):
    c = in_block("web.get(arg)", handler="return type(error).__name__")
    assert c.run(URL) == "NondetException"
    assert list(current_run().take_notices()) == [f"no mock for GET {URL}, so it was unreachable"]


def test_an_unhandled_unmocked_url_names_the_nearest_mock(in_block, direct_vm):
    direct_vm.mock_web(r"other\.org", {"body": ""})
    direct_vm.mock_web(r"api\.example\.com/prize", {"body": ""})
    with pytest.raises(MockNotFoundError, match=rf"GET {URL}\n.*prize"), direct_vm.expect_revert():
        in_block("web.get(arg)").run(URL)


def test_only_a_named_revert_may_follow_from_an_unmocked_url(in_block, direct_vm):
    c = in_block("web.get(arg)", handler="raise gl.vm.UserError('source is down')")
    with direct_vm.expect_revert("source is down"):
        c.run(URL)
    with pytest.raises(MockNotFoundError), direct_vm.expect_revert():
        c.run(URL)


def test_an_outage_can_be_asked_for(in_block, direct_vm):
    direct_vm.strict_mocks = True
    direct_vm.mock_web("price", error="timed out")
    with direct_vm.expect_revert("timed out"):
        in_block("web.post(arg)").run(URL)
    assert current_run().take_notices() == {}


def test_a_lazy_request_fails_only_when_it_is_read(in_block, direct_vm):
    direct_vm.mock_web("price", error="down")
    assert in_block("web.get.lazy(arg) and 'started'").run(URL) == "started"
    with direct_vm.expect_revert("down"):
        in_block("web.get.lazy(arg).get()").run(URL)


def test_strict_mocks_fails_an_unmocked_url_whatever_is_caught(in_block, direct_vm):
    direct_vm.strict_mocks = True
    with pytest.raises(MockNotFoundError, match=URL):
        in_block("web.get(arg)", handler="return 0").run(URL)


def test_strict_mocks_lists_only_the_unused(in_block, direct_vm):
    direct_vm.strict_mocks = True
    direct_vm.mock_web("price", {"body": ""})
    direct_vm.mock_judge("spare", True)
    in_block("web.get(arg)").run(URL)
    with pytest.raises(UnusedMockError, match=r"matched:\n  mock_judge\('spare'\)$"):
        direct_vm.check_mocks()


@pytest.mark.parametrize("escape", ["except BaseException", "except", "finally"])
def test_an_unmocked_prompt_fails_whatever_is_caught(contract, direct_vm, escape):
    c = contract(
        f"""
        def task():
            try: gl.nondet.exec_prompt("Rate this\\nfilm")
            {escape}: return 0
        self.n = 1
        try: gl.eq_principle.strict_eq(task)
        {escape}: return 0
        """,
        "n: u8",
    )
    direct_vm.mock_llm("Rate.*film", "5")
    text = r"Rate this\n    film\nThe nearest is mock_llm\('Rate.*It would match with \(\?s\)"
    with pytest.raises(MockNotFoundError, match=text), direct_vm.expect_revert():
        c.run()
    assert c.n == 0


def test_a_pattern_that_was_meant_as_plain_text_says_so(in_block, direct_vm):
    direct_vm.mock_llm("Rain? Say", "Yes")

    with pytest.raises(MockNotFoundError, match=r"to match it as it is, use re\.escape"):
        in_block('gl.nondet.exec_prompt("Rain? Say Yes or No.")').run()


def test_a_validator_that_lacks_a_web_mock_casts_no_vote(in_block, direct_vm):
    direct_vm.mock_web("price", {"body": ""})
    in_block("web.get(arg)").run(URL)
    direct_vm.clear_mocks()
    with pytest.raises(MockNotFoundError, match=URL):
        direct_vm.run_validator()


@pytest.mark.parametrize(
    ("method", "arguments", "text"),
    [
        ("mock_web", ("(", {}), "not a regular expression.*re.escape"),
        ("mock_web", (5, {}), "regular expression as text, not 5"),
        ("mock_web", ("a", "page"), "must be a dict, not 'page'"),
        ("mock_web", ("a",), "must be a dict, not None"),
        ("mock_web", ("a", {"stauts": 404, "body": ""}), "'stauts'; did you mean 'status'"),
        ("mock_web", ("a", {"text": "page"}), "unknown key 'text'"),
        ("mock_web", ("a", {"status": "200"}), "status number, not '200'"),
        ("mock_web", ("a", {"code": 500, "body": ""}), "unknown key 'code'"),
        ("mock_web", ("a", {"method": "FETCH"}), "not 'FETCH'"),
        ("mock_web", ("a", {"body": 5}), "body must be"),
        ("mock_web", ("a", {"headers": {"a": 1}}), "headers must"),
        ("mock_llm", ("a", None), "text or JSON data, not None"),
        ("mock_llm", ("a", {"when": object()}), "cannot be written as JSON"),
        ("mock_judge", ("a", "yes"), "True or False, not 'yes'"),
    ],
)
def test_a_bad_mock_is_refused_at_once(direct_vm, method, arguments, text):
    with pytest.raises(InputError, match=f"{method}.*{text}"):
        getattr(direct_vm, method)(*arguments)


def test_a_revert_does_not_hide_an_unused_mock(direct_vm):
    direct_vm.strict_mocks = True
    snapshot = direct_vm.snapshot()
    direct_vm.mock_llm("spare", "")
    direct_vm.revert(snapshot)
    with pytest.raises(UnusedMockError, match="spare"):
        direct_vm.check_mocks()


class TestFunctionsAsAnswers:
    LEAD = "return gl.vm.run_nondet_unsafe(lambda: {}, lambda _: True)"

    def test_one_gets_the_prompt_and_may_read_files(self, direct_vm, contract, tmp_path):
        (tmp_path / "answer").write_text("Re: ")
        direct_vm.mock_llm("", lambda prompt: {"said": (tmp_path / "answer").read_text() + prompt})
        asker = contract(self.LEAD.format("gl.nondet.exec_prompt(arg, response_format='json')"))
        assert [asker.run("a"), asker.run("b")] == [{"said": "Re: a"}, {"said": "Re: b"}]

    def test_one_gets_a_request_of_any_method(self, direct_vm, contract):
        direct_vm.mock_web("example", lambda sent: {"body": sent.method.encode() + sent.body})
        poster = contract(self.LEAD.format("gl.nondet.web.post(arg, body=' it').body"))
        assert poster.run("https://example.com") == b"POST it"

    @pytest.mark.parametrize(
        ("function", "message"),
        [(lambda prompt: 1 / 0, "raised ZeroDivisionError"), (lambda prompt: None, "not None")],
    )
    def test_its_fault_is_not_the_contracts_to_catch(self, direct_vm, contract, function, message):
        direct_vm.mock_llm("", function)
        asker = contract("""
            def ask():
                try:
                    return gl.nondet.exec_prompt("?")
                except Exception:
                    return "fallback"
            return gl.eq_principle.strict_eq(ask)
        """)
        with pytest.raises(InputError, match=message):
            asker.run()


def test_one_mock_can_be_replaced(contract, direct_vm):
    ask = contract("return gl.eq_principle.strict_eq(lambda: gl.nondet.exec_prompt(arg))")
    direct_vm.mock_llm("price", "old")
    direct_vm.mock_llm(".", "other")
    before = direct_vm.snapshot()
    direct_vm.mock_llm("price", "new", replace=True)
    assert [ask.run("price"), ask.run("x"), len(direct_vm._llm_mocks)] == ["new", "other", 2]
    direct_vm.revert(before)
    assert ask.run("price") == "old"
    assert direct_vm._llm_mocks_hit == {0, 1}


def test_replacing_a_page_leaves_the_mock_of_another_method(contract, direct_vm):
    c = contract(
        "ask = lambda: gl.nondet.web.request('https://a.org', method=arg).body\n"
        "return gl.eq_principle.strict_eq(ask)"
    )
    direct_vm.mock_web("a.org", {"body": "old"})
    direct_vm.mock_web("a.org", {"body": "posted", "method": "POST"}, replace=True)
    direct_vm.mock_web("a.org", {"body": "new"}, replace=True)
    assert [c.run("GET"), c.run("POST")] == [b"new", b"posted"]
    direct_vm.mock_web("a.org", error="down", replace=True)
    with direct_vm.expect_revert("down"):
        c.run("POST")


def test_a_view_can_be_mocked(contract, direct_vm, direct_bob):
    c = contract("return gl.get_contract_at(Address(arg)).view().price('eth', times=2)")
    with direct_vm.expect_revert("no contract at"):
        c.run(direct_bob)
    direct_vm.mock_view(direct_bob, "other", 0)
    direct_vm.mock_view(direct_bob, "price", {"usd": 5})
    assert c.run(direct_bob) == {"usd": 5}
    direct_vm.mock_view(direct_bob, "price", lambda coin, times: coin * times, replace=True)
    assert c.run(direct_bob) == "etheth"
    direct_vm.mock_view(direct_bob, "price", error="stale", replace=True)
    with direct_vm.expect_revert("stale"):
        c.run(direct_bob)
    direct_vm.mock_view(c, "price", lambda coin, times: 0.5)
    with pytest.raises(InputError, match="mock_view of price has no usable result"):
        c.run(c.as_bytes)
    direct_vm.strict_mocks = True
    with pytest.raises(UnusedMockError, match="for other"):
        direct_vm.clear_mocks()


def test_the_blocks_that_ran_can_be_read_and_run_again(contract, direct_vm):
    c = contract("gl.eq_principle.strict_eq(lambda: int(gl.nondet.exec_prompt(arg)))")
    direct_vm.mock_llm("good", "7")
    direct_vm.mock_llm("bad", "seven")
    c.run("good")
    with direct_vm.expect_revert():
        c.run("bad")
    good, bad = direct_vm.blocks
    assert (good.place, good.result, good.error) == ("c1.py:8", 7, None)
    assert (bad.result, type(bad.error)) == ("exit_code 1", ValueError)
    assert [good.run_validator(), good.run_validator(leader_result=8)] == [True, False]
    direct_vm.mock_llm("good", "8", replace=True)
    assert (good.run_leader(), good.run_validator()) == (8, False)


class TestNumbersInJson:
    ASK = "gl.nondet.exec_prompt('q', response_format='json')"

    def test_v02_gets_fractions_and_huge_integers_as_text(self, contract, direct_vm):
        numbers = f"0.50, 1.0, 1e-5, -2.5e-7, {2**64 - 1}, {-(2**63)}, {10**20}"
        direct_vm.mock_llm("q", f'{{"z": {{"b": 1, "a": 2}}, "n": [{numbers}]}}')
        got = contract(f"return gl.eq_principle.strict_eq(lambda: repr({self.ASK}))").run()
        texts = ["0.5", "1.0", "0.00001", "-2.5e-7", 2**64 - 1, -(2**63), "1e20"]
        assert got == repr({"n": texts, "z": {"a": 2, "b": 1}})

    def test_the_error_that_follows_says_why(self, contract, direct_vm):
        direct_vm.mock_llm("q", {"sure": 0.9})
        body = f"return gl.eq_principle.strict_eq(lambda: {self.ASK}['sure'] > 0.5)"
        assert contract(body, v03=True).run() is True
        with pytest.raises(TypeError, match=r"arrive as str, so the contract got '0\.9'"):
            contract(body).run()
