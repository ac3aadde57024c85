"""Turns on costs and coverage, each only in a run that needs it."""

import sys

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add `--costs`."""
    parser.getgroup("chainjig").addoption(
        "--costs",
        choices=("report", "check", "update"),
        help="print what each call costs, compare that with the baseline, or rewrite the baseline",
    )


def pytest_configure(config: pytest.Config) -> None:
    """Register the marker `no_costs`, and start measuring costs if that was asked for."""
    config.addinivalue_line("markers", "no_costs: leave this test out of --costs")
    if config.getoption("costs") and not config.getoption("help"):
        from chainjig.plugin.costs import CostsPlugin

        config.pluginmanager.register(CostsPlugin(config), "chainjig-costs")


@pytest.hookimpl(trylast=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    """Join coverage.py if it is running. By now pytest-cov has started it, on a worker too."""
    api = getattr(sys.modules.get("coverage"), "Coverage", None)
    if api is not None and (running := api.current()) is not None:
        from chainjig.plugin import coverage

        coverage.install(session.config, running)
