"""genlayer-test installs files into the same `gltest` package as we do."""

import functools
import importlib.metadata

from chainjig.core.errors import ChainjigError


@functools.cache
def refuse_genlayer_test() -> None:
    if any(importlib.metadata.distributions(name="genlayer-test")):
        raise ChainjigError(
            "genlayer-test is installed alongside chainjig, and each overwrites the other's "
            "`gltest` package. Run `pip uninstall genlayer-test chainjig`, then install chainjig "
            "again. To keep both, give each its own virtual environment."
        )
