"""The testing library in each compiler's language, and the marks that it leaves in the log."""

from pathlib import Path
from string import Template
from typing import NamedTuple

from chainjig.core.cache import digest
from chainjig.ton.packages import Generation

PATH = "@chainjig/testing.tolk"
_IMPORTED_AS = PATH, "@tonkite/jest-tolk/testing.tolk"


class Marks(NamedTuple):
    """In hex, as the log shows them. All start with the nonce."""

    nonce: str
    failure: str
    field: str
    rejection: str
    expectation: str

    @classmethod
    def of(cls, source: str) -> "Marks":
        """A file cannot hold its own hash, and the same file keeps its place in the cache."""
        nonce = digest(source)[:12].upper()
        return cls(nonce, *(f"{nonce}{number:02}" for number in range(4)))


def redirect(path: str) -> str | None:
    return PATH if path.endswith(_IMPORTED_AS) else None


def library_source(generation: Generation, marks: Marks) -> str:
    words = marks._asdict()
    if generation >= (1, 3):
        words |= {
            "text": "string",
            "open_text": "CTOS",
            "imports": 'import "@stdlib/reflection"',
            "caller": ", at: string = reflect.sourceLocationAsString()",
            "at": "at",
        }
    else:
        words |= {"text": "slice", "open_text": "NOP", "imports": "", "caller": "", "at": '""'}
    return Template(Path(__file__).with_name("testing.tolk").read_text("utf-8")).substitute(words)
