"""Recording and replay, against a scripted LLM and pages on loopback."""

import itertools
import json
import time
from pathlib import Path

import pytest

from chainjig.core.errors import InputError, UnsupportedError
from chainjig.core.run import current_run
from chainjig.genlayer import ConsensusError, MockNotFoundError, ProviderError
from chainjig.genlayer.answers.llm import Provider, ask, completed_json
from chainjig.genlayer.sdk.wire import Prompt
from gltest import get_default_account, get_gl_client
from gltest.assertions import tx_execution_succeeded

RECORDINGS = Path("tests/recordings")
ASK = "return gl.eq_principle.strict_eq(lambda: gl.nondet.exec_prompt(arg))"
#: The leader's answer, whatever a validator would get.
LEAD = "return gl.vm.run_nondet_unsafe(lambda: {}, lambda _: True)"
GET = "gl.nondet.web.get(arg).body"


def recorded():
    return [json.loads(path.read_text()) for path in sorted(RECORDINGS.glob("*"))]


class TestPrompts:
    def test_record_then_replay_with_no_server(self, llm, start_run, contract):
        server, asker = llm("Yes.\nSurely."), contract(ASK)
        start_run(nondet="record", nondet_samples=3)
        assert asker.run("Will it\nrain?") == asker.run("Will it\nrain?") == "Yes.\nSurely."
        assert recorded() == [
            {
                "format": 2,
                "kind": "prompt",
                "question": {"prompt": ["Will it", "rain?"], "format": "text"},
                "answers": [["Yes.", "Surely."]] * 3,
                "models": ["scripted"],
            }
        ]
        start_run()
        assert contract(ASK).run("Will it\nrain?") == "Yes.\nSurely."
        assert len(server.requests) == 3

    def test_replay_asks_nobody_and_shows_the_nearest(self, llm, start_run, contract):
        server, asker = llm("Yes"), contract(ASK)
        run = start_run(nondet="record")
        page = "word " * 100
        asker.run(f"Page: {page}is sunny.\nWill it rain?")
        asker.run("Something else")
        run.options["nondet"] = "replay"
        with pytest.raises(MockNotFoundError) as missing:
            asker.run(f"Page: {page}is cloudy.\nWill it rain?")
        lines = str(missing.value).splitlines()
        assert lines[-5].startswith("The nearest recording is tests/recordings/prompt-page-word")
        assert (lines[-4][:9], lines[-4][-14:]) == ("    - ...", "word is sunny.")
        assert (lines[-3][:9], lines[-3][-15:]) == ("    + ...", "word is cloudy.")
        assert len(server.requests) == 12

    def test_a_mock_goes_first_and_live_keeps_nothing(self, llm, start_run, contract, direct_vm):
        server, asker = llm("real"), contract(ASK)
        start_run(nondet="live")
        direct_vm.mock_llm("mocked", "mock")
        assert (asker.run("mocked"), asker.run("other")) == ("mock", "real")
        assert (len(server.requests), RECORDINGS.exists()) == (6, False)

    def test_a_validator_can_differ_in_direct_mode(self, llm, start_run, contract):
        llm("one", "two", "three")
        asker = contract("""
            ask = lambda: gl.nondet.exec_prompt("?")
            gl.vm.run_nondet_unsafe(ask, lambda leader: leader.calldata == ask())
        """)
        start_run(nondet="record", nondet_samples=3)
        with pytest.raises(ConsensusError, match=r"(?s)leader: +'one'.*validator: 'two'"):
            asker.run()

    def test_validators_differ_alike_in_every_replay(self, embedded, llm, start_run, oracle):
        llm("a", "b", "a", "c", "a", "a")
        outcomes = []
        for mode in "record", "replay", "replay":
            start_run(nondet=mode)
            receipt = oracle().deploy().ask(args=["?"]).transact()
            outcomes.append(list(receipt["consensus_data"]["votes"].values()))
        assert outcomes == [["disagree", "agree", "disagree", "agree", "agree"]] * 3

    def test_judges_are_recorded_too(self, embedded, llm, start_run, oracle):
        def reply(request):
            is_judge = request.json.get("response_format") == {"type": "json_object"}
            fair = "<task_and_criteria>" not in request.json["messages"][-1]["content"]
            return json.dumps({"result": fair}) if is_judge else "short"

        server = llm(reply)
        for mode in "record", "replay":
            start_run(nondet=mode, nondet_samples=1)
            contract = oracle().deploy()
            assert tx_execution_succeeded(contract.compare(args=["?"]).transact())
            assert contract.sum_up(args=["long"]).transact()["status_name"] == "UNDETERMINED"
        assert len(server.requests) == 4
        assert [saved["answers"] for saved in recorded() if saved["kind"] == "judge"] == [
            [False],
            [True],
        ]

    def test_a_named_model_is_replayed_if_recorded_and_asked_if_not(
        self, embedded, llm, start_run, oracle
    ):
        server = llm("a", "b")
        start_run(nondet="record", nondet_samples=2)
        oracle().deploy().ask(args=["?"]).analyze("openai", "one", runs=6)
        start_run()
        ask = oracle().deploy().ask(args=["?"])
        stats = ask.analyze("openai", "one", runs=6)
        assert (stats.answer_sources, len(server.requests)) == ({"recording": 6}, 2)
        assert "rests on 2 distinct recorded answers" in str(stats)
        assert ask.analyze("openai", "two", runs=3).answer_sources == {"live": 3}

    def test_json_and_images_reach_the_provider(self, llm, start_run, contract):
        server = llm('{"a": 1}')
        start_run(nondet="live")
        call = "gl.nondet.exec_prompt('?', response_format='json', images=[b'\\x89PNG'])"
        assert contract(LEAD.format(call)).run() == {"a": 1}
        sent = server.requests[0].json
        assert sent["response_format"] == {"type": "json_object"}
        assert (
            sent["messages"][1]["content"][1]["image_url"]["url"]
            == "data:image/png;base64,iVBORw=="
        )


class TestAsOnANode:
    @pytest.mark.parametrize(
        ("model", "config", "settings"),
        [
            ("m", {}, {"temperature": 0.7, "max_tokens": 8000}),
            ("gpt-5-mini", {}, {"temperature": 1, "max_completion_tokens": 8000}),
            ("m", {"temperature": 0, "max_tokens": 9}, {"temperature": 0, "max_tokens": 9}),
            ("m", {"max_completion_tokens": 9}, {"temperature": 0.7, "max_completion_tokens": 9}),
        ],
    )
    def test_the_temperature_and_the_limit(self, llm, model, config, settings):
        server = llm("Yes")
        ask(Provider("openai", model, config), Prompt("?", "text", []), 60)
        sent = server.requests[0].json
        assert sent == {"model": model, "messages": sent["messages"], **settings}

    def test_a_principle_has_fewer_tokens(self, llm, start_run, contract):
        server = llm('{"result": true, "reason": "cut o')
        start_run(nondet="live")
        contract("gl.eq_principle.prompt_non_comparative(lambda: 'a', task='', criteria='')").run()
        assert {request.json["max_tokens"] for request in server.requests} == {1000}

    @pytest.mark.parametrize(
        ("form", "said", "got"),
        [
            ("text", None, ""),
            ("json", None, {}),
            ("json", '```json\n{"a": [1, "b', {"a": [1, "b"]}),
        ],
    )
    def test_empty_and_cut_off_answers(self, llm, start_run, contract, form, said, got):
        llm(said)
        asker = contract(LEAD.format("gl.nondet.exec_prompt('?', response_format=arg)"))
        run = start_run()
        for run.options["nondet"] in "record", "replay":
            assert asker.run(form) == got

    @pytest.mark.parametrize(
        ("cut", "whole"),
        [
            ('{"a', {"a": None}),
            ('{"a": ', {"a": None}),
            ('{"a": 1,', {"a": 1}),
            ('{"a": -', {"a": 0}),
            ('{"a": [fa', {"a": [False]}),
            ('{"a": "]\\u00', {"a": "]"}),
            ('{"a": "b\\ud83d', {"a": "b"}),
        ],
    )
    def test_the_last_member_is_finished(self, cut, whole):
        assert json.loads(completed_json(cut)) == whole

    def test_json_may_be_cut_anywhere(self):
        text = json.dumps({'k"{': [True, False, None, -1.5e30, {"é😀": "\\u\n"}, []], "z": {}})
        for end in range(len(text) + 1):
            parsed = json.loads(completed_json(text[:end]))
            assert json.dumps(parsed, ensure_ascii=False).encode().startswith(b"{")


class TestProviderFailures:
    @pytest.mark.parametrize(
        ("answer", "message"),
        [
            ((401, "Bad key sk-abc***xyz"), r"status 401\. Check the API key"),
            (
                (429, "Slow down, sk-abcdefgh-xyz"),
                r"429 \(Slow down, <hidden \w+>\)\. The rate limit",
            ),
            ([{"type": "text"}], "did not answer as an OpenAI-compatible endpoint does"),
            (lambda _: time.sleep(0.5) or "late", r"timed out after 0\.2 s"),
        ],
        ids=["401", "429", "malformed", "timeout"],
    )
    def test_each_is_clear_and_changes_nothing(
        self, embedded, llm, start_run, oracle, monkeypatch, answer, message
    ):
        llm(answer)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-abcdefgh-xyz")
        start_run(nondet="record", nondet_timeout=0.2 if callable(answer) else 60)
        contract, client, sender = oracle().deploy(), get_gl_client(), get_default_account().address
        with pytest.raises(
            ProviderError, match=f"scripted at http://127.0.0.1.*{message}"
        ) as failure:
            contract.ask(args=["?"]).transact(value=1)
        assert ("sk-abc" in str(failure.value), failure.value.__context__) == (False, None)
        assert (client.get_current_nonce(sender), client.get_balance(contract.address)) == (1, 0)
        assert (contract.all().call(), recorded()) == ([], [])

    def test_answers_before_a_failure_are_kept_and_topped_up(self, llm, start_run, contract):
        server, asker = llm("a", "a", (400, "No"), "a"), contract(ASK)
        run = start_run(nondet="record", nondet_samples=3)
        with pytest.raises(ProviderError):
            asker.run("?")
        run.options["nondet"] = "replay"
        with pytest.raises(MockNotFoundError, match=r"json is unfinished"):
            asker.run("?")
        for run.options["nondet"] in "record", "replay":
            assert asker.run("?") == "a"
        assert (len(server.requests), recorded()[0]["answers"]) == (4, ["a"] * 3)

    def test_each_answer_is_saved_at_once_and_needs_no_cache(
        self, llm, start_run, contract, project, monkeypatch
    ):
        monkeypatch.setenv("CHAINJIG_CACHE", str(project("a file", "") / "cache"))
        llm(lambda request: str([len(file["answers"]) for file in recorded()]))
        start_run(nondet="record", nondet_samples=3)
        contract(LEAD.format("gl.nondet.exec_prompt('?')")).run()
        assert recorded()[0]["answers"] == ["[]", "[1]", "[2]"]

    def test_openais_variables_reach_no_other_provider(self, embedded, llm, oracle, monkeypatch):
        monkeypatch.setenv("OPENAI_ORG_ID", "mine")
        monkeypatch.setenv("OPENAI_PROJECT_ID", "mine")
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer mine\nX-Team: mine")
        server = llm("Yes")
        settings = {"provider": "other", "model": "m", "plugin_config": {"api_url": server.url}}
        oracle().deploy().ask(args=["?"]).analyze(runs=1, **settings)
        assert "mine" not in str(server.requests[0].headers)

    @pytest.mark.parametrize("reply", ["Perhaps", "{}", '{"result": "true"}'])
    def test_a_judge_with_no_verdict_votes_against(self, llm, start_run, contract, reply):
        llm(reply)
        run = start_run(nondet="live")
        with pytest.raises(ConsensusError):
            contract("gl.eq_principle.prompt_comparative(lambda: 1, 'same')").run()
        (notice,) = run.take_notices()
        assert notice.endswith(f"gave no verdict as a judge, which counts as false: {reply!r}")

    @pytest.mark.parametrize("unusable", ["Sure!", "[1]"])
    def test_only_an_object_answers_a_json_prompt(
        self, embedded, llm, start_run, factory, unusable
    ):
        llm(unusable, unusable, "```json\n{}\n```", unusable, "{}", "{}")
        run = start_run(nondet="record")
        call = "gl.nondet.exec_prompt('?', response_format='json')"
        ask = factory(f"@gl.public.write\ndef ask(self): {LEAD.format(call)}").deploy().ask()
        with pytest.raises(ProviderError, match="asked for a JSON object, and gave"):
            ask.transact()
        assert recorded() == []
        run.options["nondet"] = "live"
        with pytest.raises(ProviderError, match="None of the 1 runs ended"):
            ask.analyze(runs=1)
        stats = ask.analyze(runs=4)
        assert (stats.success_rate, stats.server_error_runs) == (75, 1)

    def test_no_model_no_key_and_no_server(
        self, needs, start_run, contract, monkeypatch, closed_port
    ):
        needs("openai")
        run, asker = start_run(nondet="live"), contract(ASK)
        with pytest.raises(ProviderError, match="--nondet-model"):
            asker.run("?")
        with pytest.raises(ProviderError, match="OPENAI_API_KEY is not set"):
            Provider("openai", "any").api_key()
        monkeypatch.setenv("OPENAI_BASE_URL", closed_port)
        monkeypatch.setattr("openai._base_client.INITIAL_RETRY_DELAY", 0, raising=False)
        run.options["nondet_model"] = "any"
        with pytest.raises(ProviderError, match=r"cannot be reached \(Connection refused\)"):
            asker.run("?")

    def test_a_key_goes_only_where_it_was_meant_to(self, start_run, monkeypatch):
        monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai")
        own = Provider("openai", "m", plugin_config={"api_url": "http://127.0.0.1:1"})
        assert (own.api_key(), own.base_url()) == ("none", "http://127.0.0.1:1/v1")
        assert Provider("xai", "m").key_variables() == ["XAI_API_KEY"]
        with pytest.raises(InputError, match="not the key itself"):
            Provider("openai", "m", plugin_config={"api_key_env_var": "sk-pasted"}).api_key()
        with pytest.raises(UnsupportedError, match="openai-compatible"):
            Provider("anthropic", "m", plugin="anthropic").base_url()


class TestPages:
    PAGE = (
        '<html><head><meta charset="latin-1"><title>No</title><style>p {}</style></head>'
        "<body class=a>\n<h1>Caf\xe9</h1><p>A <b>bo</b>ld &amp;\n plain<br>page</p></body></html>"
    )

    def test_render_gives_text_or_html(self, site, start_run, contract):
        url = site(lambda _: (200, {"Content-Type": "text/html"}, self.PAGE.encode("latin-1"))).url
        render = contract(LEAD.format("gl.nondet.web.render(arg[0], mode=arg[1])"))
        run = start_run(nondet="record")
        for run.options["nondet"] in "record", "replay":
            assert render.run([url, "text"]) == "Café\n\nA bold & plain\npage"
            assert render.run([url, "html"]) == self.PAGE.partition("class=a>")[2].removesuffix(
                "</body></html>"
            )

    @pytest.mark.parametrize(
        ("kind", "page", "text"),
        [
            ("html", "<ul>\n <li>a</li>\n <li> b <i>c</i> </li>\n</ul>\n", "a\nb c"),
            ("html", "<table><tr><th>BTC<td>1</tr> <tr><td>ETH</td><td>2</table>", "BTC 1\nETH 2"),
            ("html", "<div><div>a</div></div><p>b</p><p></p><p>c</p>d", "a\n\nb\n\nc\n\nd"),
            ("html", "a<br><br><br/><br>b<my-tag>c</my-tag>", "a\n\nbc"),
            ("html", "a<pre>\nb   c\n  d</pre>e<noscript><p>f</p></noscript>g", "a\nb c\nd\neg"),
            ("plain", " a \t b\r\n\r\n\r\n<p>\n", "a b\n\n<p>\n"),
        ],
    )
    def test_rendered_text_has_a_browsers_lines(self, site, start_run, contract, kind, page, text):
        start_run(nondet="live")
        url = site(lambda _: (200, {"Content-Type": f"text/{kind}"}, page)).url
        assert contract(LEAD.format("gl.nondet.web.render(arg)")).run(url) == text

    @pytest.mark.parametrize(
        ("options", "page", "need"),
        [
            ("mode='screenshot'", "Hi", "screenshot"),
            ("wait_after_loaded='2s'", "Hi", "waits"),
            ("", "<div id=app></div><script>go()</script>", "runs the scripts"),
        ],
    )
    def test_what_needs_a_browser_raises(self, site, start_run, contract, options, page, need):
        start_run(nondet="live")
        render = contract(LEAD.format(f"gl.nondet.web.render(arg, {options})"))
        with pytest.raises(UnsupportedError, match=need):
            render.run(site(lambda _: (200, {}, page)).url)

    def test_replay_fetches_nothing(self, site, start_run, contract):
        server = site(lambda _: (200, {}, "Hi"))
        start_run()
        with pytest.raises(MockNotFoundError, match="--nondet record"):
            contract(LEAD.format(GET)).run(server.url)
        assert server.requests == []

    def test_a_changing_page_fails_consensus_as_on_the_chain(self, site, start_run, contract):
        ticks = itertools.count()
        server = site(
            lambda request: (200, {}, f"{next(ticks)}" if "tick" in request.path else b"\xff")
        )
        start_run(nondet="record")
        getter = contract(f"return gl.eq_principle.strict_eq(lambda: {GET})")
        assert getter.run(f"{server.url}/bytes") == b"\xff"
        with pytest.raises(ConsensusError):
            getter.run(f"{server.url}/tick")
        assert [len(saved["answers"]) for saved in recorded()] == [1, 6]

    def test_an_outage_is_replayed_and_reported(self, start_run, contract, closed_port):
        getter, run = contract(LEAD.format(GET)), start_run(nondet="record")
        for run.options["nondet"] in "record", "replay":
            with pytest.raises(Exception, match="SENDING_REQUEST"):
                getter.run(closed_port)
            assert "unreachable when it was recorded: Connection refused" in str(
                current_run().take_notices()
            )

    def test_a_huge_page_is_refused(self, site, start_run, contract):
        start_run(nondet="live")
        with pytest.raises(UnsupportedError, match="more than 10 MB"):
            contract(LEAD.format(GET)).run(site(lambda _: (200, {}, bytes(11 << 20))).url)


#: Files as format 1 first wrote them. Later releases must find and read them.
FROZEN = {
    "prompt-will-it-rain-ba750cc49c5ce56b.json": """{
  "format": 1, "kind": "prompt", "question": {"prompt": ["Will it", "rain?"], "format": "text"},
  "answers": [["Yes.", "Surely."], "No."], "models": ["scripted"]
}""",
    "judge-same-de98895b715162c7.json": """{
  "format": 1, "kind": "judge",
  "question": {"principle": "same", "leader": ["Yes.", "Surely."], "validator": "No."},
  "answers": [true]
}""",
    "web-example-com-a-c341af56e3c97a09.json": """{
  "format": 1, "kind": "web",
  "question": {"method": "GET", "url": "https://example.com/a?key=<hidden key>"},
  "answers": [{"status": 200, "headers": {"etag": "x"}, "body_base64": "/w=="}]
}""",
}


class TestFormat:
    def test_frozen_files_are_read_however_they_were_saved(self, project, start_run, contract):
        for name, text in FROZEN.items():
            project(RECORDINGS / name, "\ufeff" + text.replace("\n", "\r\n"))
        start_run()
        ask = "lambda: gl.nondet.exec_prompt(arg)"
        judged = contract(f"return gl.eq_principle.prompt_comparative({ask}, 'same')")
        assert judged.run("Will it\nrain?") == "Yes.\nSurely."
        assert contract(LEAD.format(GET)).run("https://example.com/a?key=1") == b"\xff"

    @pytest.mark.parametrize(
        ("old", "new", "message"),
        [
            ('"format": 1', '"format": 3', "Upgrade chainjig"),
            ('"answers"', '\n<<<<<<< HEAD\n"answers"', "as JSON: it has a merge conflict"),
            ('"No."', "7", "an answer is malformed"),
            ("rain?", "snow?", "its question was edited"),
        ],
    )
    def test_a_damaged_file_is_named_and_left(
        self, project, start_run, contract, old, new, message
    ):
        name, text = next(iter(FROZEN.items()))
        path = project(RECORDINGS / name, text.replace(old, new))
        start_run(nondet="record")
        with pytest.raises(InputError, match=f"{name}.*{message}"):
            contract(ASK).run("Will it\nrain?")
        assert path.read_text() == text.replace(old, new)
