"""Recordings as the release with format 1 wrote them, which are in the folder format1."""

import json
import shutil
from pathlib import Path

import pytest

from chainjig.core.errors import InputError
from chainjig.genlayer import MockNotFoundError
from chainjig.genlayer.answers import web
from chainjig.genlayer.sdk.wire import WebAnswer

RECORDINGS = Path("tests/recordings")
SITE = "https://example.com"


@pytest.fixture
def run(start_run, monkeypatch):
    shutil.copytree(Path(__file__).with_name("format1"), RECORDINGS)
    monkeypatch.delenv("POSTGRES_PASSWORD", raising=False)
    return start_run()


@pytest.mark.parametrize("key", ["first-key-0001", "another-key-0002"])
def test_an_echoed_key_is_found_and_given_back(run, ask, fetch, key):
    page = fetch(f"{SITE}/weather?api_key={key}")
    assert (page, ask(page)) == (f"Sunny, {key}", f"Re: Sunny, {key}")
    assert all("has format 1" in text for text in run.take_notices())


def test_a_short_dummy_key_is_given_back_too(run, fetch):
    assert fetch(f"{SITE}/weather?api_key=x") == "Sunny, x"


def test_a_variable_in_a_path_and_a_suspect_parameter(run, fetch, monkeypatch):
    monkeypatch.setenv("WEATHER_API_KEY", "another-key-0002")
    assert fetch(f"{SITE}/v1/another-key-0002/rain?token=eth") == "Sunny, eth"
    with pytest.raises(MockNotFoundError, match="No web mock"):
        fetch(f"{SITE}/v1/another-key-0002/rain?token=btc")


def test_a_login_headers_and_a_binary_body(run, fetch):
    headers = {"X-Thing": "a", "Content-Type": "text/json"}
    body = b'{"password": "first-pass-0002", "blob": "\xff"}'
    assert fetch("https://me:first-pass-0001@example.com/orders", headers, body) == "Sunny, /orders"


def test_a_granted_token_finds_the_request_that_used_it(run, fetch):
    token = json.loads(fetch(f"{SITE}/login", body=b""))["access_token"]
    assert fetch(f"{SITE}/me", {"Authorization": f"Bearer {token}"}) == "Hello"


def test_the_non_comparative_principle_needs_no_new_recording(run, contract):
    run.options |= {"nondet": "record", "nondet_samples": 1}
    call = "gl.eq_principle.prompt_non_comparative(lambda: arg, task='Sum up', criteria='Fair')"
    before = set(RECORDINGS.iterdir())
    assert contract(f"return {call}").run("A long text") == "Re: Sum up\nFair\nA long text"
    assert (set(RECORDINGS.iterdir()), run.take_notices()) == (before, {})


def test_a_missing_variable_is_named(run, fetch, monkeypatch):
    with pytest.raises(InputError, match="the value of POSTGRES_PASSWORD"):
        fetch(f"{SITE}/about")
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    assert fetch(f"{SITE}/about") == "We run on postgres, with <hidden input> tags"


def test_recording_mends_a_file_whose_variable_is_missing(run, fetch, monkeypatch):
    asked = []
    page = WebAnswer(200, {}, b"Fresh")
    monkeypatch.setattr(web, "fetch", lambda request, timeout: asked.append(request.url) or page)
    run.options |= {"nondet": "record", "nondet_samples": 1}
    assert (fetch(f"{SITE}/about"), asked) == ("Fresh", [f"{SITE}/about"])


def test_a_file_that_fits_two_questions_answers_only_one(run, ask, fetch):
    assert fetch(f"{SITE}/born?secretary=kerry") == "1943"
    assert "approved" in ask('Ship? {"authorization_status": "approved"}')
    assert ["has format 1" in text for text in run.take_notices()] == [True, True]
    with pytest.raises(MockNotFoundError, match="already answered another question"):
        fetch(f"{SITE}/born?secretary=rice")
    with pytest.raises(MockNotFoundError, match="already answered another question"):
        ask('Ship? {"authorization_status": "rejected"}')


def test_recording_replaces_such_a_file_and_leaves_it(run, llm, start_run, ask):
    llm(lambda request: request.json["messages"][0]["content"][-10:-2])
    before = {path: path.read_bytes() for path in RECORDINGS.iterdir()}
    for mode in "record", "replay":
        run = start_run(nondet=mode, nondet_samples=1)
        for status in "rejected", "approved":
            assert ask(f'Ship? {{"authorization_status": "{status}"}}') == status
        assert run.take_notices() == {}
    assert before == {path: path.read_bytes() for path in before}


def test_more_samples_are_added_to_the_ones_that_were_paid_for(run, llm, start_run, contract):
    server = llm(lambda sent: '{"result": true}' if "response_format" in sent.json else "New")
    start_run(nondet="record", nondet_samples=2)
    call = "gl.eq_principle.prompt_non_comparative(lambda: arg, task='Sum up', criteria='Fair')"
    contract(f"return {call}").run("A long text")
    files = [json.loads(path.read_text()) for path in sorted(RECORDINGS.iterdir())]
    assert [(file["answers"], file["models"]) for file in files if file["format"] == 2] == [
        ([True, True], ["m", "scripted"]),
        ([["Re: Sum up", "Fair", "A long text"], "New"], ["m", "scripted"]),
    ]
    assert len(server.requests) == 2
