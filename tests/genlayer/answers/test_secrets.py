"""Secrets stay out of recordings, and still tell questions apart."""

import base64
import hashlib
import html
import itertools
import json
import random
import re
import shutil
from pathlib import Path
from urllib.parse import quote, quote_plus, urlencode

import pytest

from chainjig.core.errors import InputError
from chainjig.core.run import current_run
from chainjig.core.trace import render_trace
from chainjig.genlayer import MockNotFoundError, ProviderError
from chainjig.genlayer.answers.questions import forms_of
from chainjig.genlayer.answers.recordings import Recording, adopt
from chainjig.genlayer.client.session import session
from chainjig.genlayer.sdk.wire import WebAnswer, WebRequest
from chainjig.genlayer.vm.frame import LOOPBACK

RECORDINGS = Path("tests/recordings")
KEY = 'Zq7/k+ "é<&>\\Xw9-0123'
ASK = "return gl.eq_principle.strict_eq(lambda: gl.nondet.exec_prompt(arg))"
#: The leader's answer, whatever a validator would get.
LEAD = "return gl.vm.run_nondet_unsafe(lambda: {}, lambda _: True)"
GET = "gl.nondet.web.get(arg).body"


def recorded():
    return [json.loads(path.read_text()) for path in sorted(RECORDINGS.glob("*"))]


def everything():
    """The names and the texts of all recordings, with binary bodies decoded."""
    bodies = [
        base64.b64decode(answer.get("body_base64", ""))
        for file in recorded()
        for answer in file["answers"]
        if isinstance(answer, dict)
    ]
    return f"{list(RECORDINGS.iterdir())} {recorded()} {bodies}"


def b64(text):
    return base64.b64encode(text.encode()).decode()


@pytest.fixture
def counter(site):
    """The URL of a site whose every answer is new."""
    numbers = itertools.count()
    return site(lambda request: (200, {}, str(next(numbers)))).url


@pytest.fixture
def record(start_run):
    return lambda: start_run(nondet="record", nondet_samples=1)


class TestHiding:
    CALL = """
        def post():
            url, key = arg
            reply = gl.nondet.web.post(
                url.replace("//", f"//me:pass-{key}@") + f"/?api_key=query-{key}&coin=eth",
                headers={"X-Thing": "plain", "X-Api-Key": f"header-{key}"},
                body='{"access_token": "body-%s"}' % key,
            )
            return reply.body.decode()
        return gl.eq_principle.strict_eq(post)
    """

    def test_none_is_recorded_and_another_key_replays(self, site, start_run, contract, direct_vm):
        def echo(request):
            text = f"{request.path} {request.headers['X-Api-Key']} {request.body.decode()}"
            return 200, {"Set-Cookie": "id=s3cret"}, text

        server, poster, run = site(echo), contract(self.CALL), start_run(nondet="record")
        first = poster.run([server.url, "s3cret"])
        assert (
            first == '/?api_key=query-s3cret&coin=eth header-s3cret {"access_token": "body-s3cret"}'
        )
        (path,) = RECORDINGS.iterdir()
        assert "s3cret" not in f"{path} {path.read_text()}"
        run.options["nondet"] = "replay"
        assert poster.run([server.url, "another"]) == first.replace("s3cret", "another")
        with pytest.raises(MockNotFoundError) as missing:
            poster.run([f"{server.url}/new", "s3cret"])
        assert "s3cret" not in f"{missing.value} {current_run().take_notices()}"

    @pytest.mark.parametrize(
        "sending", ["url + '/?apikey=' + key", "url + '/?token=' + key", "url, headers=bearer"]
    )
    def test_an_echo_reaches_no_prompt_table_trace_or_analysis(
        self, embedded, site, llm, start_run, factory, capsys, caplog, sending
    ):
        caplog.set_level("DEBUG")
        key, ticks = "s3cret-0123456789", itertools.count()
        url = site(lambda asked: (200, {}, f"{asked.path} {asked.headers['Authorization']}")).url
        llm(lambda request: f"{request.json['messages'][0]['content']} {next(ticks)}")
        for mode in "record", "replay":
            start_run(nondet=mode)
            reader = factory(f"""
                @gl.public.write
                def read(self, url, key):
                    bearer = {{"Authorization": "Bearer " + key}}
                    page = lambda: gl.nondet.web.get({sending}).body.decode().replace("=", " ")
                    said = gl.eq_principle.strict_eq(lambda: gl.nondet.exec_prompt(page()))
                    assert key in said
            """).deploy()
            assert reader.read(args=[url, key]).transact()["status_name"] == "UNDETERMINED"
            assert reader.read(args=[url, key]).analyze(runs=1).success_rate == 100
            files = [*RECORDINGS.iterdir(), *Path("artifacts").rglob("*.json")]
            texts = [
                capsys.readouterr().err,
                render_trace(session().calls()),
                *map(Path.read_text, files),
            ]
            assert all("<hidden" in text for text in texts)
            assert "s3cret" not in f"{files} {texts} {caplog.text}"

    def test_a_carried_value_hidden_on_suspicion_still_tells_prompts_apart(
        self, site, llm, start_run, contract
    ):
        url, model = site(lambda _: (200, {}, "")).url, llm("first", "second")
        get = "gl.nondet.web.get(arg[0] + '/?token=' + arg[1])"
        asker = contract(LEAD.format(f"{get} and gl.nondet.exec_prompt(arg[1])"))
        for coin, answer in ("So1" + "a" * 20, "first"), ("So1" + "b" * 20, "second"):
            start_run(nondet="record", nondet_samples=1)
            assert asker.run([url, coin]) == answer
        assert len(model.requests) == 2

    def test_a_granted_token_works_and_is_never_saved(self, site, start_run, contract):
        def answer(request):
            if request.path == "/login":
                return 200, {}, '{"access_token": "s3cret/grant"}'
            works = request.headers["Authorization"] == "Bearer s3cret/grant"
            return 200, {}, f"{works} s3cret/grant"

        server = site(answer)
        user = contract("""
            def use():
                token = gl.nondet.web.post(arg[0] + "/login").body.decode().split('"')[3]
                headers = {"Authorization": "Bearer " + token}
                reply = gl.nondet.web.get(arg[0] + arg[1], headers=headers).body.decode()
                return reply.replace(token, "mine")
            return gl.eq_principle.strict_eq(use)
        """)
        for mode in "record", "replay":
            start_run(nondet=mode)
            assert user.run([server.url, "/me"]) == "True mine"
        assert "s3cret" not in str(recorded())
        start_run(nondet="record")
        with pytest.raises(InputError, match="Delete the recordings that have this text"):
            user.run([server.url, "/more"])

    def test_a_variables_value_is_hidden_wherever_it_is(
        self, llm, start_run, contract, monkeypatch
    ):
        llm(lambda request: request.json["messages"][0]["content"])
        monkeypatch.setenv("WEATHER_API_KEY", "abcd1234efgh")
        start_run(nondet="record")
        assert contract(ASK).run("See /v1/abcd1234efgh/rain") == "See /v1/abcd1234efgh/rain"
        assert recorded()[0]["answers"][0] == "See /v1/<hidden WEATHER_API_KEY>/rain"
        assert "abcd1234" not in f"{list(RECORDINGS.iterdir())} {recorded()}"

    def test_a_value_hidden_on_suspicion_still_tells_requests_apart(
        self, site, start_run, contract
    ):
        server, getter = site(lambda request: (200, {}, request.path)), contract(LEAD.format(GET))
        run = start_run(nondet="record")
        for run.options["nondet"] in "record", "replay":
            for coin in "eth", "btc", "wrapped-bitcoin":
                assert getter.run(f"{server.url}/?token={coin}") == f"/?token={coin}".encode()


PART = '--b\r\nContent-Disposition: form-data; name="password"\r\n\r\n{}\r\n--b--\r\n'
#: Each gives the end of a URL, the headers and the body that carry a key.
CARRIERS = {
    "parameter": lambda key: ("/?" + urlencode({"apiKey": key}), {}, None),
    "brackets": lambda key: ("/?" + urlencode({"auth[api_key]": key}), {}, None),
    "JSON in a URL": lambda key: ("/?q=" + quote(json.dumps({"password": key})), {}, None),
    "URL in a URL": lambda key: ("/?to=" + quote("/a?api_key=" + quote_plus(key)), {}, None),
    "bearer": lambda key: ("/", {"AUTHORIZATION": f"Bearer {key}"}, None),
    "basic": lambda key: ("/", {"Authorization": "Basic " + b64(f"me:{key}")}, None),
    "cookie": lambda key: ("/", {"Cookie": f"a=1; sid={quote(key)}"}, None),
    "form": lambda key: ("/", {}, urlencode({"a": 1, "client_secret": key})),
    "JSON": lambda key: ("/", {}, json.dumps({"a": [{"password": key}]})),
    "JSON list": lambda key: ("/", {}, json.dumps({"api_key": [key]})),
    "JSON in JSON": lambda key: ("/", {}, json.dumps({"a": json.dumps({"password": key})})),
    "escaped name": lambda key: ("/", {}, '{"p\\u0061ssword": ' + json.dumps(key) + "}"),
    "multipart": lambda key: ("/", {}, PART.format(key)),
    "XML": lambda key: ("/", {}, f"<s:Body><s:Password>{html.escape(key)}</s:Password></s:Body>"),
    "XML attribute": lambda key: ("/", {}, f'<login apiKey="{html.escape(key)}"/>'),
    "GraphQL": lambda key: ("/", {}, json.dumps({"query": f"{{a(password: {json.dumps(key)})}}"})),
    "binary": lambda key: ("/", {}, b"\xff" + json.dumps({"password": key}).encode()),
}
ECHOES = {
    "plain": str,
    "JSON": json.dumps,
    "percent": quote,
    "form": quote_plus,
    "HTML": html.escape,
    "base64": b64,
}
RARE_ECHOES = {
    "PHP's JSON": lambda key: json.dumps(key).replace("/", "\\/"),
    "percent twice": lambda key: quote(quote(key)),
    "JSON in a URL": lambda key: quote(json.dumps(key)),
    "JSON in HTML": lambda key: html.escape(json.dumps(key)),
    "HTML in JSON": lambda key: json.dumps(html.escape(key)),
    "numeric HTML": lambda key: "".join(c if c.isalnum() else f"&#{ord(c)};" for c in key),
    "within base64": lambda key: b64(f"me:{key}!"),
}


class TestEncodings:
    @pytest.mark.parametrize("carrier", CARRIERS)
    def test_a_key_is_found_in_the_request(self, record, start_run, counter, fetch, carrier):
        def send(key):
            ending, headers, body = CARRIERS[carrier](key)
            return fetch(counter + ending, headers, body)

        record()
        assert send(KEY) == "0"
        assert not re.search("Zq7|Xw9|" + re.escape(b64(f"me:{KEY}")[8:20]), everything())
        for key, notices in (KEY, 0), ("dummy", 1):
            run = start_run()
            assert (send(key), len(run.take_notices().keys() - {LOOPBACK})) == ("0", notices)

    @pytest.mark.parametrize("echo", ECHOES | RARE_ECHOES)
    def test_an_echo_comes_back_as_it_was_spelt(self, record, start_run, site, fetch, echo):
        spell = (ECHOES | RARE_ECHOES)[echo]
        url = site(lambda _: (200, {"X-Seen": quote(KEY)}, f"Saw {spell(KEY)}.")).url

        def send(key, header=None):
            return fetch(url, body=json.dumps({"password": key}), header=header)

        for start in record, start_run:
            start()
            assert (send(KEY), send(KEY, "x-seen")) == (f"Saw {spell(KEY)}.", quote(KEY))
        assert spell(KEY)[8:-4] not in next(RECORDINGS.iterdir()).read_text()
        assert "Xw9-" not in everything()
        start_run()
        if echo in ECHOES:
            assert send("an/other key") == f"Saw {spell('an/other key')}."
        else:
            with pytest.raises(InputError, match="leaves out the value of password"):
                send("an/other key")

    def test_a_providers_error_has_no_key_and_no_escape(self, llm, start_run, ask, monkeypatch):
        llm((400, "\x1b[2J" + quote("sk-ab/cd+0123", safe="") + b64("sk-ab/cd+0123")))
        monkeypatch.setenv("OPENAI_API_KEY", "sk-ab/cd+0123")
        start_run(nondet="live")
        with pytest.raises(ProviderError, match=r"\\x1b\[2J(<hidden OPENAI_API_KEY>){2}"):
            ask("?")

    def test_a_password_leaves_no_mark_but_its_slow_hash(self, record, site, fetch, monkeypatch):
        url, costs, files = site(lambda _: (200, {}, "")).url, [], []
        monkeypatch.setattr(hashlib, "scrypt", lambda _, n, **more: costs.append(n) or bytes(32))
        for password in "weak1", "weak2":
            record()
            fetch(f"{url}/?password={password}")
            files.append((list(RECORDINGS.iterdir()), {**recorded()[0], "answers": None}))
            shutil.rmtree(RECORDINGS)
        assert (files[0], costs) == (files[1], [2**14] * 2)

    def test_no_key_reaches_the_output_or_junit_xml(self, pytester, source):
        body = "def __init__(self, key): gl.eq_principle.strict_eq(lambda: gl.nondet.web.get("
        body += "'https://example.com', headers={'X-Api-Key': key}).body)"
        pytester.makepyfile(
            sender=source(f"class Sender(gl.Contract):\n    {body}"),
            test_it="""
            def test_it(direct_vm, direct_deploy):
                key = "Xw9/" + "0123456789"
                print("sending", key)
                direct_vm.mock_web("example", {"body": key})
                direct_deploy("sender.py", key)
                assert key == "other"
            """,
        )
        result = pytester.runpytest("--junitxml=out.xml", "-ojunit_logging=all", "--showlocals")
        result.assert_outcomes(failed=1)
        for text in result.stdout.str(), (pytester.path / "out.xml").read_text():
            assert ("hidden x-api-key" in text, "Xw9/0123" in text) == (True, False)

    def test_a_key_that_runs_past_the_end_of_a_field(self, record, counter, fetch, monkeypatch):
        monkeypatch.setenv("DB_PASSWORD", "Zq7-0123&Xw9-0123")
        record()
        fetch(f"{counter}/?token=v1:Zq7-0123&Xw9-0123")
        assert not re.search("Zq7|Xw9", everything())


class TestTellingApart:
    @pytest.mark.parametrize(
        ("first", "second"),
        [
            (("/?secretary=kerry",), ("/?secretary=rice",)),
            (("/?password_policy=weak",), ("/?password_policy=strict",)),
            (("/?a=1&b=2",), ("/?b=2&a=1",)),
            (("/Page",), ("/page",)),
            (("/" + "a" * 300 + "b",), ("/" + "a" * 300 + "c",)),
            (("/?q=<hidden q>",), ("/?q=<hidden >q>",)),
            (("/", {"X-Region": "north"}), ("/", {"X-Region": "south"})),
            (("/", {"Authorization": "Basic x"}), ("/", {"Authorization": "Bearer x"})),
            (("/", {}, b"\xff"), ("/", {}, b"\\xff")),
            (("/", {}, '{"cookie_count": 1}'), ("/", {}, '{"cookie_count": 2}')),
        ],
    )
    def test_requests(self, record, start_run, counter, fetch, first, second):
        def send(ending, *rest):
            return fetch(counter + ending, *rest)

        record()
        assert send(*first) == "0"
        start_run()
        with pytest.raises(MockNotFoundError, match="No web mock"):
            send(*second)
        for start in record, start_run:
            start()
            assert (send(*second), send(*first)) == ("1", "0")

    @pytest.mark.parametrize("name", ["authorization_status", "password"])
    def test_prompts_that_differ_in_something_hidden(self, llm, record, start_run, ask, name):
        llm("first", "second")
        for start in record, start_run:
            start()
            assert [ask(json.dumps({name: value})) for value in "ab"] == ["first", "second"]
        with pytest.raises(MockNotFoundError, match=f"another value for {name}"):
            ask(json.dumps({name: "c"}))

    @pytest.mark.parametrize("escape", [b64, quote_plus, html.escape])
    def test_prompts_that_spell_a_key_in_two_ways(
        self, llm, record, start_run, ask, monkeypatch, escape
    ):
        monkeypatch.setenv("SERVICE_KEY", KEY)
        llm("plain", "escaped")
        record()
        assert ask(KEY) == "plain"
        start_run()
        with pytest.raises(MockNotFoundError, match="another value for SERVICE_KEY"):
            ask(escape(KEY))
        for start in record, start_run:
            start()
            assert (ask(escape(KEY)), ask(KEY)) == ("escaped", "plain")
        assert not re.search("Zq7|Xw9", everything())

    def test_a_key_that_needs_escapes_replays_with_one_that_does_not(
        self, record, start_run, counter, fetch, monkeypatch
    ):
        for start, key in (record, KEY), (start_run, "dummy0123456789"):
            monkeypatch.setenv("SERVICE_API_KEY", key)
            start()
            assert fetch(f"{counter}/v2/{quote(key, safe='')}") == "0"

    def test_a_variable_that_holds_a_word(self, llm, record, start_run, ask, monkeypatch):
        llm("first", "second")
        for start, coin in (record, "ethereum"), (start_run, "dogecoin"):
            start()
            monkeypatch.setenv("COIN_TOKEN", coin)
            if start is record:
                assert (ask("Buy ethereum?"), ask("Sell dogecoin?")) == ("first", "second")
        assert ask("Sell dogecoin?") == "second"
        with pytest.raises(MockNotFoundError, match="another value for COIN_TOKEN"):
            ask("Buy dogecoin?")

    def test_validators_settings(self, embedded, llm, record, oracle):
        server = llm("Yes")
        record()
        ask = oracle().deploy().ask(args=["?"])
        ask.analyze("openai", "m", runs=1)
        ask.analyze("openai", "m", {"temperature": 1}, runs=1)
        ask.analyze("openai", "m", plugin_config={"api_url": server.url}, runs=1)
        assert len(recorded()) == len(server.requests) == 3


class TestOtherKeys:
    @pytest.fixture
    def send(self, counter, fetch):
        return lambda key: fetch(counter, {"Authorization": f"Bearer {key}"})

    def test_each_credential_keeps_its_own_answer(self, record, start_run, send):
        for key, answer in ("alice", "0"), ("bob", "1"):
            record()
            assert send(key) == answer
        start_run()
        assert (send("bob"), send("alice")) == ("1", "0")
        start_run()
        with pytest.raises(MockNotFoundError, match="their answers differ"):
            send("carol")

    @pytest.mark.parametrize("keys", [("right", "wrong"), ("wrong", "right"), ("a", "b")])
    def test_one_file_does_not_answer_two(self, record, start_run, send, keys):
        record()
        send("right")
        start_run()
        assert send(keys[0]) == "0"
        with pytest.raises(MockNotFoundError, match="already answered another question"):
            send(keys[1])

    def test_variables_say_which_is_meant(self, record, start_run, send, monkeypatch):
        for start, ending in (record, "real-0123456789"), (start_run, "x"):
            run = start()
            for name in "ALICE", "BOB":
                monkeypatch.setenv(f"{name}_TOKEN", name + ending)
            if start is record:
                assert [send(key) for key in ("ALICE" + ending, "BOB" + ending, "bad")] == [*"012"]
        assert [send(key) for key in ("bad", "BOBx", "ALICEx")] == [*"210"]
        assert list(run.take_notices()) == [LOOPBACK]

    def test_a_key_that_is_not_the_variables_is_another_question(
        self, record, start_run, send, monkeypatch
    ):
        monkeypatch.setenv("MY_API_KEY", "real-0123456789")
        record()
        send("real-0123456789")
        start_run()
        with pytest.raises(MockNotFoundError, match="another value for authorization"):
            send("wrong")
        monkeypatch.delenv("MY_API_KEY")
        assert send("") == "0"

    def test_two_users_tokens_stay_apart(self, record, start_run, site, fetch):
        def answer(request):
            if request.path == "/me":
                return 200, {}, request.headers["Cookie"][4:7]
            return 200, {"Set-Cookie": f"sid={request.path[1:]}-Xw9-0123; Path=/"}, ""

        url = site(answer).url
        for start, cookie in (record, "sid=ann-Xw9-0123"), (start_run, "sid=stand-in-"):
            start()
            cookies = [fetch(f"{url}/{name}", header="set-cookie") for name in ("ann", "bob")]
            assert cookies[0].startswith(cookie)
            sent = [{"Cookie": text.removesuffix("; Path=/")} for text in reversed(cookies)]
            assert [fetch(f"{url}/me", headers) for headers in sent] == ["bob", "ann"]
        assert "Xw9" not in everything()


class TestPlaceholders:
    @pytest.mark.parametrize("elsewhere", [None, "different"])
    def test_a_missing_value_is_named(self, record, start_run, site, fetch, monkeypatch, elsewhere):
        url = site(lambda _: (200, {}, "Made with mariadb1")).url
        monkeypatch.setenv("DB_PASSWORD", "mariadb1")
        for start in record, start_run:
            start()
            assert fetch(url) == "Made with mariadb1"
        monkeypatch.delenv("DB_PASSWORD")
        if elsewhere:
            monkeypatch.setenv("DB_PASSWORD", elsewhere)
        start_run()
        with pytest.raises(InputError, match="leaves out the value of DB_PASSWORD"):
            fetch(url)

    def test_text_that_looks_like_one_is_text(self, record, start_run, site, fetch):
        page = "<hidden api_key> <hidden > <hidden> <hidden<hidden x:json> <key-0123456789>"
        url = site(lambda _: (200, {"X-Note": "<hidden>"}, page)).url + "/?api_key=key-0123456789"
        for start in record, start_run:
            start()
            assert (fetch(url), fetch(url, header="x-note")) == (page, "<hidden>")

    def test_a_live_contract_gets_the_real_token(self, start_run, site, fetch):
        page = '{"access_token": "Xw9-0123456789"}'
        start_run(nondet="live")
        assert fetch(site(lambda _: (200, {}, page)).url) == page

    def test_random_requests_and_pages_lose_nothing(self, start_run, monkeypatch):
        monkeypatch.setattr(hashlib, "scrypt", lambda value, **_: hashlib.sha256(value).digest())
        monkeypatch.setenv("SOME_KEY", "abcd/1234efgh")
        pieces = [*"&=?;@:,{}[]\\ \n\xe9+", '"', '":"', "%22", "%", "<hidden", " >", "://", "--"]
        pieces += ["api_key", '"password"', "token", "a", "abcd/1234efgh", "abcd%2F1234efgh"]
        draw = random.Random(1)
        for _ in range(150):
            start_run()
            url, header, body, page = ("".join(draw.choices(pieces, k=12)) for _ in range(4))
            request = WebRequest(
                f"https://a.example/{url}", "POST", {"a": header.encode()}, body.encode()
            )
            question = next(forms_of(request, None))
            recording = Recording(Path("unused"), question)
            answer = WebAnswer(200, {}, f"{url}{page}{body}".encode())
            recording.add(answer)
            assert recording.answers == [answer]
            assert "1234efgh" not in str(recording.content), request


class TestLaterFormats:
    def test_neither_recording_nor_a_worker_replaces_one(self, record, counter, fetch):
        record()
        fetch(counter)
        (path,), (content,) = RECORDINGS.iterdir(), recorded()
        path.write_text('{"format": 3}')
        with pytest.raises(InputError, match="Upgrade chainjig"):
            fetch(counter)
        with pytest.raises(InputError, match="Upgrade chainjig"):
            adopt(path, content)
        assert path.read_text() == '{"format": 3}'
