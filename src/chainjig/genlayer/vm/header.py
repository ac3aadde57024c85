"""The comment that opens a contract and names its runner."""

import codecs
import itertools
import json
import re

from chainjig.genlayer.sdk.generation import V02, V03, Generation

ZIP_MARK = b"PK\x03\x04"
_PINNED = {
    "1jb45aa8ynh2a9c9xn3b7qqh8sm5q93hwfp7jqmwsfhh8jpz09h6": V02,
    "kzybg95x1gn21dw72m7hyg0maaap04n4nx55j9yt6fkdqxtz6bz0": V03,
}
_RUNNER = re.compile(r'"Depends"\s*:\s*"(py-genlayer(?:-multi)?:([^"]*))"')
_V03_STYLE = re.compile(
    r"""^[ \t]*(?:
        import[ \t]+genlayer[ \t]+as[ \t]+gl\b
      | (?:from|import)[ \t]+genlayer\.(?:contract|storage|types)\b
      | class[ \t]+\w+\([^)]*\bcontract\.Contract\b
    )""",
    re.MULTILINE | re.VERBOSE,
)


def runner_text(code: bytes) -> str:
    """The JSON that GenVM reads: every leading comment line, less a version line."""
    lines = re.split(r"\r?\n", code.decode("utf-8-sig", errors="replace"))
    comments = [line[1:] for line in itertools.takewhile(lambda line: line[:1] == "#", lines)]
    if comments and comments[0].strip().startswith("v"):
        del comments[0]
    return "".join(comments)


def generation_of(runner: str, entry: bytes) -> Generation:
    """A hash that we know decides. Otherwise the way the source imports the SDK does."""
    pin = _RUNNER.search(runner)
    if pin and pin[2] in _PINNED:
        return _PINNED[pin[2]]
    return V03 if _V03_STYLE.search(entry.decode(errors="replace")) else V02


def deployment_problem(runner: str, code: bytes) -> str | None:
    """Why the chain would refuse a source that runs here, as the rest of a sentence."""
    if problem := header_problem(runner, code):
        return problem
    pin = _RUNNER.search(runner)
    if pin and pin[2] in ("test", "latest"):
        return f"depends on {pin[1]}, which only a node in debug mode resolves: pin a hash"
    return None


def header_problem(runner: str, code: bytes) -> str | None:
    """Why even a node in debug mode would."""
    if _RUNNER.search(runner) is None:
        pin = next(pin for pin, known in _PINNED.items() if known is generation_of(runner, code))
        header = f'# {{ "Depends": "py-genlayer:{pin}" }}'
        return f"has no runner header, and the chain needs one: start the file with {header}"
    if code.startswith(codecs.BOM_UTF8):
        return "starts with a byte order mark, which hides its header from the chain"
    try:
        if not code.startswith(ZIP_MARK):
            code.decode()
        json.loads(runner)
    except UnicodeDecodeError as error:
        line = code.count(b"\n", 0, error.start) + 1
        return f"is not UTF-8 at line {line}, and the chain reads nothing else: save it as UTF-8"
    except ValueError:
        if "\r" in runner:
            return "ends its lines with CR alone, so the chain sees one line: save it with LF"
        return (
            "has a runner header that the chain cannot read, as all the leading comment lines "
            "are one JSON text: put a blank line after the header"
        )
    return None
