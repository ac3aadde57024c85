"""The names that users of genlayer-test import, as a thin face on chainjig.genlayer."""

from chainjig.genlayer import finder
from chainjig.genlayer.rival import refuse_genlayer_test

refuse_genlayer_test()
finder.install()

_STUDIO_NAMES = """
    create_account create_accounts get_accounts get_contract_factory get_default_account
    get_gl_client get_validator_factory
""".split()


def __getattr__(name: str) -> object:
    if name in _STUDIO_NAMES:
        raise ImportError(
            f"gltest.{name} belongs to Studio mode, which chainjig does not have. Select only the "
            "direct-mode tests, or run these with genlayer-test in another environment."
        )
    raise AttributeError(f"module 'gltest' has no attribute {name!r}")
