"""Factories, the contracts that they deploy, and finding their sources without running them."""

from __future__ import annotations

import ast
import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from chainjig.core.errors import InputError, did_you_mean, place
from chainjig.core.files import own_files
from chainjig.core.harness import notice_stray_attribute
from chainjig.genlayer.client.function import (
    Arguments,
    Keywords,
    Method,
    checked_account,
    checked_arguments,
    checked_number,
    fees_with,
    leader_only,
    send_and_wait,
    show_call,
    with_addresses,
)
from chainjig.genlayer.client.receipts import (
    Receipt,
    address_text,
    as_literal,
    checked_status,
    extract_contract_address,
    summarize,
    tx_execution_succeeded,
)
from chainjig.genlayer.client.session import session
from chainjig.genlayer.client.validators import Context, sim_config_for
from chainjig.genlayer.errors import ContractNotFoundError, InvalidContractError
from chainjig.genlayer.options import SOURCE_SUFFIXES
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.calldata import CalldataEncodable
from chainjig.genlayer.vm.source import (
    SINGLE_FILE,
    Source,
    as_built,
    read_file,
    read_source,
    source_of_code,
)

if TYPE_CHECKING:
    from eth_account.signers.local import LocalAccount

    from chainjig.genlayer.client.connection import Client

_SKIPPED = {"venv", "env", "build", "dist", "__pycache__"}
_WHERE = "Name the folder with --contracts-dir, or paths.contracts in gltest.config.yaml."


class DeploymentError(Exception):
    """A deploy was run, and failed or reached no consensus."""

    def __init__(self, message: str, receipt: Receipt | None = None) -> None:
        super().__init__(message)
        self.receipt = receipt


class Contract(CalldataEncodable):
    """A deployed contract, whose methods build calls: `contract.method(args=[...])`.

    A method of its own called `appeal` or `connect` hides ours.
    """

    def __init__(
        self,
        address: str,
        account: LocalAccount | None = None,
        _schema: dict[str, Any] | None = None,
        _name: str = "contract",
    ) -> None:
        self._schema, self._name = _schema or {"methods": {}}, _name
        for name, method in self._schema["methods"].items():
            vars(self).setdefault(name, Method(self, name, read_only=method["readonly"]))
        self.address, self.account = address, checked_account(account)

    @classmethod
    def new(cls, address: str, schema: dict[str, Any], account: LocalAccount | None = None) -> Self:
        """Make the object for the contract at an address, with the methods that `schema` lists."""
        if not isinstance(schema, dict) or "methods" not in schema:
            raise InputError("A contract's schema must have the key `methods`.")
        return cls(address, account, schema)

    def __setattr__(self, name: str, value: object) -> None:
        if name[0] != "_" and name not in ("address", "account"):
            advice = "choose the sender with connect(account), and the value in transact()"
            notice_stray_attribute(self._name, name, value, advice)
        super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Method:
        if name.startswith("_"):
            raise AttributeError(name)
        methods = list(self._schema["methods"])
        hint = (
            did_you_mean(name, methods) or f" Its public methods: {', '.join(methods) or 'none'}."
        )
        raise AttributeError(f"{self._name} has no method {name!r}.{hint}", name=name)

    def __repr__(self) -> str:
        return f"<{self._name} at {self.address}>"

    def __to_calldata__(self) -> Address:
        """Give the contract's address, which stands for it as an argument."""
        return Address(self.address)

    def connect(self, account: LocalAccount) -> Self:
        """Give the same contract, with calls that come from another account."""
        return type(self)(self.address, account, self._schema, self._name)

    def appeal(
        self,
        tx_hash: str,
        value: int = 0,
        wait_transaction_status: str = "ACCEPTED",
        wait_interval: int | None = None,
        wait_retries: int | None = None,
        *,
        wait_until: str | None = None,
    ) -> Receipt:
        """Have more validators look at a transaction, and give its receipt afterwards.

        `value` is the appeal's bond. The `wait_` options are those of `ContractFunction.transact`.
        """
        if not isinstance(tx_hash, str):
            raise InputError("appeal takes a transaction's hash, such as receipt['tx_id'].")
        options = {"account": self.account, "value": checked_number(value, "The bond") or 0}
        return send_and_wait(
            f"appeal {tx_hash[:10]}",
            self.account,
            lambda client: client.appeal_transaction(tx_hash, **options),
            checked_status(wait_transaction_status, wait_until),
            wait_interval,
            wait_retries,
        )


@dataclass
class ContractFactory:
    """A contract's code, ready to deploy."""

    contract_name: str
    #: The source's text, or the zip of a package.
    contract_code: str | bytes = field(repr=False)
    _source: Source | None = field(default=None, repr=False, compare=False)

    @classmethod
    def from_name(cls, contract_name: str) -> Self:
        """Make the factory for the class of this name in the contracts folder."""
        folder = session().config.folder("contracts")
        return cls._of(contract_name, find_by_name(folder, contract_name))

    @classmethod
    def from_file_path(cls, contract_file_path: str | os.PathLike[str]) -> Self:
        """Make the factory for a file or a package, by its path within the contracts folder."""
        return cls._of(*find_by_path(session().config.folder("contracts"), contract_file_path))

    @classmethod
    def _of(cls, name: str, source: Source) -> Self:
        source = as_built(source)
        return cls(name, sent_code(source), source)

    def build_contract(
        self, contract_address: str | Contract, account: LocalAccount | None = None
    ) -> Contract:
        """Give the object for a contract with this code that is already on the network."""
        active, code = session(), self.contract_code
        if active.config.network.is_studio:
            schema = self._client().get_contract_schema_for_code(code)
        else:
            schema = declared_schema(
                source_of_code(code.encode() if isinstance(code, str) else code)
            )
        address = address_text(contract_address)
        return Contract(address, account, schema, self.contract_name)

    def deploy(
        self,
        args: Arguments = None,
        account: LocalAccount | None = None,
        *more: Any,
        **options: Any,
    ) -> Contract:
        """Deploy the code and give the contract, or raise DeploymentError.

        It takes what `deploy_contract_tx` does.
        """
        receipt = self.deploy_contract_tx(args, account, *more, **options)
        if not tx_execution_succeeded(receipt):
            problem = f"The deploy of {self.contract_name} did not succeed: {summarize(receipt)}"
            # Suites read the receipt back from the text after these words.
            problem += f"\nDeployment transaction failed: {as_literal(receipt)}"
            raise DeploymentError(problem, receipt)
        return self.build_contract(extract_contract_address(receipt), account)

    def deploy_contract_tx(
        self,
        args: Arguments = None,
        account: LocalAccount | None = None,
        consensus_max_rotations: int | None = None,
        wait_interval: int | None = None,
        wait_retries: int | None = None,
        wait_transaction_status: str = "ACCEPTED",
        wait_triggered_transactions: bool = False,
        wait_triggered_transactions_status: str = "ACCEPTED",
        transaction_context: Context = None,
        *,
        kwargs: Keywords = None,
        wait_until: str | None = None,
        fees: Keywords = None,
        fee_value: int | None = None,
    ) -> Receipt:
        """Deploy the code, and give the receipt whatever came of it.

        `args` and `kwargs` go to the constructor, and `account` sends the deploy. The other options
        are those of `ContractFunction.transact`.
        """
        args, kwargs = checked_arguments(self.contract_name, args, kwargs)
        options = {
            "args": with_addresses(args),
            "kwargs": with_addresses(kwargs),
            "account": account,
            "consensus_max_rotations": checked_number(consensus_max_rotations, "The rotations"),
            "fees": fees_with(fees, fee_value),
            "leader_only": leader_only(),
            "sim_config": sim_config_for(transaction_context),
        }
        return send_and_wait(
            f"deploy {show_call(self.contract_name, args, kwargs)}",
            account,
            lambda _: self._client().deploy_contract(self.contract_code, **options),
            checked_status(wait_transaction_status, wait_until),
            wait_interval,
            wait_retries,
            wait_triggered_transactions_status if wait_triggered_transactions else None,
        )

    def _client(self) -> Client:
        active = session()
        client = active.client
        if active.config.is_embedded and self._source is not None:
            active.embedded.state.name_source(self._source)
        return client


def get_contract_factory(
    contract_name: str | None = None, contract_file_path: str | os.PathLike[str] | None = None
) -> ContractFactory:
    """Find a contract by its class's name, or by its path within the contracts folder."""
    if isinstance(contract_name, str) and contract_file_path is None:
        return ContractFactory.from_name(contract_name)
    if contract_name is None and contract_file_path is not None:
        return ContractFactory.from_file_path(contract_file_path)
    raise InputError("get_contract_factory takes either a class's name or contract_file_path=.")


def sent_code(source: Source) -> str | bytes:
    """Give what a deploy sends: a file's text, or the zip of a package."""
    code = source.code()
    try:
        return code.decode() if source.files[0].mounted == SINGLE_FILE else code
    except UnicodeDecodeError:
        raise InvalidContractError(f"{place(source.location)}: save it as UTF-8.") from None


def find_by_name(folder: Path, name: str) -> Source:
    """Read the one contract under a folder whose class has this name, without running any."""
    if not folder.is_dir():
        raise ContractNotFoundError(f"There is no contracts folder {place(str(folder))}. {_WHERE}")
    files = {path: path.read_bytes() for path in _python_files(folder)}
    # Parsing is what costs, and a file that never mentions the name cannot define it.
    mentions = [path for path, content in files.items() if name.encode() in content]
    found = [path for path in mentions if name in _names_or_none(files[path])]
    if len(found) > 1:
        raise InputError(
            f"Multiple contracts are named {name}: in {', '.join(place(str(p)) for p in found)}. "
            "Choose one with get_contract_factory(contract_file_path=...)."
        )
    if found:
        return _source(found[0])
    for path in mentions:
        _contract_names(path)
    known = sorted({known for content in files.values() for known in _names_or_none(content)})
    hint = did_you_mean(name, known) or f" It has {', '.join(known) or 'none'}. {_WHERE}"
    if name.endswith(".py"):
        hint = f" For a file, use get_contract_factory(contract_file_path={name!r})."
    raise ContractNotFoundError(
        f"Contract {name} not found: no class of that name in {place(str(folder))} inherits from "
        f"gl.Contract.{hint}"
    )


def find_by_path(folder: Path, given: str | os.PathLike[str]) -> tuple[str, Source]:
    """Read the contract at a path within a folder, and give its class's name and its source."""
    path = folder / given
    path = path / "__init__.py" if path.is_dir() else path
    if not path.is_file():
        nearby = [file.relative_to(folder).as_posix() for file in _python_files(folder)]
        raise ContractNotFoundError(
            f"Contract file not found: {place(str(path))}. The path is taken from the contracts "
            f"folder.{did_you_mean(os.fspath(given), nearby) or f' {_WHERE}'}"
        )
    names = _contract_names(path)
    if not names:
        raise InvalidContractError(
            f"{place(str(path))} has no class that inherits from gl.Contract."
        )
    return names[0], _source(path)


def _source(path: Path) -> Source:
    """Read a contract's source. A package is several files only if it has a `runner.json`."""
    if path.name == "__init__.py" and (package := read_source(path.resolve())).runner:
        return package
    return read_file(path.resolve())


def _python_files(folder: Path) -> Iterator[Path]:
    return own_files(folder, SOURCE_SUFFIXES, _SKIPPED)


def _contract_names(path: Path) -> tuple[str, ...]:
    try:
        return _names(path.read_bytes())
    except (SyntaxError, ValueError) as error:
        where = place(str(path), getattr(error, "lineno", None))
        cause = getattr(error, "msg", error)
        advice = " Save it as UTF-8." if "null" in str(cause) or "utf-8" in str(cause) else ""
        raise InvalidContractError(f"{where}: SyntaxError: {cause}.{advice}") from None


def _names_or_none(content: bytes) -> tuple[str, ...]:
    """Give a file's contract names, or none if it is broken, so that it hinders no other."""
    try:
        return _names(content)
    except (SyntaxError, ValueError):
        return ()


@functools.lru_cache(maxsize=256)
def _names(content: bytes) -> tuple[str, ...]:
    return tuple(
        node.name
        for node in ast.walk(ast.parse(content))
        if isinstance(node, ast.ClassDef)
        and any(ast.unparse(base).rpartition(".")[2] == "Contract" for base in node.bases)
    )


def declared_schema(source: Source) -> dict[str, Any]:
    """Read from a source which methods read and which write.

    genlayer-py can ask only a Studio for a schema.
    """
    methods = {}
    for file in source.files:
        if not file.mounted.endswith(".py"):
            continue
        for node in ast.walk(ast.parse(file.content)):
            if isinstance(node, ast.FunctionDef) and not node.name.startswith("__"):
                marks = [f".{ast.unparse(mark)}" for mark in node.decorator_list]
                if any(".public." in mark for mark in marks):
                    methods[node.name] = {"readonly": any(".public.view" in mark for mark in marks)}
    return {"methods": methods}
