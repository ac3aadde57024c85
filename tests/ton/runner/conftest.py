import dataclasses
import functools
from textwrap import dedent

import pytest

from chainjig.core.settings import FuzzSettings, Settings
from chainjig.ton.packages import DEFAULT_TOLK, TOLK_RELEASES
from chainjig.ton.runner.execute import run_test
from chainjig.ton.runner.file import TolkFile
from chainjig.ton.toolchain import Toolchain


@pytest.fixture(scope="session")
def toolchain_for(tmp_path_factory):
    settings = Settings(tmp_path_factory.mktemp("empty"))
    return functools.cache(lambda version: Toolchain.of(settings, version))


@pytest.fixture(params=TOLK_RELEASES)
def version(request):
    return request.param


@pytest.fixture
def tolk_file(project, tmp_path, toolchain_for):
    """Compiles a test file that imports the library. The text starts on line 2."""

    def build(text, version=DEFAULT_TOLK):
        path = project("a_test.tolk", f'import "@chainjig/testing"\n{dedent(text).lstrip()}')
        toolchain = dataclasses.replace(toolchain_for(version), settings=Settings(tmp_path))
        return TolkFile(path, toolchain)

    return build


@pytest.fixture
def results(tolk_file):
    """Each test's result, by its name."""

    def run(text, version=DEFAULT_TOLK, seed=1, **options):
        file = tolk_file(text, version)
        fuzz = FuzzSettings(seed=seed, **options)
        return {test.name: run_test(file, test, fuzz) for test in file.tests}

    return run


@pytest.fixture
def result(results):
    def run(*args, **kwargs):
        (only,) = results(*args, **kwargs).values()
        return only

    return run


@pytest.fixture
def failures(results):
    """Runs each body as a test. Gives their failures, and None for each pass."""

    def run(bodies, version=DEFAULT_TOLK, top=""):
        tests = "\n".join(f"get fun test_{n}() {{ {body} }}" for n, body in enumerate(bodies))
        found = results(f"{tests}\n{dedent(top)}", version).values()
        assert not any(one.skipped for one in found)
        return [one.failure for one in found]

    return run
