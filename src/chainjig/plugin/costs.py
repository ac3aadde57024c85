"""`--costs`: measures each test, and has the process that the user started judge the run."""

from pathlib import Path

import pytest

from chainjig.core.errors import ChainjigError
from chainjig.core.files import relative_path
from chainjig.core.run import current_run
from chainjig.measure.costs import Amounts, CostRow, Span, Test, joined
from chainjig.measure.gate import Gate
from chainjig.plugin.fuzz import draws_inputs
from chainjig.plugin.project import inner_name, project_folders, whole_files
from chainjig.plugin.results import gatherer, is_worker, pending
from chainjig.plugin.substrate import chosen_runtime
from chainjig.report.record import Record

_RAN = pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED


class CostsPlugin:
    """The hooks of a run with `--costs`. A damaged baseline is refused before any test runs."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, self._meter, self._gate = config, current_run().meter, None
        self._meter.asked = True
        if not is_worker(config):
            try:
                mode = config.getoption("costs")
                self._gate = Gate(mode, config.rootpath, project_folders(config))
            except ChainjigError as error:
                raise pytest.UsageError(str(error)) from None

    def pytest_collection_finish(self) -> None:
        """Note which tests exist, so that an update can drop the entries of deleted ones."""
        files = whole_files(self._config).values()
        pending(self._config).collected = [_test(item) for items in files for item in items]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """Start measuring a test, unless it is exempt."""
        self._meter.start(on=not _is_exempt(item))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        """Stop measuring. No teardown counts, as a shared fixture ends with any test."""
        self._meter.start(on=False)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Judge the costs of the tests that passed, unless this process is a worker."""
        if self._gate is None or self._config.getoption("collectonly"):
            return
        gathered = gatherer(self._config)
        results = gathered.results
        if session.exitstatus in _RAN:
            # A test that stopped part of the way did not cost what the test costs.
            passed = results.costs(without=gathered.unfinished)
            results.verdict = self._gate.judge(passed, results.collected)
        else:
            results.verdict = self._gate.cut_short()


def add_costs(item: pytest.Item, record: Record) -> None:
    """Move what the meter has noted into a test's record, with a row for each operation."""
    meter, root = current_run().meter, item.config.rootpath
    was_on, costs = meter.on, meter.stop()
    meter.start(on=was_on)
    groups: dict[tuple[str, str, str], list[Amounts]] = {}
    for chain, operation, amounts, file in costs:
        source = relative_path(file, root) if file and Path(file).is_relative_to(root) else ""
        spans = {metric: Span(amount, amount, 1, amount) for metric, amount in amounts.items()}
        groups.setdefault((chain, operation, source), []).append(spans)
    record.test = _test(item)
    record.costs = [CostRow(*key, len(parts), joined(parts)) for key, parts in groups.items()]


def _is_exempt(item: pytest.Item) -> bool:
    # The meter knows Hypothesis's own thread, but not a server's that it calls.
    return draws_inputs(item) or item.get_closest_marker("no_costs") is not None


def _test(item: pytest.Item) -> Test:
    file, name = relative_path(item.path, item.config.rootpath), inner_name(item)
    owner = bare = name
    has_runtime = "substrate_runtime" in getattr(item, "fixturenames", ())
    if has_runtime and (runtime := chosen_runtime(item)):
        function, _, rest = name.partition("[")
        parameters = f"-{rest.removesuffix(']')}-" if rest else "-"
        if len(set(item.config.getoption("runtime"))) > 1:
            # pytest has put the runtime's name among the parameters.
            others = parameters.replace(f"-{runtime}-", "-", 1)[1:-1]
            bare = f"{function}[{others}]" if others else function
        else:
            owner = f"{function}[{runtime}{parameters[:-1]}]"
    return Test(f"{file}::{owner}", f"{file}::{bare}", has_runtime, _is_exempt(item))
