"""Reads a build's JavaScript glue for the real names behind its minified imports and exports."""

import re
from typing import TypedDict

import wasmtime

from chainjig.wasm.modules import UnknownLayoutError


class Function(TypedDict):
    """An imported function, with its real name and the names of its types."""

    name: str
    params: list[str]
    results: list[str]


class Layout(TypedDict):
    """What a build imports and exports. It is cached as JSON."""

    #: The imports, in the order in which the module wants them.
    imports: list[Function]
    #: Each export's minified name, by its real one without leading underscores.
    exports: dict[str, str]
    #: The `EM_ASM` snippets that end the program with a message.
    fatal_snippets: list[int]


#: How the name starts of an export that we added to a build.
_ADDED_EXPORT = "chainjig_"
# Emscripten renamed these over the years.
_RENAMED = {"stackSave": "emscripten_stack_get_current", "stackRestore": "emscripten_stack_restore"}
_IMPORTS = re.compile(r"var (?:asmLibraryArg|wasmImports)=\{(.*?)\}")
_EXPORT = re.compile(r'(\w+)=(?:Module\["\w+"\]=)?(?:wasmExports|Module\["asm"\])\["([^"]+)"\]')
_CONSTRUCTORS = re.compile(r'function initRuntime\(\)\{[^}]*?wasmExports\["([^"]+)"\]')
_FATAL_SNIPPET = re.compile(r"[{,](\d+):\$0=>\{throw")
_NEEDED = (
    "wasmMemory",
    "wasmTable",
    "wasm_call_ctors",
    "malloc",
    "free",
    "setThrew",
    "cxa_can_catch",
)


def import_names(glue: str) -> dict[str, str]:
    """Give the real name of each import, by its minified one."""
    table = _IMPORTS.search(glue)
    if table is None:
        raise UnknownLayoutError("its glue has no table of imports")
    return dict(re.findall(r'"?([\w$]+)"?:_*(\w+)', table[1]))


def read_layout(glue: str, module: wasmtime.Module) -> Layout:
    """Match a module's imports and exports to its glue. Raises UnknownLayoutError."""
    real_names = import_names(glue)
    exports = {_RENAMED.get(real, real.lstrip("_")): short for real, short in _EXPORT.findall(glue)}
    exports |= {item.name: item.name for item in module.exports if _ADDED_EXPORT in item.name}
    if constructors := _CONSTRUCTORS.search(glue):
        exports.setdefault("wasm_call_ctors", constructors[1])
    for name in (*_NEEDED, *_RENAMED.values()):
        if name not in exports:
            raise UnknownLayoutError(f"it does not export {name}")
    imports: list[Function] = []
    for wanted in module.imports:
        kind = wanted.type
        if wanted.name not in real_names or not isinstance(kind, wasmtime.FuncType):
            raise UnknownLayoutError(f"its import {wanted.name} is not a function of its glue")
        params, results = [str(p) for p in kind.params], [str(r) for r in kind.results]
        imports.append({"name": real_names[wanted.name], "params": params, "results": results})
    fatal = [int(number) for number in _FATAL_SNIPPET.findall(glue)]
    return {"imports": imports, "exports": exports, "fatal_snippets": fatal}
