"""Leads an SDK to the node. Python imports this in each subprocess of a launched program."""

import importlib.util
import json
import os
import sys


def _preload(file: str, url: str) -> None:
    spec = importlib.util.spec_from_file_location("_chainjig_preload", file)
    if spec is None or spec.loader is None:
        raise ImportError(file)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.redirect(lambda: url)


if "CHAINJIG_PRELOAD" in os.environ:
    _preload(*json.loads(os.environ["CHAINJIG_PRELOAD"]))
