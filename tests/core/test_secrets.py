import base64
import html
import json
from urllib.parse import quote, quote_plus

import pytest

from chainjig.core.net import Url
from chainjig.core.secrets import hide, keep_secret

pytestmark = pytest.mark.usefixtures("run")

KEY = "DUMMY/pä\"ss w<&>rd+'😀1"


@pytest.mark.parametrize(
    "escape",
    [
        str,
        repr,
        ascii,
        json.dumps,
        lambda key: json.dumps(json.dumps(key)),
        lambda key: json.dumps(key, ensure_ascii=False).replace("/", "\\/"),
        lambda key: repr(key.encode()),
        lambda key: key.encode().decode("latin-1"),
        quote,
        quote_plus,
        lambda key: quote(quote(key, safe="")),
        html.escape,
        lambda key: key.encode("ascii", "xmlcharrefreplace").decode(),
    ],
)
def test_a_key_is_hidden_however_it_is_escaped(escape):
    keep_secret(KEY, "KEY")
    assert "DUMMY" not in hide(escape(KEY))
    assert "<hidden KEY>" in hide(escape(KEY))


@pytest.mark.parametrize("user", ["", "a", "ab"])
@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
def test_a_key_is_hidden_in_base64_at_any_offset(user, encode):
    keep_secret(KEY, "KEY")
    start, _, end = hide(encode(f"{user}:{KEY}".encode()).decode()).partition("<hidden KEY>")
    assert len(start + end) < 10


def test_other_text_stays_as_it_is():
    keep_secret(KEY, "KEY")
    keep_secret("short", "PIN")
    text = '{"authorization_status": "approved", "secretary": "short"}'
    assert hide(text) == text


@pytest.mark.parametrize(
    "rest",
    [
        "node.example/v2/DUMMYKEY123",
        "node.example/ws?apikey=DUMMYKEY123&x=1",
        "node.example/?DUMMYKEY123",
        "me:DUMMYKEY123@node.example",
        "DUMMYKEY123@node.example",
    ],
)
def test_a_urls_key_is_hidden_wherever_it_stands(rest):
    url = Url(f"wss://{rest}")
    assert url == f"wss://{rest}"
    assert "DUMMY" not in repr(url) + hide(f"{url} has no key DUMMYKEY123")
    assert "node.example" in repr(url)


def test_the_name_of_a_service_is_no_key():
    Url("wss://node.example/polkadot")
    assert hide("polkadot") == "polkadot"
