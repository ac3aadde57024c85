"""One process's part of a run of `--mutate`: it finds the mutants, and judges those it is given."""

import gc
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from fnmatch import fnmatch
from pathlib import Path

from chainjig.core.errors import InputError, place
from chainjig.core.files import is_test_file, own_files, relative_path
from chainjig.core.settings import Settings
from chainjig.mutate.mutants import EVERY_LINE, Mutant, chosen_operators
from chainjig.mutate.scores import Offer, Scorekeeper
from chainjig.mutate.stage import InvalidMutantError, Language, Result, Stage
from chainjig.mutate.survey import Group, NoScoreError, Suite, Survey
from chainjig.report.mutants import (
    INVALID,
    KILLED,
    NOT_COVERED,
    OPERATORS,
    SURVIVED,
    MutantResult,
)

NO_CONTRACT = (
    "the selected tests run no GenLayer or Tolk source of this project. Contracts on another "
    "network, FunC, and built code cannot be mutated."
)
_TEST_FOLDERS = {"test", "tests"}
#: The line that makes a source a whole contract: GenLayer's class, or an entry point of Tolk's.
_CONTRACT = re.compile(
    rb"^(\xef\xbb\xbf)?"
    rb"(class\s+\w+\s*\([^)]*\bgl\.(contract\.)?Contract\b|fun\s+on(In|Ex)ternalMessage\b)",
    re.MULTILINE,
)
#: A group's first few kills are repeated, and then one in so many, which shows up a flaky test.
_REPEATED_KILLS = 4
_CHECKS_OF_A_SUSPECT = 20


class Campaign:
    """Mutates the contracts that some tests run. `root` is pytest's root folder."""

    def __init__(
        self, suite: Suite, tests: Collection[str], stage: Stage, root: Path, settings: Settings
    ) -> None:
        self._suite, self._stage, self._root, self._settings = suite, stage, root, settings
        self._survey, self._test_count = Survey(suite, stage, tests), len(tests)
        self._files: dict[str, Language] = {}
        self._notes: list[str] = []
        self._kills: Counter[Group] = Counter()
        #: The groups that have not passed since they last killed a mutant.
        self._unproven: dict[Group, None] = {}

    def run(self, scores: Scorekeeper, show_progress: Callable[[float, str], None]) -> None:
        """Judge each mutant that `scores` grants, or tell it why none can be judged."""
        contents: dict[str, bytes | None] = {}
        problem = None
        try:
            for done, _ in enumerate(self._survey.trace(), 1):
                show_progress(0, f"traced {done:,} of {self._test_count:,} tests")
            self._files = self._choose_files()
            contents = {path: _content(path) for path in self._files}
            self._survey.find_brittle(self._files)
            self._drop_unjudged_files()
            mutants = {self._offer(mutant): mutant for mutant in self._mutants()}
            scores.plan(list(mutants), list(self._all_notes()), list(self._unrun()))
            # Each trial leaves cycles behind, and the collector need not walk all else for them.
            gc.freeze()
            for offer, mutant in mutants.items():
                if scores.claim(offer):
                    scores.add(self._judge(mutant, offer.file))
            for group in self._unproven:
                # A test that a mutant left broken would have killed all the later ones.
                self._survey.check(group)
        except (NoScoreError, InputError) as error:
            problem = str(error)
        finally:
            gc.unfreeze()
            self._suite.tear_down()
            self._stage.end()
        for path in (path for path in contents if _content(path) != contents[path]):
            problem = f"{place(path)} changed during the run. Run it again."
        if problem is not None:
            scores.give_up(problem)

    def _choose_files(self) -> dict[str, Language]:
        groups, top = self._survey.groups, self._settings.root
        ran = {path for group in groups for places in group.reached.values() for path, _ in places}
        files = {
            path: language
            for language in self._stage.languages
            for path in sorted(ran & language.sources.keys())
        }
        if foreign := [path for path in files if not self._stage.is_own(path)]:
            listed = ", ".join(sorted({Path(path).name for path in foreign}))
            self._notes.append(f"Not mutated, as they are temporary or from packages: {listed}.")
            files = {path: files[path] for path in files if path not in foreign}
        if not files:
            raise NoScoreError("\n".join([NO_CONTRACT, *self._all_notes()]))
        names = {path: relative_path(path, top) for path in files}
        helpers = [path for path in files if _TEST_FOLDERS.intersection(names[path].split("/"))]
        if helpers and len(helpers) < len(files):
            listed = ", ".join(map(place, helpers))
            self._notes.append(f"Not mutated, as they lie among the tests: {listed}.")
            files = {path: files[path] for path in files if path not in helpers}
        kept = {path: language for path, language in files.items() if not self._is_omitted(path)}
        if not kept:
            raise NoScoreError("the setting `mutate.omit` leaves out every contract that ran.")
        return kept

    def _is_omitted(self, path: str | Path) -> bool:
        name = relative_path(path, self._settings.root)
        return any(fnmatch(name, pattern) for pattern in self._settings.mutate.omit)

    def _unrun(self) -> Iterator[str]:
        """Name the project's contracts that have no mutants because no test judges them."""
        mutated = {Path(path).resolve() for path in self._files}
        for path in own_files(self._settings.root, (".py", ".gpy", ".tolk"), _TEST_FOLDERS):
            is_skipped = path.resolve() in mutated or is_test_file(path) or self._is_omitted(path)
            if not is_skipped and _CONTRACT.search(_content(str(path)) or b""):
                yield relative_path(path, self._root)

    def _drop_unjudged_files(self) -> None:
        """Leave out the files that only brittle tests run, as nothing is known of their mutants."""
        judged = {path for group in self._survey.groups for path, _ in group.places}
        if unjudged := sorted(self._files.keys() - judged):
            problem = f"any change breaks every test that runs {', '.join(map(place, unjudged))}."
            self._files = {
                path: language for path, language in self._files.items() if path in judged
            }
            if not self._files:
                raise NoScoreError("\n".join([problem, *self._all_notes()]))
            self._notes.append(f"Not mutated, as {problem}")

    def _mutants(self) -> list[Mutant]:
        """Give the gravest first, so that a run which is cut short has judged those."""
        operators = chosen_operators(self._settings.mutate)
        found = (
            mutant for path, language in self._files.items() for mutant in language.mutants(path)
        )
        wanted = (mutant for mutant in found if mutant.operator in operators)
        return sorted(wanted, key=lambda mutant: OPERATORS.index(mutant.operator))

    def _all_notes(self) -> Iterator[str]:
        yield from self._notes
        for language in self._stage.languages:
            yield from language.notes()
        for test in sorted(test for group in self._survey.groups for test in group.brittle):
            yield (
                f"{test} kills no mutant here, as a harmless change breaks it too. It may "
                "hold a code hash, an address or an exact fee."
            )

    def _offer(self, mutant: Mutant) -> Offer:
        file = relative_path(mutant.path, self._root)
        return Offer(file, mutant.line, mutant.lines[-1], mutant.after, mutant.is_excused)

    def _groups_for(self, mutant: Mutant, *, searches: bool) -> list[Group]:
        path, (line, near, around) = mutant.path, mutant.reach
        places = {(path, number) for number in (EVERY_LINE, line, *near)}
        groups = [group for group in self._survey.groups if group.is_search == searches]
        chosen = [group for group in groups if not places.isdisjoint(group.places)]
        if chosen or searches:
            return chosen
        return [group for group in groups if (path, around) in group.places]

    def _judge(self, mutant: Mutant, file: str) -> MutantResult | None:
        """Give a mutant's verdict, or None if it compiles to the original code."""
        language = self._files[mutant.path]
        verdict = MutantResult(
            file, mutant.line, mutant.operator, NOT_COVERED, mutant.before, mutant.after
        )
        self._stage.begin(mutant)
        try:
            groups = self._groups_for(mutant, searches=False)
            passed = self._try(mutant, groups, verdict)
            # A search may take other ways through other code, so only these must have run it.
            reaching = [test for test in verdict.tests if test in passed]
            if verdict.status == SURVIVED and reaching and not self._stage.has_run_mutant:
                raise NoScoreError(
                    f"{reaching[0]} passed without running the mutant at "
                    f"{place(mutant.path, mutant.line)}. Compile and deploy the contract in a "
                    "fixture, and keep nothing of it from one run of a test to the next."
                )
            if verdict.status != KILLED:
                if self._survey.finish_searches(mutant.path):
                    self._stage.begin(mutant)
                searches = self._groups_for(mutant, searches=True)
                passed |= self._try(mutant, searches, verdict)
                groups += searches
            if not groups:
                language.prepare(mutant, None)
            if verdict.status == SURVIVED and not passed and language.is_equivalent(mutant):
                return None
        except InvalidMutantError as error:
            self._suite.tear_down()
            verdict.status, verdict.detail = INVALID, str(error)
        if verdict.status not in (KILLED, INVALID):
            self._compare(groups, passed, verdict)
        return verdict

    def _try(
        self, mutant: Mutant, groups: list[Group], verdict: MutantResult
    ) -> dict[str, list[Result]]:
        """Run tests until one kills the mutant, and fill in its verdict.

        Give the results of the tests that passed.
        """
        language, passed = self._files[mutant.path], {}
        own = {(mutant.path, mutant.reach.line), (mutant.path, EVERY_LINE)}
        verdict.tests += [
            test
            for group in groups
            for test, places in group.reached.items()
            if test not in group.brittle and not own.isdisjoint(places)
        ]
        verdict.status = SURVIVED if verdict.tests else NOT_COVERED
        for group, following in zip(groups, [*groups[1:], None], strict=False):
            if not language.prepare(mutant, group.places):
                self._suite.tear_down()
                continue
            for test, outcome in self._survey.run([group], following):
                self._survey.refuse_stale(test, self._files)
                if test in group.brittle:
                    continue
                if outcome.failure is None:
                    passed[test] = outcome.results
                    continue
                self._suite.tear_down()
                verdict.status, verdict.killed_by = KILLED, test
                if test not in verdict.tests:
                    verdict.tests.append(test)
                if outcome.is_overdue:
                    verdict.detail = "The test did not end."
                else:
                    self._confirm_kill(group)
                self._unproven[group] = None
                return passed
            self._unproven.pop(group, None)
        return passed

    def _confirm_kill(self, group: Group) -> None:
        self._kills[group] += 1
        if self._kills[group] > _REPEATED_KILLS and self._kills[group] % _REPEATED_KILLS:
            return
        outcomes = dict(self._survey.run([group]))
        if not any(outcomes[test].failure for test in outcomes.keys() - group.brittle):
            # A test with random inputs may rightly kill only at times. It never fails unprovoked.
            for _ in range(_CHECKS_OF_A_SUSPECT):
                self._survey.check(group)

    def _compare(
        self, groups: list[Group], passed: dict[str, list[Result]], verdict: MutantResult
    ) -> None:
        def differences(group: Group) -> dict[str, str]:
            tests = (test for test in group.expected if test in passed)
            found = {test: group.expected[test].difference(passed[test]) for test in tests}
            return {test: text for test, text in found.items() if text}

        for group in groups:
            if group.may_follow_clock() and differences(group):
                # A result that follows the clock has now moved on the contract itself too.
                self._survey.check(group)
            verdict.differences |= differences(group)
        if verdict.differences:
            verdict.status = SURVIVED
            verdict.tests += [test for test in verdict.differences if test not in verdict.tests]


def _content(path: str) -> bytes | None:
    try:
        return Path(path).read_bytes()
    except OSError:
        return None
