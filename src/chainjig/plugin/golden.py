"""Replays golden fixtures and shape corpora as tests."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from chainjig.core.errors import ChainjigError
from chainjig.core.settings import load_settings

if TYPE_CHECKING:
    from chainjig.substrate.tools.golden.replay import Vector

_PATHS = pytest.StashKey[tuple[Path, ...]]()


def collect_golden(path: Path, parent: pytest.Collector) -> "GoldenFile | None":
    """Collect a JSON file if it is one of the project's two, or a fixture on the command line."""
    config = parent.config
    if _PATHS not in config.stash:
        config.stash[_PATHS] = _configured(config.rootpath)
    is_named = parent.session.isinitpath(path)
    if path.resolve() in config.stash[_PATHS] or (is_named and _is_fixture(path)):
        return GoldenFile.from_parent(parent, path=path)
    return None


def _configured(root: Path) -> tuple[Path, ...]:
    try:
        golden = load_settings(root).substrate.golden
    except ChainjigError as error:
        raise pytest.UsageError(str(error)) from None
    if not golden:
        return ()
    from chainjig.substrate.tools.golden.files import corpus_beside

    return (root / golden).resolve(), corpus_beside(root / golden).resolve()


def _is_fixture(path: Path) -> bool:
    """Tell whether a file looks like a golden fixture or a corpus.

    Other plugins collect JSON too.
    """
    content = path.read_bytes().replace(b"\0", b"")
    return any(key in content for key in (b'"chainjig_format"', b'"scale_hex"', b'"ss58_format"'))


class GoldenFile(pytest.File):
    """A golden fixture or a shape corpus, as a file of tests."""

    def collect(self) -> Iterator["GoldenItem"]:
        """Give a test for each vector, with the codec of `--scale-codec`."""
        from chainjig.substrate.project import Project
        from chainjig.substrate.tools.golden.project import vectors_in

        try:
            project = Project(self.config.rootpath)
            vectors = vectors_in(project, self.path, self.config.getoption("scale_codec"))
        except ChainjigError as error:
            raise self.CollectError(str(error)) from None
        for vector in vectors:
            # pytest would take a Rust path's `::` for its own.
            item = GoldenItem.from_parent(self, name=vector.name.replace("::", "."))
            item.vector = vector
            yield item


class GoldenItem(pytest.Item):
    """The test of one recorded vector."""

    vector: "Vector"

    def runtest(self) -> None:
        """Replay the vector, or skip it if the codec cannot check it."""
        from chainjig.substrate.tools.golden.replay import Mismatch, Unchecked

        try:
            self.vector.check()
        except Unchecked as reason:
            pytest.skip(str(reason))
        except Mismatch as mismatch:
            raise pytest.fail.Exception(str(mismatch), pytrace=False) from None

    def reportinfo(self) -> tuple[Path, int, str]:
        """Give the file and the name that head the test's failure."""
        return self.path, 0, self.name
