"""A contract's files, from a path or from the bytes that the chain would store."""

import hashlib
import io
from dataclasses import dataclass
from pathlib import Path

from chainjig.genlayer.errors import InvalidContractError
from chainjig.genlayer.vm.header import ZIP_MARK, runner_text

#: Where GenVM mounts a contract.
SINGLE_FILE = "/contract.py"
PACKAGE = "/contract/"
_RUNNER_FILE = "runner.json"


def in_contract(module: object) -> bool:
    """Whether a `__module__` is the contract's, or one in its package."""
    return isinstance(module, str) and module.partition(".")[0] == "contract"


@dataclass(frozen=True)
class SourceFile:
    #: The path inside the VM.
    mounted: str
    #: The path on this machine, or a stand-in; tracebacks and coverage use it.
    shown: str
    content: bytes


@dataclass(frozen=True)
class Source:
    #: The file or folder, for messages.
    location: str
    files: tuple[SourceFile, ...]
    #: The JSON that names the runner.
    runner: str

    def code(self) -> bytes:
        """What a deploy would send."""
        if [file.mounted for file in self.files] == [SINGLE_FILE]:
            return self.files[0].content
        import zipfile

        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_RUNNER_FILE), self.runner)
            for file in self.files:
                archive.writestr(zipfile.ZipInfo(file.mounted[1:]), file.content)
        return buffer.getvalue()


def read_source(path: Path) -> Source:
    """A `.py` file, a `.zip`, or a package: its folder or its `__init__.py`."""
    if path.name == "__init__.py":
        return _read_package(path.parent)
    if path.is_dir():
        return _read_package(path)
    return read_file(path)


def read_file(path: Path) -> Source:
    return _unpack(path.read_bytes(), str(path))


def source_of_code(code: bytes, near: Source | None = None) -> Source:
    """Code that a contract deployed or upgraded to, named after its file if that is close by."""
    folders = [Path(near.location).parent, Path(near.location)] if near else []
    for path in (path for folder in folders for path in folder.glob("*.py")):
        if path.is_file() and path.stat().st_size == len(code) and path.read_bytes() == code:
            return _unpack(code, str(path))
    # In brackets, or coverage.py would look for a file of this name.
    return _unpack(code, f"<deployed code {hashlib.sha256(code).hexdigest()[:8]}>")


def _unpack(code: bytes, location: str) -> Source:
    if not code.startswith(ZIP_MARK):
        return Source(location, (SourceFile(SINGLE_FILE, location, code),), runner_text(code))
    import zipfile

    try:
        with zipfile.ZipFile(io.BytesIO(code)) as archive:
            # GenVM reads no compressed zip (v0.1.8, executor/src/ustar.rs).
            plain = all(one.compress_type == zipfile.ZIP_STORED for one in archive.infolist())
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
    """`runner.json` lies in the package, or beside a package named `contract`."""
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
