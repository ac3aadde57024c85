"""The keys that a run knows of, and hiding them in whatever it shows.

Nothing here guesses at what looks like a key. A key is known because it was found in a parsed URL,
request or setting. It is then hidden however a service has escaped it.
"""

import binascii
import functools
import re
from contextlib import suppress
from dataclasses import is_dataclass
from typing import TypeVar, cast
from urllib.parse import unquote, urlsplit

from chainjig.core.run import Run, current_run

T = TypeVar("T")

#: The length of the shortest key. A shorter value turns up in other text by chance.
SHORTEST = 8
#: A longer value is only matched as it is, as all its spellings would take seconds to compile.
_LONGEST = 5000
#: The most that is left at one end of a value that was cut short.
_LONGEST_END = 300
_ESCAPES = {"\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t"}


class Secrets:
    """The run's known keys. Each gives way to `<hidden NAME>`."""

    def __init__(self, run: Run) -> None:
        #: The name of each key, by its value.
        self.names: dict[str, str] = {}

    def __bool__(self) -> bool:
        return bool(self.names)

    def add(self, value: str, name: str) -> None:
        """Have a value hidden under a name, unless it is too short to tell from other text."""
        if len(value) >= SHORTEST:
            self.names.setdefault(value, name)

    def hide(self, text: str) -> str:
        """Replace each known key in the text, however it is escaped or cut short."""
        for value in sorted(self.names, key=len, reverse=True):
            placeholder = f"<hidden {self.names[value]}>"
            text = spellings(value).sub(placeholder.replace("\\", r"\\"), text)
            if value[:SHORTEST] in text or value[-SHORTEST:] in text:
                # pytest cuts the middle out of a long value, which may leave most of a key.
                for size in range(min(len(value), _LONGEST_END), SHORTEST - 1, -1):
                    text = text.replace(f"{value[:size]}...", f"{placeholder}...")
                    text = text.replace(f"...{value[-size:]}", f"...{placeholder}")
        return text

    def hide_in_object(self, value: object) -> object:
        """Give a user's object as it is or, if its text holds a key, that text with it hidden."""
        with suppress(Exception):
            text = str(value)
            if (hidden := self.hide(text)) != text:
                return hidden
        return value

    def hide_within(self, value: T) -> T:
        """Hide the keys in all the text of a report's part, changing its dataclasses in place."""
        hidden: object = value
        if isinstance(value, str):
            hidden = self.hide(value)
        elif isinstance(value, dict):
            hidden = type(value)(
                {self.hide_within(k): self.hide_within(v) for k, v in value.items()}
            )
        elif isinstance(value, list | tuple):
            hidden = getattr(value, "_make", type(value))(map(self.hide_within, value))
        elif is_dataclass(value):
            for name in getattr(value, "__dict__", value.__dataclass_fields__):
                object.__setattr__(value, name, self.hide_within(getattr(value, name)))
        return cast("T", hidden)


def keep_secret(value: str, name: str) -> None:
    """Have the present run show `<hidden NAME>` in place of this value."""
    current_run().part(Secrets).add(value, name)


def keep_url_secret(url: str) -> None:
    """Hide a service's login, and the parts of its path and query, where providers put keys."""
    try:
        parts = urlsplit(url)
    except ValueError:
        keep_secret(url, "URL")
        return
    login = parts.netloc.rpartition("@")[0]
    values = [pair.partition("=")[2] or pair for pair in re.split("[&;]", parts.query)]
    for piece in (login, *login.split(":"), *parts.path.split("/"), *values, parts.fragment):
        # A short word of a path, such as "polkadot", names the service.
        is_word = re.fullmatch(r"[a-z]{1,12}([-_][a-z]{1,12})*", piece) is not None
        if not is_word or piece not in parts.path.split("/"):
            keep_secret(unquote(piece), "part of a URL")


def hide(text: str) -> str:
    """Give the text with each key that the run knows of hidden."""
    return current_run().part(Secrets).hide(text)


@functools.lru_cache(maxsize=1024)
def spellings(value: str) -> re.Pattern[str]:
    """Match a value as it is, in base64, or with any escapes of URLs, JSON, Python or HTML."""
    if len(value) > _LONGEST:
        return re.compile(re.escape(value))
    forms = ["".join(map(_character, value))]
    data = value.encode(errors="surrogatepass")
    for offset in range(3):
        # The digits at both ends depend on the text around the value, so they are left out.
        encoded = binascii.b2a_base64(bytes(offset) + data).decode()
        inner = encoded[(offset * 8 + 5) // 6 : (offset + len(data)) * 8 // 6]
        if len(inner) >= SHORTEST:
            digits = {"+": "(?:[-+]|%2[bB])", "/": r"(?:_|\\?/|%2[fF])"}
            forms.append("".join(digits.get(digit, digit) for digit in inner))
    return re.compile("|".join(forms))


def _character(character: str) -> str:
    if character.isascii() and character.isalnum():
        return character
    point, data = ord(character), character.encode(errors="surrogatepass")
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    # Escaped text may have been escaped again, in the same way or in another.
    slashes, ampersand = r"(?:\\|%(?:25)?5c){1,8}", r"(?:&(?:amp;)?|%26|\\u0026)"
    percent = "".join(f"%(?:25){{0,2}}{byte:02x}" for byte in data)
    entity = f"{ampersand}(?:(?:#|%23)(?:0*{point}|x0*{point:x})|[a-z]+\\d*)(?:;|%3b)"
    letter = re.escape(_ESCAPES.get(character, character))
    escapes = [
        percent,
        entity,
        "".join(f"{slashes}x{byte:02x}" for byte in data),
        "".join(f"{slashes}u{unit}" for unit in units),
        f"{slashes}(?:x{point:02x}|U{point:08x}|{letter}|{percent}|{entity})",
    ]
    plain = [re.escape(character), re.escape(data.decode("latin-1"))]
    if character == " ":
        plain += r"\+", "%2[bB]"
    return f"(?:(?i:{'|'.join(escapes)})|{'|'.join(dict.fromkeys(plain))})"
