"""The run in progress: all that the chains tell the test runner, and all that they ask of it.

The plugin loads this with every pytest run, so it imports nothing of weight.
"""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple, Self, TypeVar, cast

from chainjig.core.meter import Cost, Coverage, Meter

if TYPE_CHECKING:
    from chainjig.core.catching import Raised
    from chainjig.core.harness import Harness
    from chainjig.substrate.nodes.harness import NodeHarness

T = TypeVar("T")

_MOST_NOTICES_OF_A_SEARCH = 3
_MOST_ERRORS_KEPT = 100


class _Parts:
    def __init__(self) -> None:
        self._parts: dict[object, object] = {}
        self._making = threading.RLock()

    def part(self, kind: Callable[[Self], T]) -> T:
        """Give the state that a chain or a feature keeps here: `kind(self)`, made on first use."""
        if kind not in self._parts:
            with self._making:
                if kind not in self._parts:
                    self._parts[kind] = kind(self)
        return cast("T", self._parts[kind])


class Scope(_Parts):
    """A test, or a set-up that several tests share.

    All that a chain would leave to chance follows from the label and a count. A test thus gets
    the same addresses and answers alone, in a whole run, and on any worker.
    """

    def __init__(
        self, label: str, file: Path | None = None, *, fixtures: Collection[str] = ()
    ) -> None:
        super().__init__()
        self.label = label
        self.file = file
        #: The names of the pytest fixtures that the test asks for.
        self.fixtures = fixtures
        self._counts: dict[str, int] = {}

    def count(self, what: str) -> int:
        """Count one more use of `what`, and give the number of earlier ones."""
        before = self._counts.get(what, 0)
        self._counts[what] = before + 1
        return before

    def seed(self, what: str) -> str:
        """Give a seed for `what` that differs on each call, and is the same in every run."""
        return f"{self.label} {what} {self.count(what)}"


class SavedFile(NamedTuple):
    """Something that a test saved in the project. A worker's checkout may be on another machine."""

    #: The kind of file: "failure" or "recording".
    kind: str
    path: Path
    #: What was added to the file, as JSON data.
    content: object


class Shared(NamedTuple):
    """What a shared set-up gave, which counts for each test that uses it."""

    costs: list[Cost]
    notices: Counter[str]
    #: The errors of ours that it may have swallowed.
    errors: list["Raised"]


class Run(_Parts):
    """One pytest run, command or script. `with run:` makes it the current one, and then ends it."""

    def __init__(self, root: Path | None = None, **options: object) -> None:
        super().__init__()
        #: pytest's root folder. A script has none.
        self.root = root
        #: The folder that holds all the tests that were asked for.
        self.tests = root
        #: The command line's options, with underscores.
        self.options = {name: value for name, value in options.items() if value is not None}
        self.scope = Scope("script")
        #: Where progress goes in place of `sys.stderr`, which pytest captures.
        self.terminal: IO[str] | None = None
        #: Whether `--chain-report` was given, so that charts are wanted.
        self.has_report = False
        self.meter = Meter()
        self.coverage = Coverage()
        #: Whether `--mutate` watches the contracts that run.
        self.mutating = False
        #: The number of its present trial, or 0. A trial saves nothing, and asks nobody outside.
        self.trial = 0
        #: The chains that the present test uses.
        self.harnesses: list[Harness] = []
        #: A function that is told of each Substrate node that opens, whoever made it.
        self.on_node: Callable[[NodeHarness], None] | None = None
        #: What has been saved since the last report. It is None unless this run is a worker.
        self.saved: list[SavedFile] | None = None
        #: What parts want done when the run ends.
        self.cleanup = ExitStack()
        self._notices: Counter[str] = Counter()
        #: The errors of ours that have reached the test.
        self._errors: list[Raised] = []

    def __enter__(self) -> Self:
        _RUNS.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        try:
            self.cleanup.close()
        finally:
            _RUNS.remove(self)

    def watch(self, harness: "Harness") -> None:
        """Have the present test's report, checks and checkpoints include this chain."""
        if harness not in self.harnesses:
            self.harnesses.append(harness)

    def end_test(self) -> None:
        """Tell the watched chains that the test is over, and drop those that end with it."""
        for harness in self.harnesses:
            harness.end_test()
        self.harnesses = [harness for harness in self.harnesses if harness.outlives_tests]

    def tell_saved(self, kind: str, path: Path, content: object) -> None:
        """Note what a test has saved in the project, so that a worker can pass it on."""
        if self.saved is not None:
            self.saved.append(SavedFile(kind, path, content))

    def notice(self, text: str) -> None:
        """Count a notice for the present test or set-up."""
        self._notices[text] += 1

    def take_notices(self) -> Counter[str]:
        """Give each notice since the last call, with how often it was given."""
        taken, self._notices = self._notices, Counter()
        return taken

    def must_be_named(self, error: Exception) -> None:
        """Fail the present test if it swallows this error, unless it names the error's class."""
        if self.root is None:
            return
        from chainjig.core.catching import Raised

        if len(self._errors) >= _MOST_ERRORS_KEPT:
            # The test has failed if an early one was swallowed, and one of those is enough.
            early = self._errors[: _MOST_ERRORS_KEPT // 2]
            self._errors[: len(early)] = [raised for raised in early if not raised.is_named()][:1]
        self._errors.append(Raised(error, sys._getframe()))

    def take_swallowed(self) -> list[Exception]:
        """Give the errors since the last call that the test did not catch by their own class."""
        errors, self._errors = self._errors, []
        return [raised.error for raised in errors if not raised.is_named()]

    @contextmanager
    def searching(self) -> Iterator[None]:
        """Keep only the commonest notices of a search, as each value that it draws may give one."""
        outer, self._notices = self._notices, Counter()
        try:
            yield
        finally:
            commonest = self._notices.most_common(_MOST_NOTICES_OF_A_SEARCH)
            self._notices = outer
            self._notices.update(dict(commonest))

    @contextmanager
    def sharing(self, name: str, setup: object) -> Iterator[Shared]:
        """Run a set-up that tests share, so that it does not matter which of them came first.

        It has a scope of its own, beside the file that defines it. Its costs and notices are set
        aside, to `credit` to each of those tests.
        """
        code = getattr(setup, "__code__", None)
        file = Path(code.co_filename) if code else self.scope.file
        outer_scope, outer_notices, outer_errors = self.scope, self._notices, self._errors
        self.scope = Scope(
            f"{file.name if file else ''}::{name}", file, fixtures=outer_scope.fixtures
        )
        notices = self._notices = Counter()
        self._errors = []
        try:
            with self.meter.keeping() as costs:
                yield Shared(costs, notices, self._errors)
        except BaseException:
            outer_notices.update(notices)
            raise
        finally:
            self.scope, self._notices, self._errors = outer_scope, outer_notices, outer_errors

    def credit(self, shared: Shared) -> None:
        """Count a shared set-up's costs, notices and errors for the present test."""
        self.meter.note(*shared.costs)
        self._notices.update(shared.notices)
        self._errors += shared.errors


# The innermost run is last, as pytest may run inside a test. The first one serves scripts.
_RUNS = [Run()]


def current_run() -> Run:
    """Give the innermost run in progress. Outside pytest and the commands, it is the script's."""
    return _RUNS[-1]


def notice(text: str) -> None:
    """Tell the user what the present test took on trust. The run's summary lists these."""
    _RUNS[-1].notice(text)
