"""Coverage of Tolk. This package is the plugin that coverage.py's `plugins` setting names."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from coverage.plugin_support import Plugins


def coverage_init(registry: "Plugins", options: object) -> None:
    """Register the plugin. coverage.py calls this."""
    from chainjig.ton.coverage.reporter import TolkPlugin

    # As a file tracer it would be disabled under sys.monitoring, and it traces no Python.
    registry.add_configurer(TolkPlugin())
