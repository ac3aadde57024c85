"""Finding a contract's source."""

from gltest.artifacts.contract import (
    find_contract_definition_from_name,
    find_contract_definition_from_path,
)

__all__ = ["find_contract_definition_from_name", "find_contract_definition_from_path"]
