"""Which version of Tolk a project says that it is written in."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from chainjig.core.errors import InputError, place
from chainjig.core.files import read_text
from chainjig.core.npm import Package
from chainjig.ton.packages import TOLK, TOLK_RELEASES, generation_of
from chainjig.ton.tolk.syntax import parse

_DEPENDENCY = re.compile(rf'"{TOLK}"\s*:\s*"[\^~=v]?(\d+\.\d+)')


def advice_on_version(compiler: Package, sources: Mapping[str, str]) -> str:
    """Give a line to add to a compile error, or nothing if the project asks for this compiler."""
    own_sources = {path: text for path, text in sources.items() if not path.startswith("@")}
    path, version = next(_requests(own_sources), ("", compiler.version))
    if generation_of(version) == generation_of(compiler.version):
        return ""
    fact = f"\n{place(path)} asks for Tolk {version}, and this is Tolk {compiler.version}."
    if generation_of(version) not in map(generation_of, TOLK_RELEASES):
        return f"{fact} --tolk takes only {', '.join(TOLK_RELEASES)}."
    return f"{fact} Use --tolk {version}, or the setting ton.tolk."


def _requests(sources: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Give each file that names a version, with that: sources first, then any package.json."""
    for path, text in sources.items():
        match parse(text).words[:4]:
            case ["tolk", major, ".", minor] if major.isdecimal() and minor.isdecimal():
                yield path, f"{major}.{minor}"
    for folder in Path(next(iter(sources), ".")).parents:
        with suppress(InputError):
            if found := _DEPENDENCY.search(read_text(folder / "package.json")):
                yield str(folder / "package.json"), found[1]
