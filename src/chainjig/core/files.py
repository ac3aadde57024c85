"""Reading and writing files so that nothing is lost: to a crash, another run, or a later format."""

import errno
import hashlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from chainjig.core.errors import ChainjigError, InputError, place, shown

_DRAFTS = ".chainjig-drafts"
#: The folders in which packages are installed.
FOREIGN_FOLDERS = frozenset({"node_modules", "site-packages", ".acton"})


class LaterFormatError(InputError):
    """A later chainjig wrote the file, so this one may neither read nor replace it."""


def cache_folder() -> Path:
    """Give the user's cache folder, or the one in CHAINJIG_CACHE. It may not exist yet."""
    if chosen := os.environ.get("CHAINJIG_CACHE"):
        return Path(chosen).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("chainjig")


def private_folder(name: str) -> Path:
    """Make a folder in the cache. Only the user may enter it, as some entries are machine code."""
    for folder in (cache_folder(), cache_folder() / name):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def relative_path(path: str | Path, start: str | Path) -> str:
    """Give the path from `start`, with forward slashes. On another drive it is `path` whole."""
    try:
        return os.path.relpath(path, start).replace(os.sep, "/")
    except ValueError:
        return os.path.abspath(path).replace(os.sep, "/")  # noqa: PTH100


def own_files(
    top: Path, suffixes: tuple[str, ...], skipped: Collection[str] = ()
) -> Iterator[Path]:
    """Give the files under a folder that have one of these suffixes, in a fixed order.

    It passes over hidden folders, packages, virtual environments and folders named in `skipped`.
    """
    for folder, inner, names in os.walk(top):
        inner[:] = [
            name
            for name in sorted(inner)
            if not (name.startswith(".") or name in FOREIGN_FOLDERS or name in skipped)
            and not os.path.exists(Path(folder, name, "pyvenv.cfg"))  # noqa: PTH110
        ]
        paths = (Path(folder, name) for name in sorted(names) if name.endswith(suffixes))
        yield from filter(os.path.isfile, paths)


def is_test_file(path: Path) -> bool:
    """Tell whether a Python file's name marks it as part of a pytest suite."""
    return path.name.startswith(("test_", "conftest.")) or path.name.endswith("_test.py")


def read_text(path: Path) -> str:
    """Give the text of a user's file. Raises InputError if it cannot be read as UTF-8."""
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {place(str(path))}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{place(str(path), line)} is not UTF-8. Save it as UTF-8.") from None


def read_json(path: Path, remedy: str) -> dict[str, Any]:
    """Give the object in a JSON file.

    `remedy` is the sentence that ends an error about its content.
    """
    name = place(str(path))
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from None
    try:
        document = json.loads(content, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        reason = "it has a merge conflict" if b"\n<<<<<<<" in b"\n" + content else error
        raise InputError(f"Cannot read {name} as JSON: {reason}. {remedy}") from None
    if not isinstance(document, dict):
        raise InputError(f"{name} must hold a JSON object, not {shown(document, 60)}. {remedy}")
    return document


def read_versioned_json(
    path: Path, newest: int, remedy: str, *, key: str = "format", default: int | None = None
) -> dict[str, Any]:
    """Give the object in a stored file, whose format is from 1 to `newest`.

    A file with no `key` has the format `default`. A later format raises LaterFormatError.
    """
    document, name = read_json(path, remedy), place(str(path))
    version = document.get(key, default)
    if version is None:
        raise InputError(f'{name} has no "{key}" number. {remedy}')
    if type(version) is not int or version < 1:
        raise InputError(
            f'{name}: "{key}" must be a whole number such as {newest}, not {shown(version, 60)}. '
            f"{remedy}"
        )
    if version > newest:
        raise LaterFormatError(
            f"{name} has format {version}, and this chainjig reads format {newest}. "
            "Upgrade chainjig."
        )
    return document


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Make a JSON object, and refuse a name that it has twice.

    A merge can leave two entries of one name, of which JSON would silently take the last.
    """
    table: dict[str, object] = {}
    for name, value in pairs:
        if name in table:
            raise ValueError(f"{shown(name)} is there twice")
        table[name] = value
    return table


@contextmanager
def lock(path: Path) -> Iterator[None]:
    """Keep other threads and processes from locking `path`. It cannot be taken twice.

    The lock's own file is not beside `path`, where it would be committed, and not in the cache,
    which may be read-only. It is removed afterwards.
    """
    name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:32]
    if sys.platform == "win32":
        from filelock import FileLock

        # There each user has a temporary folder, and filelock removes its file.
        held = FileLock(Path(tempfile.gettempdir(), f"chainjig-{name}.lock"))
    else:
        held = _posix_lock(Path(tempfile.gettempdir(), f"chainjig-{os.getuid()}-{name}.lock"))
    with held:
        yield


@contextmanager
def _posix_lock(file: Path) -> Iterator[None]:
    """Lock a file, and remove it before letting go, which filelock cannot do safely."""
    import fcntl

    while True:
        with ExitStack() as stack:
            descriptor = os.open(file, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            # Closing is not enough if a forked child shares the descriptor.
            stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
            try:
                is_current = os.path.samestat(os.fstat(descriptor), file.stat())
            except FileNotFoundError:
                is_current = False
            # A file that its last holder removed while we waited keeps nobody out.
            if is_current:
                stack.callback(file.unlink, missing_ok=True)
                yield
                return


def write_atomically(path: Path, content: bytes, *, mode: int = 0o666) -> None:
    """Write a file, or raise OSError. Whatever interrupts this, it is the old one or the new."""
    _replace_all({path: content}, mode)


def write_together(files: Mapping[Path, bytes]) -> None:
    """Write a user's files. None is replaced until all the new ones are on the disk."""
    try:
        _replace_all(files, 0o666)
    except OSError as error:
        raise ChainjigError(f"Cannot write {place(error.filename)}: {error.strerror}.") from None


def _replace_all(files: Mapping[Path, bytes], mode: int) -> None:
    # A link's target is the file that the user means.
    targets = {path.resolve(): content for path, content in files.items()}
    with ExitStack() as stack:
        folders: dict[Path, Path] = {}
        drafts: dict[Path, Path] = {}
        try:
            for target, content in sorted(targets.items()):
                if target.parent not in folders:
                    target.parent.mkdir(parents=True, exist_ok=True)
                    folders[target.parent] = stack.enter_context(_draft_folder(target.parent))
                drafts[target] = folders[target.parent] / f"{len(drafts)}.draft"
                drafts[target].touch(mode)
                drafts[target].write_bytes(content)
            for target, draft in drafts.items():
                draft.replace(target)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(target)) from None


@contextmanager
def _draft_folder(beside: Path) -> Iterator[Path]:
    """Give a folder whose files can be renamed into `beside`.

    Git does not commit what a killed run leaves there.
    """
    with ExitStack() as stack:
        drafts = None
        with suppress(OSError):
            in_cache = tempfile.TemporaryDirectory(dir=private_folder("drafts"))
            folder = Path(stack.enter_context(in_cache))
            drafts = folder if _can_rename(folder, beside) else None
        if drafts is None:
            # Git ignores this one, and the next write removes what a killed run left in it.
            drafts = beside / _DRAFTS
            stack.enter_context(lock(drafts))
            drafts.mkdir(exist_ok=True)
            stack.callback(shutil.rmtree, drafts, ignore_errors=True)
            (drafts / ".gitignore").write_text("*\n")
        yield drafts


def _can_rename(source: Path, target: Path) -> bool:
    """Tell whether two folders are on one mount.

    Their device numbers are not enough, as two mounts of one disk have equal ones.
    """
    try:
        # No such file exists, but Linux checks the mounts first.
        (source / "none").rename(target / "none")
    except OSError as error:
        if error.errno == errno.EXDEV:
            return False
    return source.stat().st_dev == target.stat().st_dev
