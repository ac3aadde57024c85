"""The script that a launched process starts with. It loads this package under a name of its own."""

import importlib
import sys
from types import ModuleType

package = sys.modules["_chainjig"] = ModuleType("_chainjig")
# Python puts the folder that it is told to run first on the path.
package.__path__ = [sys.path.pop(0)]
importlib.import_module("_chainjig.run").main(sys.argv[1])
