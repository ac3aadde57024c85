"""What a project's `[tool.chainjig.substrate]` points at."""

from contextlib import closing
from pathlib import Path

from chainjig.core.errors import InputError, place
from chainjig.core.net import Url
from chainjig.core.settings import load_settings
from chainjig.substrate.client import is_url
from chainjig.substrate.metadata import Metadata, metadata_in
from chainjig.substrate.runtime.code import COMPRESSED_MAGIC, WASM_MAGIC
from chainjig.substrate.scale.parse import MAGIC
from chainjig.substrate.sources import Source, is_path, resolve
from chainjig.substrate.state.state import CODE

TABLE = "[tool.chainjig.substrate] of pyproject.toml"
_DEFAULT_GOLDEN = "tests/fixtures/golden.json"


class Project:
    """A project's Substrate settings, with their paths resolved."""

    def __init__(self, root: Path) -> None:
        self.root, self.settings = root, load_settings(root).substrate
        self.golden = root / (self.settings.golden or _DEFAULT_GOLDEN)
        self.runtime = self.settings.runtime and resolve(self.settings.runtime, root)
        if self.settings.block is not None and not is_url(self.runtime):
            raise InputError(
                f"`block` in {TABLE} is where a fork starts, so `runtime` must be a node's URL."
            )

    def block_of(self, source: str) -> int | str | None:
        """Give the block at which a source is forked. The setting is for the project's own."""
        return self.settings.block if source == self.runtime else None

    def metadata(self, runtime: str | None = None) -> Metadata | None:
        """Load the metadata of the first of the settings `metadata`, `runtime` and `golden`.

        A `runtime` that is given takes the place of that setting, if the project has it.
        """
        own = self.settings.runtime and (runtime or self.settings.runtime)
        source = self.settings.metadata or own or self.settings.golden
        if not source:
            return None
        source = resolve(source, self.root)
        if (block := self.block_of(source)) is None:
            return Metadata.load(source)
        from chainjig.substrate.fork import Remote

        # The chain may have had upgrades since that block.
        with closing(Remote(Url(source), block)) as remote:
            return metadata_in(Source("the fork's runtime", code=remote.get(CODE, None)))

    def needed_metadata(self, user: str, runtime: str | None = None) -> Metadata:
        """Load the metadata, or raise an error which says that `user` needs the setting."""
        if metadata := self.metadata(runtime):
            return metadata
        raise InputError(
            f"{user} needs the chain's metadata. Save it with `chainjig substrate pull URL`, and "
            f'set metadata = "metadata.scale" in {TABLE}. To try things out, set it to "sample".'
        )

    def needed_runtime(self, user: str) -> str:
        """Give the runtime's source, or raise an error which says that `user` needs it."""
        if self.runtime:
            return self.runtime
        raise InputError(
            f"{user} needs a runtime. Save your chain's with `chainjig substrate pull URL`, and "
            f'set runtime = "runtime.wasm" in {TABLE}. To try things out, set it to "sample".'
        )

    def pulled_files(self, source: Source, folder: Path | None) -> dict[Path, bytes]:
        """Give the files that `pull` writes, with their bytes.

        They go where the settings point, unless those name a source of another kind.
        """
        files = {}
        for setting, name, content, starts in (
            (self.settings.metadata, "metadata.scale", metadata_in(source).data, (MAGIC,)),
            (self.settings.runtime, "runtime.wasm", source.code, (WASM_MAGIC, COMPRESSED_MAGIC)),
        ):
            is_file = setting and is_path(setting)
            own = self.root / str(setting) if is_file and folder is None else None
            path = own if own and _holds(own, starts) else (folder or self.root) / name
            if content is not None:
                if not _holds(path, starts):
                    raise InputError(
                        f"Nothing was written, as {place(str(path))} is something else and would "
                        "be lost. Choose a folder with --out."
                    )
                files[path] = content
        return files

    def bindings(self, given: Path | None = None) -> Path:
        """Give the bindings' folder: the one that is given, or else that of the settings."""
        if given is None and not self.settings.bindings:
            raise InputError(
                f"Name the bindings' folder, or set `bindings` in {TABLE}. "
                "`chainjig substrate codegen` writes the bindings there."
            )
        return given or self.root / str(self.settings.bindings)


def _holds(path: Path, starts: tuple[bytes, ...]) -> bool:
    """Tell whether a path is free or has a file that begins with one of `starts`."""
    if not path.exists():
        return path.suffix != ".json"
    return path.is_file() and (path.read_bytes() or starts[0]).startswith(starts)
