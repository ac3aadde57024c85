"""A contract's files, from a path or from the bytes that the chain would store."""

import codecs
import functools
import hashlib
import io
import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from chainjig.core.errors import shown
from chainjig.core.run import Run, current_run
from chainjig.genlayer.errors import InvalidContractError
from chainjig.genlayer.sdk.host import EARLY_V03_RUNNER, V02, V03, Generation

if TYPE_CHECKING:
    from chainjig.core.settings import GenLayerSettings

#: Where GenVM mounts a contract.
SINGLE_FILE = "/contract.py"
PACKAGE = "/contract/"
_RUNNER_FILE = "runner.json"


def in_contract(module: object) -> bool:
    """Tell whether a `__module__` is the contract's, or one in its package."""
    return isinstance(module, str) and module.partition(".")[0] == "contract"


@dataclass(frozen=True)
class SourceFile:
    """One file of a contract."""

    #: The path inside the VM.
    mounted: str
    #: The path on this machine, or a stand-in; tracebacks and coverage use it.
    shown: str
    content: bytes


@dataclass(frozen=True)
class Source:
    """A contract's files, and the runner that its header names."""

    #: The file or folder, for messages.
    location: str
    files: tuple[SourceFile, ...]
    #: The JSON that names the runner.
    runner: str
    #: The lines that a build step puts before a single file.
    added_header: bytes = b""

    def code(self) -> bytes:
        """Give the bytes that a deploy would send: the one file, or a zip of the package."""
        if [file.mounted for file in self.files] == [SINGLE_FILE]:
            return self.added_header + self.files[0].content
        import zipfile

        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_RUNNER_FILE), self.runner)
            for file in self.files:
                archive.writestr(zipfile.ZipInfo(file.mounted[1:]), file.content)
        return buffer.getvalue()


def read_source(path: Path) -> Source:
    """Read a `.py` file, a `.zip`, or a package by its folder or its `__init__.py`."""
    if path.name == "__init__.py":
        return _read_package(path.parent)
    if path.is_dir():
        return _read_package(path)
    return read_file(path)


def read_file(path: Path) -> Source:
    """Read one file, of Python or a zip, and none that lies beside it."""
    return _unpack(path.read_bytes(), str(path))


def as_built(source: Source) -> Source:
    """Give a project's source the header that `genlayer.runner` names, if it has none.

    The header stays apart from the file, so that tracebacks and coverage keep their line numbers.
    """
    if "Depends" in source.runner or not (runner := current_run().part(_built_with).runner):
        return source
    text = _depends_on(runner)
    return replace(source, runner=text, added_header=f"# {text}\n\n".encode())


def _built_with(run: Run) -> "GenLayerSettings":
    from chainjig.core.settings import load_settings, project_root

    # A dApp's contracts often have a pytest.ini of their own, below the project's root.
    return load_settings(project_root(run.root)).genlayer


def _depends_on(runner: str) -> str:
    return f'{{ "Depends": "{runner}" }}'


def source_of_code(code: bytes, near: Source | None = None) -> Source:
    """Give the source of code that a contract deployed or upgraded to.

    It is named after its file, if that lies close to `near`.
    """
    folders = [Path(near.location).parent, Path(near.location)] if near else []
    for path in (path for folder in folders for path in folder.glob("*.py")):
        if path.is_file() and path.stat().st_size == len(code) and path.read_bytes() == code:
            return _unpack(code, str(path))
    # The name is in brackets, or coverage.py would look for such a file.
    return _unpack(code, f"<deployed code {hashlib.sha256(code).hexdigest()[:8]}>")


@functools.lru_cache(maxsize=32)
def _unpack(code: bytes, location: str) -> Source:
    if not code.startswith(ZIP_MARK):
        return Source(location, (SourceFile(SINGLE_FILE, location, code),), runner_text(code))
    import zipfile

    try:
        with zipfile.ZipFile(io.BytesIO(code)) as archive:
            # GenVM reads no compressed zip (v0.1.8, executor/src/ustar.rs).
            plain = all(member.compress_type == zipfile.ZIP_STORED for member in archive.infolist())
            contents = {name: archive.read(name) for name in archive.namelist() if plain}
    except (zipfile.BadZipFile, RuntimeError):
        # An upgrade may store any bytes: the error comes when the code is run.
        contents = {}
    files = tuple(
        SourceFile(f"/{name}", f"{location}/{name}", content)
        for name, content in contents.items()
        if f"/{name}".startswith(PACKAGE) and not name.endswith("/")
    )
    return Source(location, files, _runner(contents.get(_RUNNER_FILE, b"")))


def _read_package(folder: Path) -> Source:
    """Read a package. Its `runner.json` lies inside it, or beside a package named `contract`."""
    package = folder if (folder / "__init__.py").is_file() else folder / "contract"
    if not (package / "__init__.py").is_file():
        raise InvalidContractError(
            f"{folder} is a folder with no __init__.py. Name the contract's file, or a package."
        )
    runner = b""
    for candidate in (package.parent / _RUNNER_FILE, package / _RUNNER_FILE):
        runner = candidate.read_bytes() if candidate.is_file() else runner
    files = []
    for path in sorted(package.rglob("*")):
        inside = path.relative_to(package)
        skipped = any(part.startswith(".") or part == "__pycache__" for part in inside.parts)
        if path.is_file() and not skipped and inside != Path(_RUNNER_FILE):
            files.append(SourceFile(PACKAGE + inside.as_posix(), str(path), path.read_bytes()))
    return Source(str(package), tuple(files), _runner(runner))


def _runner(content: bytes) -> str:
    return content.decode("utf-8-sig", errors="replace")


ZIP_MARK = b"PK\x03\x04"
_PINNED = {
    "1jb45aa8ynh2a9c9xn3b7qqh8sm5q93hwfp7jqmwsfhh8jpz09h6": V02,
    "5jycge4q8k23462jtb0b9fyey1s9qz928sz2nbrd9mg4sxqg2qng": V03,
    "9b8kjyda2ycxyq4ea6g4yfpnydxhd52gqba5rb8dw7krkh5mn9p0": V03,
    EARLY_V03_RUNNER: V03,
    "kzybg95x1gn21dw72m7hyg0maaap04n4nx55j9yt6fkdqxtz6bz0": V03,
}
_RUNNER = re.compile(r'"Depends"\s*:\s*"(py-genlayer(?:-multi)?:([^"]*))"')
_DEPENDENCY = re.compile(r'"Depends"\s*:\s*"(py-[^":]*:([^"]*))"')
#: A hash is 256 bits in base 32 (genvm-manager, spec/02-execution-environment/04-runners.rst).
_VERSION = re.compile(r"[0-9a-zA-Z]{52}|test|latest")
#: GenVM takes any first comment that starts with `v` for a version, and needs three numbers there.
_BAD_VERSION_LINE = re.compile(rb"#[ \t]*v(?!\d+\.\d+\.\d+[ \t]*\r?\n)")
#: Users report that the Bradbury testnet refuses sources of about this many bytes.
_LARGE = 50_000
_V03_STYLE = re.compile(
    r"""^[ \t]*(?:
        import[ \t]+genlayer[ \t]+as[ \t]+gl\b
      | (?:from|import)[ \t]+genlayer\.(?:contract|storage|types)\b
      | class[ \t]+\w+\([^)]*\bcontract\.Contract\b
    )""",
    re.MULTILINE | re.VERBOSE,
)


def runner_text(code: bytes) -> str:
    """Give the JSON that GenVM reads: every leading comment line, less a version line."""
    lines = re.split(r"\r?\n", code.decode("utf-8-sig", errors="replace"))
    comments = [line[1:] for line in itertools.takewhile(lambda line: line[:1] == "#", lines)]
    if comments and comments[0].strip().startswith("v"):
        del comments[0]
    return "".join(comments)


def generation_of(runner: str, entry: bytes) -> Generation:
    """Give a source's SDK generation: by its runner's hash if we know that, or by its imports."""
    pin = _RUNNER.search(runner)
    if pin and pin[2] in _PINNED:
        return _PINNED[pin[2]]
    return V03 if _V03_STYLE.search(entry.decode(errors="replace")) else V02


def doubts_about(runner: str, code: bytes) -> Iterator[str]:
    """Give what some networks may refuse in a source that runs here, each as a sentence's rest."""
    pin = _RUNNER.search(runner)
    if pin and pin[2] in ("test", "latest"):
        yield f"depends on {pin[1]}, which only a node in debug mode resolves: pin a hash"
    elif pin and pin[1].startswith("py-genlayer:") and pin[2].lower() not in _PINNED:
        yield f"depends on {pin[1]}, which chainjig does not know: check that your network has it"
    if len(code) > _LARGE:
        yield f"has {len(code):,} bytes, and a testnet may refuse a source past about {_LARGE:,}"


def header_problem(runner: str, code: bytes, generation: Generation) -> str | None:
    """Tell why no node would run a source, as the rest of a sentence."""
    pin = _RUNNER.search(runner)
    usual = next(pin for pin, known in _PINNED.items() if known is generation)
    is_package = code.startswith(ZIP_MARK)
    line = "# " + _depends_on(f"py-genlayer:{usual}")
    remedy = f"Start the file with this line, and then a blank one:\n{line}"
    if is_package:
        remedy = f"Give it a {_RUNNER_FILE} such as {_depends_on('py-genlayer-multi:<hash>')}"
    try:
        if not is_package:
            code.decode()
    except UnicodeDecodeError as error:
        number = code.count(b"\n", 0, error.start) + 1
        return f"is not UTF-8 at line {number}, and the chain reads nothing else: save it as UTF-8"
    if pin is None:
        return (
            f"has no runner header, and the chain needs one. {remedy}\nIf a build step adds it, "
            "set genlayer.runner: `runner = ...` under [tool.chainjig.genlayer] in pyproject.toml."
        )
    if code.startswith(codecs.BOM_UTF8):
        return "starts with a byte order mark, which hides its header: save it as UTF-8 without one"
    if _BAD_VERSION_LINE.match(code):
        return (
            "has a first comment that starts with `v`, which the chain reads as a version such as "
            f"v0.2.16. {remedy.replace(f'py-genlayer:{usual}', pin[1])}"
        )
    try:
        json.loads(runner)
    except ValueError:
        if "\r" in runner:
            return "ends its lines with CR alone, so the chain sees one line: save it with LF"
        return (
            "has a runner header that the chain cannot read, as all the leading comment lines "
            f"are one JSON text. {remedy.replace(f'py-genlayer:{usual}', pin[1])}"
        )
    for dependency, version in _DEPENDENCY.findall(runner):
        if not _VERSION.fullmatch(version):
            return f"depends on {shown(dependency)}, but a hash has 52 characters. {remedy}"
    return None
