"""The `gltest` command, which is pytest: the plugin adds the options to both."""

import pytest


def main() -> int:
    """Run pytest with the command line's arguments, and give its exit status."""
    return pytest.main()
