import gc
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent, indent

import pytest

# pytester unloads what a run imports, and half of requests would then be loaded twice.
import requests  # noqa: F401
from filelock import FileLock

from chainjig import ExplorationError
from chainjig.core.files import cache_folder
from chainjig.core.run import Run, current_run
from chainjig.explore.campaign import Campaign
from chainjig.fuzz.campaign import Plan
from chainjig.plugin.explore import _chain_of

HEADER = '# { "Depends": "py-genlayer:1jb45aa8ynh2a9c9xn3b7qqh8sm5q93hwfp7jqmwsfhh8jpz09h6" }\n'
V03_HEADER = '# { "Depends": "py-genlayer:kzybg95x1gn21dw72m7hyg0maaap04n4nx55j9yt6fkdqxtz6bz0" }\n'
# Read now, as pytester moves the home folder.
USERS_CACHE = cache_folder()
RUNTIMES = {
    "subtensor": "aura-dev.json",
    "subtensor-babe": "babe-pos.wasm",
    "kusama": "kusama_runtime-v2000002.compact.compressed.wasm",
    "asset-hub": "asset-hub-kusama_runtime-v2000002.compact.compressed.wasm",
}


def pytest_sessionstart():
    """Progress is captured here, as some tests read it."""
    current_run().terminal = None


def pytest_collection_finish():
    """What has been loaded by now lives to the end, so the collector need not search it again."""
    gc.freeze()


@pytest.fixture(scope="session")
def kept_folder():
    """Gives a folder in the user's cache, for what is slow to make and the same in every run."""
    return lambda name: USERS_CACHE / "tests" / name


@pytest.fixture(scope="session")
def pip_once(kept_folder):
    """Gives a kept folder that pip has filled. The last argument is the option that takes it."""

    def fill(name, *arguments):
        folder = kept_folder(name)
        with FileLock(f"{folder}.lock"):
            if not (folder / "ready").exists():
                command = [sys.executable, "-m", "pip", *arguments, folder]
                subprocess.run(command, check=True, capture_output=True)
                (folder / "ready").touch()
        return folder

    return fill


@pytest.fixture(scope="session")
def runtime_file():
    def find(name):
        folder = os.environ.get("CHAINJIG_TEST_RUNTIMES")
        if not folder:
            pytest.skip(f"needs {RUNTIMES[name]} in the folder that CHAINJIG_TEST_RUNTIMES names")
        return Path(folder, RUNTIMES[name])

    return find


@pytest.fixture
def pytester(pytester, monkeypatch):
    """Its runs leave out two plugins that no test uses, and that take a quarter of each start."""
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:anyio -p no:platformdirs")
    return pytester


@pytest.fixture
def run():
    """A run of its own, as a script has. Its progress goes to the stderr that pytest captures."""
    with Run() as run:
        yield run


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty working directory. Call it to write a file there."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def installed_from(tmp_path_factory, monkeypatch):
    """Call it with an installer's record of where chainjig came from, or None for an index."""

    def install(record):
        folder = tmp_path_factory.mktemp("site") / "chainjig-0.1.0.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text("Name: chainjig\nVersion: 0.1.0\n")
        if record is not None:
            (folder / "direct_url.json").write_text(json.dumps(record))
        monkeypatch.syspath_prepend(folder.parent)

    return install


@pytest.fixture
def own_cache(tmp_path_factory, monkeypatch):
    """A cache that shares the user's downloads, machine code and builds, which are slow to make."""
    mine, users = tmp_path_factory.mktemp("cache"), USERS_CACHE
    for kind in ("npm", "wasm", "tvm", "substrate", "tolk"):
        for folder in (users, users / kind):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (mine / kind).symlink_to((users / kind).absolute())
    monkeypatch.setenv("CHAINJIG_CACHE", str(mine))
    return mine


@pytest.fixture
def cache_with_no_builds(own_cache):
    """With this cache, a test's contracts go through the compiler."""
    (own_cache / "tolk").unlink()
    return own_cache


@pytest.fixture
def source():
    """A whole contract file. The text starts on line 3."""

    def build(text, v03=False):
        opening = V03_HEADER + "import genlayer as gl" if v03 else HEADER + "from genlayer import *"
        return f"{opening}\n{dedent(text).lstrip()}"

    return build


@pytest.fixture
def deploy(project, source, direct_deploy):
    """Deploys a module's text, as c1.py, c2.py and so on."""
    numbers = itertools.count(1)

    def deploy(text, *args, v03=False, **kwargs):
        return direct_deploy(project(f"c{next(numbers)}.py", source(text, v03)), *args, **kwargs)

    return deploy


@pytest.fixture
def contract(deploy):
    """Deploys a contract whose method `run(arg)` has this body."""

    def contract(body, fields="", top="", kind="write", v03=False):
        members = "\n".join(
            [
                dedent(fields).replace("; ", "\n"),
                "def __init__(self): pass",
                f"@gl.public.{kind}",
                "def run(self, arg=None):",
                indent(dedent(body).strip(), "    "),
            ]
        )
        base = "gl.contract.Contract" if v03 else "gl.Contract"
        return deploy(f"{dedent(top)}\nclass C({base}):\n{indent(members, '    ')}\n", v03=v03)

    return contract


@pytest.fixture
def search():
    """A campaign with a fixed seed, which saves nothing."""

    def search(*targets, invariant, seed=1, runs=100, steps=50, guided=True, **options):
        chain = _chain_of(targets, options.pop("senders", None), options.pop("addresses", None))
        campaign = Campaign(chain, invariant, seed, **options)
        return campaign.run(Plan(seed, runs), steps, guided=guided)

    return search


@pytest.fixture
def failure(search, monkeypatch):
    def failure(*targets, **options):
        # The search for a shorter failure goes by this, and would take most of the time.
        chain = type(_chain_of(targets, None, None))
        monkeypatch.setattr(chain, "default_calls", chain.default_calls // 20)
        with pytest.raises(ExplorationError) as caught:
            search(*targets, **options)
        return caught.value

    return failure
