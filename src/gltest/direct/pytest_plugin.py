"""Lets a conftest list this module in `pytest_plugins`. chainjig's plugin has the fixtures."""
