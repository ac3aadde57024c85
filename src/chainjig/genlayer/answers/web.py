"""The live fetching of what a contract asks for. There is no browser, so no script runs."""

import re
import time
from collections import Counter
from collections.abc import Iterator
from email.message import Message
from html.parser import HTMLParser

from chainjig.core.errors import InputError, UnsupportedError
from chainjig.core.net import failure_cause, http_session, unlogged
from chainjig.core.run import current_run, notice
from chainjig.genlayer.answers.redaction import granted, learn_response, redact
from chainjig.genlayer.sdk.wire import WebAnswer, WebRequest
from chainjig.genlayer.vm.transaction import OutageError

MAX_BODY = 10 * 2**20
_UNSEEN = frozenset("title script style template noscript".split())
#: The line breaks that innerText puts around each element that a browser lays out as a block.
_BREAKS = {"p": 2} | dict.fromkeys(
    "address article aside blockquote caption center dd details div dl dt fieldset figcaption "
    "figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li main menu nav ol option pre "
    "section summary table tr ul".split(),
    1,
)
_BODY = re.compile(r"<body\b[^>]*>(.*?)(</body\s*>|\Z)", re.DOTALL | re.IGNORECASE)
_CHARSET = re.compile(rb"""<meta[^>]+charset=["']?([\w-]+)""", re.IGNORECASE)


def fetch(request: WebRequest, timeout: float) -> WebAnswer:
    """Fetch or render a real page within `timeout` seconds, or raise OutageError.

    What needs a browser or a node's signature raises UnsupportedError.
    """
    if request.render == "screenshot":
        raise _needs_browser(request, "takes a screenshot")
    if request.waits:
        raise _needs_browser(request, "waits for the page's scripts")
    if request.is_signed:
        raise UnsupportedError(
            f"Only a node can sign the request for {redact(request.url)}. Mock this URL."
        )
    _refuse_stand_ins(request)
    answer = _send(request, timeout)
    learn_response(request, answer)
    return _render(request, answer) if request.render else answer


def _refuse_stand_ins(request: WebRequest) -> None:
    whole = b" ".join([request.url.encode(), *request.headers.values(), request.body or b""])
    for token in current_run().part(granted).values():
        if token.value == token.stand_in and token.value.encode() in whole:
            raise InputError(
                f"A live request needs the token behind {token.value}, which an earlier run got "
                "and did not save. Delete the recordings that have this text, and record again."
            )


def _send(request: WebRequest, timeout: float) -> WebAnswer:
    import requests

    url, method, headers, body, *_ = request
    deadline = time.monotonic() + timeout
    try:
        with (
            http_session(url) as session,
            unlogged(),
            session.request(
                method, url, headers=headers, data=body, timeout=timeout, stream=True
            ) as response,
        ):
            content = _read(request, response.iter_content(2**16), deadline)
        given = {name.lower(): text.encode("latin-1") for name, text in response.headers.items()}
        return WebAnswer(response.status_code, given, content)
    except (requests.RequestException, TimeoutError, ValueError) as error:
        cause = failure_cause(error)
    raise OutageError(cause)


def _read(request: WebRequest, chunks: Iterator[bytes], deadline: float) -> bytes:
    body = bytearray()
    for chunk in chunks:
        body += chunk
        if time.monotonic() > deadline:
            raise TimeoutError
        if len(body) > MAX_BODY:
            raise UnsupportedError(
                f"{redact(request.url)} gives more than {MAX_BODY >> 20} MB. Mock it instead."
            )
    return bytes(body)


def _render(request: WebRequest, answer: WebAnswer) -> WebAnswer:
    """Give the body's HTML or its innerText, as genvm-manager's webdriver (index.ts) does."""
    kind = Message()
    kind["content-type"] = answer.headers.get("content-type", b"text/html").decode("latin-1")
    if not re.search("text|json|xml", kind.get_content_type()):
        raise _needs_browser(request, f"shows a file of type {kind.get_content_type()}")
    declared = _CHARSET.search(answer.body[:1024])
    charset = kind.get_content_charset(declared[1].decode() if declared else "utf-8")
    try:
        page = answer.body.decode(charset, errors="replace").removeprefix("\ufeff")
    except LookupError:
        raise _needs_browser(request, f"decodes the character set {charset!r}") from None
    text = page
    if "html" in kind.get_content_type():
        reader = _TextReader()
        reader.feed(page)
        reader.close()
        text = "".join(reader.pieces)
        if reader.has_scripts and not text.strip():
            raise _needs_browser(request, "runs the scripts that write this page")
        if reader.has_scripts:
            notice(f"{redact(request.url)} was rendered without running its scripts")
        page = body[1] if (body := _BODY.search(page)) else page
    if request.render == "text":
        lines = (" ".join(line.split()) for line in re.split(r"\r\n?|\n", text))
        page = re.sub(r"\n{3,}", "\n\n", "\n".join(lines))
    return WebAnswer(answer.status, {}, page.encode())


def _needs_browser(request: WebRequest, action: str) -> UnsupportedError:
    return UnsupportedError(
        f"To render {redact(request.url)}, a browser {action}, and chainjig has none. Mock this "
        "URL, or run the test on a real Studio."
    )


class _TextReader(HTMLParser):
    """A parser that collects a page's text in the lines that a browser's default styles give it."""

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.has_scripts = False
        #: How many of each element are open.
        self._open: Counter[str] = Counter()
        #: The line breaks that are due before any further text.
        self._breaks = 0

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.has_scripts |= tag == "script"
        self._open[tag] += 1
        self._at_edge_of(tag)
        if tag == "br":
            self._write("\n")

    def handle_endtag(self, tag: str) -> None:
        self._at_edge_of(tag)
        self._open[tag] = max(self._open[tag] - 1, 0)

    def handle_data(self, data: str) -> None:
        if self._open["pre"]:
            # HTML ignores a line break that comes straight after the opening tag.
            self._write(data.removeprefix("\n") if self._breaks else data)
        elif data.strip(" \t\r\n\f") or (self.pieces and not self._breaks):
            self._write(re.sub(r"[\r\n]", " ", data))

    def _at_edge_of(self, tag: str) -> None:
        if tag in ("td", "th"):
            self.handle_data(" ")
        elif self._is_seen:
            self._breaks = max(self._breaks, _BREAKS.get(tag, 0))

    @property
    def _is_seen(self) -> bool:
        return not any(self._open[tag] for tag in _UNSEEN)

    def _write(self, text: str) -> None:
        if self._is_seen:
            if self.pieces:
                self.pieces.append("\n" * self._breaks)
            self.pieces.append(text)
            self._breaks = 0
