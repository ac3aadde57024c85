"""The private names that we use are there in the versions under test, and none is vital."""

from types import SimpleNamespace

import coverage
import hypothesis
import hypothesis.strategies
import pytest

from chainjig.plugin import internals


def test_a_fixture_that_was_asked_for_by_name_is_found(request, project):
    definitions = internals.fixture_definitions(request.node)
    (ours,) = definitions["project"]
    assert internals.fixtures_used(request.node, [ours]) == [ours]
    request.node.fixturenames = []
    assert internals.fixtures_used(request.node, [ours]) == [ours]


def test_a_skip_is_placed_at_its_item():
    assert internals.skipped_at_item("why")._use_item_location


def test_a_given_tests_settings_change_for_a_while():
    seen = []

    @hypothesis.settings(max_examples=1, database=None)
    @hypothesis.given(hypothesis.strategies.integers())
    def given(number):
        seen.append(hypothesis.settings().max_examples)

    with internals.hypothesis_settings(given, lambda own: hypothesis.settings(own, max_examples=2)):
        given()
    given()
    assert seen == [2, 2, 1]


@pytest.mark.skipif(coverage.version_info < (7,), reason="stop_tracing falls back there")
def test_coverage_tells_what_it_measures_and_can_be_told_to_omit_more(project):
    inside, outside = str(project("src/a.tolk", "")), str(project("b.tolk", ""))
    running = coverage.Coverage(data_file=None, source=["src"], config_file=False)
    running.start()
    running.stop()
    assert [internals.is_measured(running, path) for path in (inside, outside)] == [True, False]
    internals.stop_tracing(running, ["*/a.tolk"])
    assert not internals.is_measured(running, inside)


def test_without_those_names_each_does_less_and_none_fails():
    bare = SimpleNamespace(fixturenames=["used"], session=None, function=None)
    used, unused = SimpleNamespace(argname="used"), SimpleNamespace(argname="unused")
    assert internals.fixtures_used(bare, [used, unused]) == [used]
    assert internals.fixture_definitions(bare) is None
    with internals.hypothesis_settings(bare, pytest.fail):
        internals.stop_tracing(bare, ["*"])
    assert internals.is_measured(bare, "a.tolk")
