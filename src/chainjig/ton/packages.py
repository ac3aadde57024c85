"""Which builds of the compilers and the TVM a project gets.

They are fetched, not shipped: the WebAssembly in these packages is built from LGPL and GPL code.
"""

import base64
import functools
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from chainjig.core.cache import digest
from chainjig.core.errors import place
from chainjig.core.npm import Package, installed_package
from chainjig.ton.errors import EngineError
from chainjig.wasm.modules import UnknownLayoutError

if TYPE_CHECKING:
    from chainjig.wasm.emscripten.program import Build

TOLK, FUNC, SANDBOX = "@ton/tolk-js", "@ton-community/func-js-bin", "@ton/sandbox"
DEFAULT_TOLK = "1.4.2"
TOLK_RELEASES = {
    "0.99.0": "WD2V3v5UQQZRObZtHBiFUm4EAgYYtnROC1UgcimH0ybr3I9D61/2gbikU9yNILuOz2lV91ojDOHxq1HiurpS6w==",  # noqa: E501
    "1.0.0": "OWFybjqo7MYZBB2XSuALEaH3uMJQeQHKbpbTmCWXJYnZskhPT4jwBshZ0gDvTskag++rwyPkcYTNJsfi6ngMXw==",  # noqa: E501
    "1.1.0": "ZlyUlmQy0G4bfiz2k6dT8OEvP0p8Fs0MUTVKgN1HG3QOmzQF5BX3sNwnROAG/Zwe+poAj3VSlm4Kpt7Zjkalcg==",  # noqa: E501
    "1.2.0": "O7EoC3T4ESnfDT+hOvRBuqotujeDx9a0rGhBjzoAquqVpQFnmW69MMPQRtG8ewn1nvsz3NSeNIJapk64+romCw==",  # noqa: E501
    "1.3.0": "joK9l5+zK+lU2jK2tWVqsYo08nTaCC/Y2N+KsnsoGkHCVyfTLh6ZhbEcZE37s53pmSgTp73PWf7DQy+Ekq4qMA==",  # noqa: E501
    "1.4.2": "+F/d0g42DR8KaQvVz9RrtSsJRw1kQAS3zwWy3POaEyxpLM8F4+dHzl8XLsFa2RHq0ADe4oLN/znW0spZBOlf7A==",  # noqa: E501
}
_PINNED_SANDBOX = Package(
    SANDBOX,
    "0.41.0",
    integrity="sha512-+WRWiHfm62xQebVt6BvLb2UhVphpBHCwSby8R5vP9llzdVck+XEs+p4csIkZBh6gRQsy1Xomzh1PpgZS5XVE3A==",
)
_PINNED_FUNC = Package(
    FUNC,
    "0.4.6-wasmfix.0",
    integrity="sha512-WZfyihhrcT+t1EyWNHOAtB1deQ1IkbCgo+qgPRaAIgpQEQnKxwbCHT8+3Ow1zRIXH/7ku4Bxh5c4pM4uOLjb2A==",
)
#: The newest version of the TVM in each build that we know.
NEWEST_TVM = {_PINNED_SANDBOX.version: 13}
_HOSTED = {
    TOLK: f"Choose one of {', '.join(TOLK_RELEASES)} with --tolk or the setting ton.tolk",
    FUNC: f"Install version {_PINNED_FUNC.version}, or remove it to get that one",
    SANDBOX: f"Install version {_PINNED_SANDBOX.version}, or remove it to get that one",
}

Generation = tuple[int, ...]


def generation_of(version: str) -> Generation:
    """Give a version's major and minor numbers."""
    return tuple(int(number) for number in re.findall(r"\d+", version)[:2])


def tolk_package(root: Path, wanted: str | None = None) -> Package:
    """Choose the Tolk compiler: the version asked for, else the project's, else the default."""
    installed = installed_package(TOLK, root)
    wanted = wanted and wanted.removeprefix("v")
    if installed and (not wanted or f"{installed.version}.".startswith(f"{wanted}.")):
        if generation_of(installed.version) not in map(generation_of, TOLK_RELEASES):
            raise _refusal(installed, "the testing library does not know its language")
        return installed
    for version, checksum in reversed(TOLK_RELEASES.items()):
        if f"{version}.".startswith(f"{wanted or DEFAULT_TOLK}."):
            return Package(TOLK, version, integrity=f"sha512-{checksum}")
    raise _refusal(Package(TOLK, str(wanted)), "it is not a release that chainjig can fetch")


def func_package(root: Path) -> Package:
    """Choose the FunC compiler: the one that Blueprint's func-js installed, else the default."""
    return installed_package(FUNC, root) or _PINNED_FUNC


def sandbox_package(root: Path) -> Package:
    """Choose the emulator: the project's if it is at least as new as ours, else ours.

    Older builds keep debug prints out of the VM's log, where we need them.
    """
    installed = installed_package(SANDBOX, root)
    recent = installed and generation_of(installed.version) >= generation_of(
        _PINNED_SANDBOX.version
    )
    return installed if installed and recent else _PINNED_SANDBOX


def _refusal(package: Package, reason: str) -> EngineError:
    where = f" in {place(str(package.folder))}" if package.folder else ""
    return EngineError(f"Cannot host {package}{where}: {reason}. {_HOSTED[package.name]}.")


@contextmanager
def hosting(package: Package) -> Iterator[None]:
    """Turn a surprise in a package's files into a refusal that names it."""
    try:
        yield
    except FileNotFoundError as error:
        raise _refusal(package, f"it has no {Path(error.filename).name}") from None
    except OSError as error:
        raise _refusal(package, f"{place(str(error.filename))}: {error.strerror}") from None
    except UnknownLayoutError as error:
        raise _refusal(package, str(error)) from None


def embedded_base64(package: Package, path: str, start: bytes) -> bytes:
    """Give the base64 of a binary file that a package has inside JavaScript.

    `start` is the file's magic number in base64.
    """
    found = re.search(start + rb"[A-Za-z0-9+/]+=*", package.read(path))
    if found is None or len(found[0]) % 4:
        raise UnknownLayoutError(f"{path} does not hold what it used to")
    return found[0]


def load_build(
    package: Package,
    glue: str,
    exports: tuple[str, ...],
    *,
    has_clock: bool = True,
    tune: Callable[[bytes, str], bytes] | None = None,
    tuning_key: str = "",
) -> "Build":
    """Give a package's program. `tune` takes its WebAssembly and its glue, and may change it.

    `tuning_key` must change whenever what `tune` does changes.
    """
    # Importing wasmtime is a large part of a short run, and the compiler is often not needed.
    from chainjig.wasm.emscripten.program import Build

    wasm = glue.removesuffix(".js") + ".wasm.js"

    @functools.cache
    def read_glue() -> str:
        return package.read(glue).decode(errors="replace")

    def read_wasm() -> bytes:
        binary = base64.b64decode(embedded_base64(package, wasm, b"AGFzbQ"))
        return tune(binary, read_glue()) if tune else binary

    with hosting(package):
        key = package.fingerprint(glue, wasm)
        if tune:
            key = digest(key, tuning_key)
        build = Build(str(package), key, read_wasm, read_glue, has_clock=has_clock)
        for name in set(exports) - build.layout["exports"].keys():
            raise UnknownLayoutError(f"it does not export {name}")
    return build
