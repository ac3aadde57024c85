"""What `--costs` makes of a run: a report, a check against the baseline, or a new baseline."""

import ast
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

from chainjig.core.errors import ChainjigError, place
from chainjig.core.files import relative_path
from chainjig.core.settings import load_settings
from chainjig.measure.baseline import read_baseline, update_baseline
from chainjig.measure.costs import Change, Comparison, CostRow, Costs, Key, Test, compare, joined


@dataclass
class Unjudged:
    """The verdict of a run whose costs could not be used, with the reason."""

    reason: str
    fails: bool = False


@dataclass
class Measured:
    """The verdict of `--costs report`: the costs, compared with nothing."""

    costs: Costs
    #: How often each operation was called, by its chain and name.
    calls: Counter[tuple[str, str]]
    #: The baseline's costs, of which a report has none.
    old: Costs = field(default_factory=dict)
    fails = False


@dataclass
class Checked:
    """The verdict of `--costs check`: how the costs compare with the baseline."""

    baseline: str
    comparison: Comparison
    tolerance: Fraction
    #: What the run measured, and what the baseline has.
    costs: Costs
    old: Costs

    @property
    def fails(self) -> bool:
        """Whether a cost rose too far, or nothing could be compared."""
        return bool(self.comparison.rises) or not self.comparison.compared


@dataclass
class Updated:
    """The verdict of `--costs update`: what changed in the baseline."""

    baseline: str
    changes: list[Change]
    #: What the run measured, and what the baseline had.
    costs: Costs
    old: Costs
    #: The numbers of entries that were added, removed, and kept without being measured.
    new: int
    removed: int
    kept: int
    fails = False


Verdict = Unjudged | Measured | Checked | Updated


class Gate:
    """The judge of a run's costs, in the mode "report", "check" or "update"."""

    def __init__(self, mode: str, root: Path, folders: Sequence[Path]) -> None:
        """Read the baseline, which is in one of `folders` or else belongs in the first.

        Tests are named from `root`. A damaged baseline raises InputError now, before any test.
        """
        settings = load_settings(root).costs
        self._mode, self._root = mode, root
        self._tolerance = Fraction(str(settings.tolerance)) / 100
        homes = (folder for folder in folders if (folder / settings.baseline).exists())
        self._home = next(homes, folders[0])
        self._path = self._home / settings.baseline
        self._shown = place(str(self._path))
        self._baseline = None if mode == "report" else read_baseline(self._path)

    def cut_short(self) -> Verdict:
        """Give the verdict of a run that ended early, which leaves the baseline alone."""
        return Unjudged(f"The run was cut short, so {self._shown} was neither used nor changed.")

    def judge(
        self, passed: Sequence[tuple[Test, list[CostRow]]], collected: Iterable[Test]
    ) -> Verdict:
        """Report, check or save the costs of the tests that passed.

        `collected` has every test of the files that were collected whole, and shows which are gone.
        """
        costs: Costs = {}
        calls: Counter[tuple[str, str]] = Counter()
        tests = [self._from_home(test) for test, _ in passed]
        for test, (_, rows) in zip(tests, passed, strict=True):
            for row in rows:
                owner = self._owner(row.source) if row.source else test.owner
                key = Key(row.chain, row.operation, owner)
                costs[key] = joined([costs[key], row.amounts]) if key in costs else row.amounts
                calls[row.chain, row.operation] += row.calls
        if not costs:
            reason = "No cost was measured: no test that passed made a call that counts."
            return Unjudged(reason, fails=self._mode == "check")
        if self._mode == "report":
            return Measured(costs, calls)
        if self._mode == "check":
            return self._check(costs, tests)
        try:
            return self._update(costs, tests, list(map(self._from_home, collected)))
        except ChainjigError as error:
            return Unjudged(str(error), fails=True)

    def _owner(self, name: str) -> str:
        """Name a test or a source from the baseline's folder, wherever pytest's root is."""
        file, mark, rest = name.partition("::")
        return relative_path(self._root / file, self._home) + mark + rest

    def _from_home(self, test: Test) -> Test:
        return test._replace(owner=self._owner(test.owner), name=self._owner(test.name))

    def _check(self, costs: Costs, tests: Sequence[Test]) -> Verdict:
        if self._baseline is None:
            return Unjudged(f"There is no {self._shown}. Make it with --costs update.", fails=True)
        # On a runtime that has no entries yet, a test is held to those that it has on another.
        baseline, by_function = dict(self._baseline), _by_function(tests)
        for key, amounts in sorted(self._baseline.items()):
            for test in by_function.get(_function(key.owner), ()):
                if test.is_on_some_runtime(key.owner):
                    borrower = key._replace(owner=test.owner)
                    if borrower in costs:
                        baseline.setdefault(borrower, amounts)
        comparison = compare(baseline, costs, self._tolerance)
        return Checked(self._shown, comparison, self._tolerance, costs, baseline)

    def _update(self, costs: Costs, passed: Collection[Test], collected: list[Test]) -> Verdict:
        # A test that measured nothing on a chain may have used a node that is not ours.
        replaced = {(key.chain, key.owner) for key in costs}
        exempt = {test.owner for test in passed if test.is_exempt}
        whole_files = {test.owner.partition("::")[0] for test in collected}
        variants = _by_function(collected)

        def is_outdated(key: Key) -> bool:
            file, is_test, _ = key.owner.partition("::")
            if (key.chain, key.owner) in replaced or key.owner in exempt:
                return True
            if not is_test or file not in whole_files:
                return not (self._home / file).exists()
            tests = variants.get(_function(key.owner), [])
            if any(test.owner == key.owner or test.is_on_some_runtime(key.owner) for test in tests):
                return False
            return _is_deleted(self._home / file, _function(key.owner)[1], is_collected=bool(tests))

        old = update_baseline(self._path, costs, is_outdated)
        _, rises, falls, new = compare(old, costs, Fraction())
        unmeasured = old.keys() - costs.keys()
        removed = set(filter(is_outdated, unmeasured))
        changes = [change for change in rises + falls if change.key in old]
        return Updated(
            self._shown,
            changes,
            costs,
            old,
            new=len(new),
            removed=len(removed),
            kept=len(unmeasured - removed),
        )


def _is_deleted(file: Path, name: str, *, is_collected: bool) -> bool:
    """Tell whether the source shows that a test which was not collected is gone.

    An option or a variable may only have hidden it, or have chosen other parameters for it.
    """
    if file.suffix != ".py":
        return not is_collected
    node: ast.AST = ast.parse(file.read_bytes())
    for part in name.split("::"):
        found = (inner for inner in ast.walk(node) if getattr(inner, "name", None) == part)
        if (definition := next(found, None)) is None:
            return not is_collected
        node = definition
    tables = [
        decorator.args[1]
        for decorator in getattr(node, "decorator_list", ())
        if "parametrize(" in ast.unparse(decorator) and len(getattr(decorator, "args", ())) > 1
    ]
    inside = [part for table in tables for part in ast.walk(table)]
    return is_collected and bool(inside) and not any(isinstance(p, ast.Name) for p in inside)


def _function(owner: str) -> tuple[str, str]:
    """Give a test's file, and its name without its parameters."""
    file, _, name = owner.partition("::")
    return file, name.partition("[")[0]


def _by_function(tests: Iterable[Test]) -> dict[tuple[str, str], list[Test]]:
    groups: dict[tuple[str, str], list[Test]] = {}
    for test in tests:
        groups.setdefault(_function(test.owner), []).append(test)
    return groups
