"""Contracts that give what their leader was told."""

import pytest

LEAD = "return gl.vm.run_nondet_unsafe(lambda: {}, lambda _: True)"


@pytest.fixture
def ask(contract):
    return contract(LEAD.format("gl.nondet.exec_prompt(arg)")).run


@pytest.fixture
def fetch(contract):
    """Gives the body of a GET, or with `body` of a POST. With `header`, it gives that header."""
    request = "gl.nondet.web.request(arg[0], method=arg[1], headers=arg[2], body=arg[3])"
    sender = contract(LEAD.format(f"vars({request})"))

    def fetch(url, headers=None, body=None, header=None):
        page = sender.run([url, "GET" if body is None else "POST", headers or {}, body])
        return (page["headers"][header] if header else page["body"]).decode(errors="replace")

    return fetch
