"""What every chain's campaigns share: options, the `explore` fixture, and Hypothesis."""

import argparse
import re
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, TypeVar

import pytest

from chainjig.core.run import current_run
from chainjig.plugin.project import inner_name

if TYPE_CHECKING:
    from chainjig.core.settings import FuzzSettings
    from chainjig.plugin.explore import Explore

T = TypeVar("T")

#: Our fixtures that hold nothing which one of Hypothesis's examples could change.
_STATELESS = {"explore", "substrate_runtime", "substrate_url", "direct_accounts"}
_STATELESS |= {f"direct_{name}" for name in ("alice", "bob", "charlie", "owner")}
_SHARD = re.compile(r"\[shard\d+of\d+\]$|-shard\d+of\d+(?=[]-])|(?<=\[)shard\d+of\d+-")


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add the options for a search's budget, seed and shards."""
    add = parser.getgroup("chainjig").addoption
    add("--fuzz-runs", type=_runs, metavar="N", help="runs for each campaign, whatever its own")
    add("--fuzz-time", type=_time, metavar="30s", help="time for each campaign")
    add("--fuzz-seed", type=int, metavar="N", help="the seed that a failure printed")
    add(
        "--fuzz-shards",
        type=_runs,
        metavar="N",
        help="split each campaign into N tests with seeds of their own, for pytest-xdist",
    )


@pytest.fixture
def explore(request: pytest.FixtureRequest) -> Iterator["Explore"]:
    """A search for calls that break an invariant: explore(contract, invariant=function)."""
    from chainjig.plugin.explore import Explore

    yield (fixture := Explore(request))
    if fixture.pending is not None and fixture.pending[0]:
        pytest.fail("explore.replay was given steps, and no campaign took them.", pytrace=False)


def shards(config: pytest.Config) -> dict[str, tuple[int, int]]:
    """Give each shard's index and the number of shards, by its id. None are given for just one."""
    count = config.getoption("fuzz_shards") or 1
    if count == 1:
        return {}
    return {f"shard{index + 1}of{count}": (index, count) for index in range(count)}


def draws_inputs(item: pytest.Item) -> bool:
    """Tell whether a Python test chooses its inputs at random, with `explore` or Hypothesis."""
    is_given = hasattr(getattr(item, "obj", None), "is_hypothesis_test")
    return is_given or "explore" in getattr(item, "fixturenames", ())


def whole_name(name: str) -> str:
    """Give a test's name without its shard."""
    return _SHARD.sub("", name)


def saved_names(item: pytest.Item) -> set[str]:
    """Give the names that a test's failures may be saved under: its own, and its node id's."""
    names = inner_name(item), item.nodeid.partition("::")[2]
    return {whole_name(name).replace("::", ".") for name in names}


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """Split each test that uses `explore` into the shards that were asked for."""
    if "explore" in metafunc.fixturenames and (parts := shards(metafunc.config)):
        metafunc.parametrize("explore", parts.values(), indirect=True, ids=list(parts))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Have each example of a `@given` test start from the same chain.

    This wraps Hypothesis's own hook, which reads the test's settings.
    """
    if not (isinstance(item, pytest.Function) and hasattr(item.obj, "hypothesis")):
        return (yield)
    harnesses = current_run().harnesses
    if _STATELESS.isdisjoint(item.fixturenames) and not any(h.fixtures for h in harnesses):
        return (yield)
    from chainjig.plugin.hypothesis import restoring_chains

    with restoring_chains(item, _STATELESS):
        return (yield)


def fuzz_options(config: pytest.Config) -> "FuzzSettings":
    """Give the runs, the time and the seed from the command line."""
    from chainjig.core.settings import FuzzSettings

    return FuzzSettings(*(config.getoption(f"fuzz_{name}") for name in ("runs", "time", "seed")))


def _runs(text: str) -> int:
    from chainjig.core.settings import count

    return _checked(count, int(text) if text.replace("_", "").isdecimal() else text)


def _time(text: str) -> float:
    from chainjig.core.settings import seconds

    return _checked(seconds, text)


def _checked(read: Callable[[object], T], value: object) -> T:
    try:
        return read(value)
    except ValueError as wanted:
        raise argparse.ArgumentTypeError(f"must be {wanted}, not {value!r}") from None
