"""Words a failure to load a contract as one error with the place."""

import sys
import traceback

from chainjig.core.errors import place
from chainjig.genlayer.errors import InvalidContractError
from chainjig.genlayer.sdk.storage.resolve import StorageTypeError
from chainjig.genlayer.vm.source import Source, SourceFile

_CHAIN_PYTHON = (3, 13)


def explain_load_failure(error: BaseException, source: Source) -> InvalidContractError:
    files = {file.shown: file for file in source.files}
    if isinstance(error, SyntaxError) and (error.filename in files or not error.filename):
        return InvalidContractError(_syntax_error(error, source))
    where = place(source.location)
    for frame, line in traceback.walk_tb(error.__traceback__):
        if file := files.get(frame.f_code.co_filename):
            where = place(file.shown, line)
    if isinstance(error, StorageTypeError) and error.field:
        cls, name = error.field
        places = (_field_place(file, cls.__name__, name) for file in source.files)
        where = next(filter(None, places), where)
    explained = InvalidContractError(f"{where}: {type(error).__name__}: {error}")
    return explained.with_traceback(error.__traceback__)


def _syntax_error(error: SyntaxError, source: Source) -> str:
    text = (
        f"{place(error.filename or source.location, error.lineno or 1)}: SyntaxError: {error.msg}"
    )
    if "null bytes" in error.msg or "utf-8" in error.msg.lower():
        return f"{text}. Save the contract as UTF-8 text."
    if error.text:
        text += f"\n    {error.text.strip()}"
    if sys.version_info < _CHAIN_PYTHON and "character" not in error.msg:
        text += "\nIf this is syntax of Python 3.13, which the chain has, run pytest on 3.13."
    return text


def _field_place(file: SourceFile, class_name: str, field: str) -> str | None:
    import ast

    try:
        nodes = ast.walk(ast.parse(file.content))
    except (SyntaxError, ValueError):
        return None
    for node in nodes:
        if isinstance(node, ast.ClassDef) and node.name == class_name:
            for statement in node.body:
                if isinstance(statement, ast.AnnAssign) and ast.unparse(statement.target) == field:
                    return place(file.shown, statement.lineno)
    return None
