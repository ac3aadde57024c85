"""The compilers and the TVM that a project's settings choose."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

from chainjig.core.settings import Settings
from chainjig.ton.packages import SANDBOX, func_package, sandbox_package, tolk_package
from chainjig.ton.tolk.compiler import Compiler
from chainjig.ton.tvm.config import load_config
from chainjig.ton.tvm.emulator import Emulator

if TYPE_CHECKING:
    from chainjig.ton.func.compiler import Compiler as FuncCompiler


@dataclass(frozen=True)
class Toolchain:
    """A project's settings, with the Tolk compiler and the emulator that they choose."""

    settings: Settings
    compiler: Compiler
    emulator: Emulator

    @classmethod
    def of(cls, settings: Settings, tolk: str | None = None) -> "Toolchain":
        """Make the toolchain that the settings ask for. `tolk` is a version that overrides them."""
        root, ton = settings.root, settings.ton
        mappings = {alias: root / folder for alias, folder in ton.path_mappings.items()}
        compiler = Compiler(tolk_package(root, tolk or ton.tolk), mappings)
        sandbox = sandbox_package(root)
        is_file = ton.config and ton.config != SANDBOX
        config = load_config(sandbox, root / str(ton.config) if is_file else ton.config)
        return cls(settings, compiler, Emulator(sandbox, config))

    @functools.cached_property
    def func_compiler(self) -> "FuncCompiler":
        """The FunC compiler, which is chosen when it is first needed."""
        from chainjig.ton.func.compiler import Compiler as FuncCompiler

        return FuncCompiler(func_package(self.settings.root))

    def __str__(self) -> str:
        emulator = self.emulator
        tvm = f"TVM version {emulator.config.running_version} ({emulator.package})"
        return f"Tolk {self.compiler.package.version}, {tvm}"
