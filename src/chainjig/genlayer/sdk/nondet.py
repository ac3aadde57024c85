"""The web and LLM calls that are legal inside a nondet block."""

import functools
import io
import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

from chainjig.genlayer.sdk.calldata import detach
from chainjig.genlayer.sdk.host import current, invalid, running_v03, unsupported
from chainjig.genlayer.sdk.results import Lazy, positional_in_v03, with_lazy_form
from chainjig.genlayer.sdk.wire import Prompt, WebAnswer, WebRequest

HTTP_METHODS = ("GET", "POST", "PUT", "DELETE", "HEAD", "OPTIONS", "PATCH")
_RENDER_MODES = ("text", "html", "screenshot")
_MAX_IMAGES = 2

T = TypeVar("T")
Text = str | bytes
Headers = Mapping[str, Text] | None
_NO_HEADERS: Headers = {}


class NondetException(Exception):
    """A web or LLM call failed."""


class NondetExceptionV03(NondetException):
    """A failed web or LLM call in v0.3, with its `causes` and their context `ctx`."""

    def __init__(self, causes: list[str], ctx: dict[str, object]) -> None:
        super().__init__(causes, ctx)
        self.causes, self.ctx = causes, ctx

    def __str__(self) -> str:
        return ": ".join(self.causes)


# Contracts and reports see the SDK's name; pickle goes by __qualname__.
NondetExceptionV03.__name__ = "NondetException"


def nondet_failure(cause: str, **context: object) -> NondetException:
    """Give the error for a failed web or LLM call, in the form of the running SDK."""
    if running_v03():
        return NondetExceptionV03([cause], context)
    return NondetException({"causes": [cause], "ctx": context})


@dataclass
class Response:
    """The answer to a web request: its HTTP status, headers and body."""

    status: int
    headers: dict[str, bytes]
    body: bytes | None


class Image:
    """A picture, such as a screenshot, whose encoded bytes are `raw`."""

    def __init__(self, raw: bytes, pil: object = None) -> None:
        self.raw = raw
        if pil is not None:
            self.pil = pil

    @functools.cached_property
    def pil(self) -> object:
        """The picture as a Pillow image, decoded on first use."""
        try:
            import PIL.Image
        except ImportError:
            unsupported("This contract reads Image.pil, which needs Pillow: pip install pillow")
        return PIL.Image.open(io.BytesIO(self.raw))


def _one_of(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise invalid(f"{name} must be one of {choices}, not {value!r}")


def checked_text(name: str, value: object) -> str:
    """Give a host call's argument as a plain str. The refusal of any other type says `name`."""
    if not isinstance(value, str):
        raise invalid(f"{name} must be a str, not {type(value).__name__}")
    return str(detach(value))


def _bytes(name: str, value: object) -> bytes:
    if not isinstance(value, str | bytes | bytearray):
        raise invalid(f"{name} must be str or bytes, not {type(value).__name__}")
    return value.encode() if isinstance(value, str) else bytes(value)


@with_lazy_form
@positional_in_v03("prompt")
def exec_prompt(
    prompt: str,
    *,
    response_format: str = "text",
    images: Iterable[bytes | Image] | None = None,
    **ignored: object,
) -> Lazy[object]:
    """Ask the LLM, and give its answer as text, or parsed if `response_format` is "json".

    As on the chain, options other than `response_format` and `images` are ignored.
    """
    _one_of("response_format", response_format, ("text", "json"))
    raw = [image.raw if isinstance(image, Image) else image for image in images or ()]
    if len(raw) > _MAX_IMAGES or not all(isinstance(image, bytes) for image in raw):
        raise invalid(f"a prompt takes at most {_MAX_IMAGES} images, each bytes or an Image")
    if not checked_text("the prompt", prompt) and running_v03():
        raise ValueError("the prompt is empty")
    answer = current().ask(Prompt(prompt, response_format, raw))
    return Lazy(lambda: _parse_json(answer) if response_format == "json" else answer)


def without_fence(answer: str) -> str:
    """Strip a Markdown fence from an answer.

    The node does so before it parses (genvm-manager, llm/providers.rs).
    """
    return answer.strip().removeprefix("```json").removeprefix("```").removesuffix("```")


def _parse_json(answer: str) -> object:
    try:
        text = without_fence(answer)
        return json.loads(text) if running_v03() else _json_as_calldata(text)
    except ValueError as error:
        if running_v03():
            raise nondet_failure(f"invalid JSON from the LLM: {error}") from None
        # v0.2 contracts check for a dict themselves, and their suites test that with text.
        return answer


def _json_as_calldata(text: str) -> object:
    """Read JSON as a v0.2 node delivers it (genvm, executor/src/wasi/json_to_calldata.rs)."""

    def fraction(written: str) -> str:
        spelled = _spell_float(float(written))
        current().hint_on_failure(
            f"In SDK v0.2 a JSON answer's fractions, and its integers past 64 bits, arrive as str, "
            f"so the contract got {spelled!r}. Convert it with float(...)."
        )
        return spelled

    def integer(written: str) -> int | str:
        return int(written) if -(2**63) <= int(written) < 2**64 else fraction(written)

    return detach(json.loads(text, parse_float=fraction, parse_int=integer, parse_constant=str))


def _spell_float(number: float) -> str:
    """Write a float as serde_json does, whose exponents start at -6 and have no padding or plus."""
    digits, _, exponent = repr(number).partition("e")
    if exponent == "-05":
        from decimal import Decimal

        return format(Decimal(repr(number)), "f")
    return f"{digits}e{int(exponent)}" if exponent else digits


def _fetch(request: WebRequest, read: Callable[[WebAnswer], T]) -> Lazy[T]:
    """Start a request at once. Its failure shows only when the answer is read."""
    try:
        answer = current().fetch(request)
    except NondetException as failure:
        return Lazy(functools.partial(_raise, failure))
    return Lazy(lambda: read(answer))


def _raise(error: Exception) -> NoReturn:
    raise error


@with_lazy_form
@positional_in_v03("url")
def request(
    url: str,
    *,
    method: str,
    body: Text | None = None,
    headers: Headers = _NO_HEADERS,
    sign: bool = False,
) -> Lazy[Response]:
    """Send an HTTP request, and give its Response whatever the status.

    With `sign`, the node signs the request in the contract's name.
    """
    if headers is None and not running_v03():
        raise AttributeError("'NoneType' object has no attribute 'items': give headers as a dict")
    _one_of("method", method, HTTP_METHODS)
    sent = WebRequest(
        checked_text("the URL", url),
        method,
        {name: _bytes(f"header {name}", value) for name, value in (headers or {}).items()},
        None if body is None else _bytes("the body", body),
        is_signed=sign,
    )
    return _fetch(sent, lambda answer: Response(answer.status, dict(answer.headers), answer.body))


@with_lazy_form
@positional_in_v03("url")
def get(url: str, *, headers: Headers = _NO_HEADERS, sign: bool = False) -> Any:
    """Send a GET request, and give its Response whatever the status."""
    return request.lazy(url, method="GET", headers=headers, sign=sign)


def _with_body(method: str) -> object:
    def start(
        url: str, *, body: Text | None = None, headers: Headers = _NO_HEADERS, sign: bool = False
    ) -> Any:
        return request.lazy(url, method=method, body=body, headers=headers, sign=sign)

    start.__name__ = start.__qualname__ = method.lower()
    return with_lazy_form(positional_in_v03("url")(start))


post, put, delete, head, options, patch = map(_with_body, HTTP_METHODS[1:])


@with_lazy_form
@positional_in_v03("url")
def render(url: str, *, mode: str = "text", wait_after_loaded: str | None = None) -> Lazy[object]:
    """Load a page in a browser, and give its text, its HTML or a screenshot, as `mode` says.

    `wait_after_loaded`, such as "1s", is the time that the page's scripts get. A bad status raises
    NondetException.
    """
    _one_of("mode", mode, _RENDER_MODES)
    if not re.fullmatch(r"\d+m?s", checked_text("wait_after_loaded", wait_after_loaded or "0ms")):
        raise invalid(f"wait_after_loaded looks like '1000ms' or '1s', not {wait_after_loaded!r}")

    def read(page: WebAnswer) -> object:
        # Unlike `get`, a render fails on a bad status (genvm-manager, genvm-web-default.lua).
        if not (200 <= page.status < 300 or page.status == 304):
            raise nondet_failure("WEBPAGE_LOAD_FAILED", url=url, status=page.status, body=page.body)
        return Image(page.body) if mode == "screenshot" else page.body.decode(errors="replace")

    waits = bool(re.search("[1-9]", wait_after_loaded or ""))
    return _fetch(WebRequest(checked_text("the URL", url), "GET", {}, None, mode, waits), read)
