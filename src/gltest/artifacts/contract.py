"""Finding a contract's source. `get_contract_factory` does not go through these names."""

from dataclasses import dataclass
from pathlib import Path

from chainjig.genlayer.client.contracts import find_by_name, find_by_path, sent_code
from chainjig.genlayer.client.session import session
from chainjig.genlayer.vm.source import Source, read_file, read_source


@dataclass
class ContractDefinition:
    """A contract's class name, the code that a deploy sends, and where its files are."""

    contract_name: str
    contract_code: str | bytes
    main_file_path: Path
    #: The `runner.json` of a package.
    runner_file_path: Path | None


def search_path_by_class_name(contracts_dir: Path, contract_name: str) -> Path:
    """Give the main file of the contract with this class name in a folder."""
    return _definition(contract_name, find_by_name(contracts_dir, contract_name)).main_file_path


def compute_contract_code(
    main_file_path: Path, runner_file_path: Path | None = None
) -> str | bytes:
    """Give the code that a deploy sends: a file's text, or with a runner file a package's zip."""
    return sent_code(read_source(main_file_path) if runner_file_path else read_file(main_file_path))


def find_contract_definition_from_name(contract_name: str) -> ContractDefinition:
    """Find the contract with this class name in the contracts folder."""
    folder = session().config.folder("contracts")
    return _definition(contract_name, find_by_name(folder, contract_name))


def find_contract_definition_from_path(contract_file_path: str | Path) -> ContractDefinition:
    """Find the contract at a path, which starts from the contracts folder."""
    return _definition(*find_by_path(session().config.folder("contracts"), contract_file_path))


def _definition(name: str, source: Source) -> ContractDefinition:
    code, location = sent_code(source), Path(source.location)
    if location.is_dir():
        return ContractDefinition(name, code, location / "__init__.py", location / "runner.json")
    return ContractDefinition(name, code, location, None)
