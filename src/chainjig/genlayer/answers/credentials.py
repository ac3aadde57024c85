"""The search for a request's fields that may hold a credential, which goes by their syntax.

A field is found with its decoded name and value, and with its place in the text. All the rest of
the text can thus be kept as it is, so hiding a field never makes two requests look alike.
"""

import base64
import html
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote, unquote_plus

from chainjig.core.secrets import SHORTEST, spellings
from chainjig.genlayer.sdk.wire import WebRequest

# These are tried on a name in lower case, with only its letters.
_WORDS = (
    "api(key|token)|(access|auth|private|secret)(key|token)|(refresh|session)token|secret(?!ar)|"
    "passw(or)?d|passphrase|authorization|cookie"
)
_CREDENTIAL = re.compile(f"({_WORDS})$")
_SENSITIVE = re.compile(f"{_WORDS}|^idtoken$")
#: In a request, more names are suspect: `token=` carries a coin as often as a password.
_SUSPECT = re.compile(
    f"{_WORDS}|(key|token|auth|sig|signature|appid|pass|pwd|credentials?|session(id)?|jwt)$"
)
_SIGN_OF_A_FIELD = re.compile("[@%]|key|token|auth|sig|app|pass|pwd|cred|sess|jwt|secret|cookie")
_GRANT = re.compile("(access|refresh|id|auth|session)token")
_GRANTING_HEADER = re.compile(f"({_WORDS}|key|token|auth|session(id)?|authenticationinfo)$")
_PLAIN_HEADERS = "accept", "accept-language", "content-type", "user-agent"

_NAME = r"[\w.%\[\]-]{1,200}+"
_LOGIN = re.compile(r"(?<=://)([^/\s?#\"'<>:]*)(?::([^/\s?#\"<>]*))?@(?![^/\s?#\"'<>]*@)")
_PAIR = re.compile(rf"(?:^|[?&;#])({_NAME})=([^&#]*)")
#: Where a URL stands within other text, a space or a quote ends it.
_PAIR_IN_TEXT = re.compile(rf"(?:^|[?&;#])({_NAME})=([^&#\s\"'<>\\]+)")
_PART = re.compile(
    r'; *name="?([^"\r\n;]{1,200}+).{0,500}+\n(?:[^\r\n].*\n)*\r?\n((?s:.*?))(?=\r?\n--)'
)
#: These find an element of XML, and an argument in GraphQL or an attribute in XML.
_ELEMENT = re.compile(r"<(?:\w+:)?([\w.-]{1,200}+)(?:\s[^<>]{0,500}+)?>([^<]+)</")
_QUOTED = re.compile(r'(?<![\w"])(\w{1,200}+)\s*[:=]\s*"((?:[^"\\]|\\.)++)"')
_STRING = r'"(?:[^"\\]|\\.)*+"'
_MEMBER = re.compile(r'("(?:[^"\\]|\\.){1,200}+")\s*:\s*(?=["{[]|-?\d)')
_LEAF = re.compile(rf"({_STRING})(\s*:)?")
_COOKIE = re.compile(r"(?:^|,)\s*([^\s=;,]+)=([^;,]+)")
_JSON = json.JSONDecoder(strict=False, parse_int=str, parse_float=str)
_DEEPEST = 4


class Field(NamedTuple):
    """A named value in a text, such as a URL's parameter or a JSON member, after decoding."""

    name: str
    value: str
    #: Where the value is in the text, in its escaped form.
    start: int
    end: int


def text_of(raw: bytes) -> str:
    """Give bytes as text, even if they are not UTF-8. `bytes_of` turns it back."""
    return raw.decode(errors="surrogateescape")


def bytes_of(text: str) -> bytes:
    """Give back the bytes that `text_of` made a text from."""
    return text.encode(errors="surrogateescape")


def _letters(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())


def names_credential(name: str) -> bool:
    """Tell whether a name says that its value is a credential, and does not just mention one."""
    return _CREDENTIAL.search(_letters(name)) is not None


def parts_of(request: WebRequest) -> dict[str, tuple[str, list[Field]]]:
    """Give a request's URL, headers and body as texts, each with its fields."""
    parts = {"url": (request.url, list(_fields(request.url, _SUSPECT, _PAIR)))}
    headers: dict[str, list[str]] = {}
    for name, value in request.headers.items():
        headers.setdefault(name.lower(), []).append(text_of(value))
    for name, values in sorted(headers.items()):
        text = "\n".join(values)
        parts[f"header {name}"] = text, list(_in_header(name, text))
    if request.body:
        text = text_of(request.body)
        pairs = _PAIR if re.match(f"{_NAME}=", text) else _PAIR_IN_TEXT
        parts["body"] = text, list(_fields(text, _SUSPECT, pairs))
    return parts


def may_have_fields(url: str) -> bool:
    """Tell at a glance whether a URL may have such a field, which spares most the parsing."""
    return _SIGN_OF_A_FIELD.search(url.lower()) is not None


def fields_in_text(text: str) -> list[Field]:
    """Find the fields of the URLs and the JSON that a prompt, a page or a message contains."""
    return list(_fields(text, _SENSITIVE, _PAIR_IN_TEXT))


def granted_fields(text: str, header: str = "") -> list[Field]:
    """Find the tokens that a response hands out, in its body or in the header of this name."""
    if "cookie" in header:
        return [Field(found[1], found[2], *found.span(2)) for found in _COOKIE.finditer(text)]
    if _GRANTING_HEADER.search(_letters(header)):
        fields = [next(_in_header(header, text))]
    else:
        fields = [field for field in fields_in_text(text) if _GRANT.fullmatch(_letters(field.name))]
    return [field for field in fields if len(field.value) >= SHORTEST]


def _in_header(name: str, text: str) -> Iterator[Field]:
    if name in _PLAIN_HEADERS:
        yield from fields_in_text(text)
        return
    scheme = re.match("(?i)(basic|bearer|digest|token|apikey)( +|$)|", text)
    start = scheme.end() if scheme else 0
    yield Field(name, text[start:], start, len(text))
    # A server may echo a piece of the value, so the pieces are fields too.
    pieces = re.findall(r'[=\s]"?([^\s;,&"=][^\s;,&"]*)', text[start:])
    if text.lower().startswith("basic "):
        with suppress(ValueError):
            user, _, password = text_of(base64.b64decode(text[start:])).partition(":")
            pieces = [password or user]
    yield from (Field(f"part of {name}", piece, start, len(text)) for piece in pieces)


def _fields(
    text: str, members: re.Pattern[str], pairs: re.Pattern[str], depth: int = 0
) -> Iterator[Field]:
    """Find the suspect fields of a text, and of the URLs and the JSON within their values.

    `members` matches the names of the JSON members that count.
    """
    if not re.search('["=@<]', text):
        return
    for login in _LOGIN.finditer(text):
        for group, name in (1, "user"), (2, "password"):
            if login[group] is not None:
                value = unquote(login[group], errors="surrogateescape")
                yield Field(name, value, *login.span(group))
    found = [(field, _SUSPECT) for field in _form_fields(text, pairs)]
    found += [(field, members) for field in _json_members(text, members)]
    if members is _SUSPECT:
        found += [(field, members) for field in _markup_fields(text)]
    for field, names in found:
        if names.search(_letters(field.name)):
            yield field
        elif depth < _DEEPEST:
            # The value may be a URL or JSON itself.
            for inner in _fields(field.value, members, _PAIR_IN_TEXT, depth + 1):
                yield from _placed(inner, field, text)


def _placed(inner: Field, outer: Field, text: str) -> list[Field]:
    """Find where a field of a decoded value is in the text, or else take the whole value."""
    if text.startswith(outer.value, outer.start):
        return [inner._replace(start=outer.start + inner.start, end=outer.start + inner.end)]
    places = spellings(inner.value).finditer(text, outer.start, outer.end)
    found = [Field(inner.name, inner.value, *place.span()) for place in places if place[0]]
    return found or ([outer] if inner.value else [])


def _form_fields(text: str, pairs: re.Pattern[str]) -> Iterator[Field]:
    for pair in pairs.finditer(text):
        value = unquote_plus(pair[2], errors="surrogateescape")
        yield Field(unquote_plus(pair[1]), value, *pair.span(2))
    if text.lstrip().startswith("--"):
        yield from (Field(part[1], part[2], *part.span(2)) for part in _PART.finditer(text))


def _markup_fields(text: str) -> Iterator[Field]:
    for found in (*_ELEMENT.finditer(text), *_QUOTED.finditer(text)):
        value = html.unescape(found[2])
        with suppress(ValueError):
            value = _JSON.decode(f'"{value}"') if found.re is _QUOTED else value
        yield Field(found[1], value, *found.span(2))


def _json_members(text: str, names: re.Pattern[str]) -> Iterator[Field]:
    """Find the members whose value is text or a number, and the texts within one of `names`."""
    for member in _MEMBER.finditer(text):
        with suppress(ValueError, RecursionError):
            name, start = _JSON.decode(member[1]), member.end()
            if text[start] in "{[" and not names.search(_letters(name)):
                continue
            value, end = _JSON.raw_decode(text, start)
            if text[start] in '"{[':
                for leaf in _LEAF.finditer(text, start, end):
                    if not leaf[2]:
                        yield Field(name, _JSON.decode(leaf[1]), leaf.start() + 1, leaf.end() - 1)
            else:
                yield Field(name, value, start, end)
