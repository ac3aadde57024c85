"""`gltest` is pytest: the plugin adds the options to both."""

import pytest


def main() -> int:
    return pytest.main()
