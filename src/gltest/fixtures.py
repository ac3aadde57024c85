"""The fixtures, for conftests that import them or list this module in `pytest_plugins`."""

from chainjig.plugin.studio import accounts, default_account, gl_client

__all__ = ["accounts", "default_account", "gl_client"]
