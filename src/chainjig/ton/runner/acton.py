"""Acton's side of Tolk tests: which files are its own, and what its `@test.*` annotations mean."""

import re
from contextlib import suppress
from pathlib import Path

from chainjig.core.errors import InputError, did_you_mean
from chainjig.core.files import read_text
from chainjig.ton.runner import library
from chainjig.ton.tolk.acton import manifest_of, project_of
from chainjig.ton.tolk.syntax import Token, imports_in, parse

_LIBRARY = re.compile(r"@acton/|(?:^|/)\.acton/")
_ACTONS_NAME = re.compile(r"test[ -].*")
_ATTRIBUTE = re.compile(r"@test(?:\.([\w.]*))?(?:\((.*)\))?", re.DOTALL)
_INTEGER = re.compile(r"-?(?:0x[\da-fA-F]{1,64}|[1-9]\d{0,30}|0)")
_EXAMPLES = {
    "skip": '@test.skip("why")',
    "todo": '@test.todo("why")',
    "fail_with": "@test.fail_with(42)",
    "gas_limit": "@test.gas_limit(50000)",
    "fuzz": "@test.fuzz, @test.fuzz(64) or @test.fuzz({ runs: 64, seed: 42 })",
}


def is_actons_own(path: Path) -> bool:
    """Tell, with no compile, whether a test file needs Acton's library or follows its naming."""
    if _needs_acton(path, set()):
        return True
    text = read_text(path)
    if not manifest_of(path) or any(library.redirect(_whole(name)) for name in imports_in(text)):
        return False
    names = [function.name for function in parse(text).signatures() if function.is_get_method]
    return bool(names) and all(map(_ACTONS_NAME.fullmatch, names))


def _needs_acton(path: Path, seen: set[Path]) -> bool:
    """Tell whether a file imports Acton's library, itself or through a project's helpers."""
    seen.add(path)
    names = list(imports_in(read_text(path)))
    if any(map(_LIBRARY.search, names)):
        return True
    for name in names if manifest_of(path) else ():
        alias, _, rest = _whole(name).partition("/")
        folder = project_of(path).mappings.get(alias, path.parent / alias)
        # The compiler reports an import that cannot be read.
        with suppress(InputError):
            if (file := (folder / rest).resolve()) not in seen and _needs_acton(file, seen):
                return True
    return False


def _whole(name: str) -> str:
    return f"{name.removesuffix('.tolk')}.tolk"


def is_test_attribute(token: Token) -> bool:
    """Tell whether a token is `@test`, or one of `@test.*`."""
    return token.kind == "attribute" and _ATTRIBUTE.fullmatch(token.text) is not None


def read_attribute(token: Token) -> dict[str, object]:
    """Give the fields of `Annotations` that one sets. Raises ValueError, with what to show."""
    written = _ATTRIBUTE.fullmatch(token.text)
    assert written is not None
    name, argument = written[1] or "", (written[2] or "").strip()
    if name not in _EXAMPLES:
        known = [f"@test.{known}" for known in _EXAMPLES]
        hint = did_you_mean(f"@test.{name}", known) if name else ""
        raise ValueError(f"{token.text} is none of {', '.join(known)}.{hint}")
    number = _integer(argument)
    if name in ("skip", "todo"):
        reason = argument.strip('"')
        return {"skip": f"@test.{name} {reason}".strip()}
    if name == "fail_with" and number is not None:
        return {"expected_exit": number}
    if name == "gas_limit" and number is not None and number > 0:
        return {"gas_limit": number}
    if name == "fuzz" and (options := _fuzz_options(argument)) is not None:
        return {"fuzz": True, **options}
    raise ValueError(f"chainjig cannot honour {token.text}. It takes {_EXAMPLES[name]}.")


def _fuzz_options(argument: str) -> dict[str, int] | None:
    if argument.startswith("{") and argument.endswith("}"):
        entries = [entry for entry in argument[1:-1].split(",") if entry.strip()]
    else:
        entries = [f"runs: {argument}"] if argument else []
    options, least = {}, {"runs": 1, "seed": 0}
    for key, _, text in (entry.strip().partition(":") for entry in entries):
        key, number = key.strip(), _integer(text)
        if key not in least or key in options or number is None or number < least[key]:
            return None
        options[key] = number
    return options


def _integer(text: str) -> int | None:
    digits = text.strip().replace("_", "")
    return int(digits, 0) if _INTEGER.fullmatch(digits) else None
