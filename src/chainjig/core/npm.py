"""Files from npm packages: the project's own copy, or a pinned one fetched by `npm pack`."""

import base64
import hashlib
import json
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from chainjig.core.cache import cached, digest
from chainjig.core.errors import ChainjigError, place
from chainjig.core.progress import waiting

_DOWNLOAD_SECONDS = 300


@dataclass(frozen=True)
class Package:
    """One version of an npm package, installed or to be fetched."""

    name: str
    version: str
    #: An installed copy. Without one, the tarball is fetched and must have this `integrity`.
    folder: Path | None = None
    integrity: str = ""

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    def fingerprint(self, *paths: str) -> str:
        """Give a key that changes whenever one of these files does. It needs no download."""
        return (
            digest(self.integrity, *paths)
            if self.folder is None
            else digest(*map(self.read, paths))
        )

    def read(self, path: str) -> bytes:
        """Give a file's content. Raises FileNotFoundError if the package lacks it."""
        if self.folder is not None:
            return (self.folder / path).read_bytes()
        import io
        import tarfile

        with tarfile.open(fileobj=io.BytesIO(self.tarball())) as archive:
            for member in archive:
                if member.name == f"package/{path}" and (file := archive.extractfile(member)):
                    return file.read()
        raise FileNotFoundError(2, "No such file", path)

    def tarball(self) -> bytes:
        """Give the published archive, from the cache or else by `npm pack`."""
        entry = f"npm/{self.name.lstrip('@').replace('/', '-')}-{self.version}"
        return cached(entry, self._download, is_current=self._is_genuine)

    def _is_genuine(self, tarball: bytes) -> bool:
        checksum = base64.b64encode(hashlib.sha512(tarball).digest()).decode()
        return f"sha512-{checksum}" == self.integrity

    def _download(self) -> bytes:
        import shutil
        import subprocess
        import tempfile

        # The `node` extra puts npm beside the interpreter, which need not be on the PATH.
        folders = os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])
        npm = shutil.which("npm", path=folders)
        if npm is None:
            raise ChainjigError(
                f"{self} is not in the cache, and there is no npm to fetch it: install Node.js or "
                "the `node` extra of chainjig, then run `chainjig fetch`."
            )
        with waiting(f"Downloading {self}"), tempfile.TemporaryDirectory() as folder:
            command = [npm, "pack", f"{self.name}@{self.version}", "--ignore-scripts"]
            command += ["--pack-destination", folder, "--fetch-retries=1"]
            command += ["--fetch-retry-mintimeout=1000", "--prefer-offline"]
            # Without this, npm refuses to run in a project whose `devEngines` asks for pnpm. It
            # must run there, for the registry in the project's .npmrc.
            command += ["--force"]
            try:
                complaint = subprocess.run(
                    command,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=_DOWNLOAD_SECONDS,
                    env=os.environ | {"PATH": folders},
                ).stderr.decode(errors="replace")
            except subprocess.TimeoutExpired:
                complaint = "code ETIMEDOUT"
            except OSError as error:
                raise ChainjigError(
                    f"{self} is not in the cache, and {npm} does not start ({error.strerror}): "
                    "repair Node.js, then run `chainjig fetch`."
                ) from None
            tarballs = [path.read_bytes() for path in Path(folder).glob("*.tgz")]
        if not tarballs:
            # The rest of npm's words can hold a registry's address and credentials.
            code = re.search(r"\bcode (\w+)", complaint)
            raise ChainjigError(
                f"{self} is not in the cache, and npm could not fetch it"
                f"{f' ({code[1]})' if code else ''}: run `chainjig fetch` when you are online."
            )
        if not self._is_genuine(tarballs[0]):
            raise ChainjigError(
                f"npm gave a copy of {self} that does not have the published hash, so it was not "
                "used. Check which registry npm is set to."
            )
        return tarballs[0]


def installed_package(name: str, start: Path) -> Package | None:
    """Find a package in `node_modules`, from `start` upwards as Node does, or give None."""
    for parent in (start, *start.parents):
        manifest = parent / "node_modules" / name / "package.json"
        if manifest.is_file():
            try:
                version = json.loads(manifest.read_bytes())["version"]
            except (ValueError, LookupError, TypeError):
                raise ChainjigError(
                    f"{place(str(manifest))} gives no version: install {name} again."
                ) from None
            return Package(name, str(version), folder=manifest.parent)
    return None
