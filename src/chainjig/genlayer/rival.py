"""genlayer-test installs files into the same `gltest` package as we do."""

import functools
import importlib.util

from chainjig.core.errors import ChainjigError


@functools.cache
def refuse_genlayer_test() -> None:
    # Its second package gives it away, and is far cheaper to look for than its metadata.
    found = importlib.util.find_spec("gltest_cli")
    if found is not None and found.origin is not None:
        raise ChainjigError(
            "genlayer-test is installed alongside chainjig, and each overwrites the other's "
            "`gltest` package. Run `pip uninstall genlayer-test chainjig`, then install chainjig "
            "again. To keep both, give each its own virtual environment."
        )
