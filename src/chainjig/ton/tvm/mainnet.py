"""Mainnet's version, fees and limits, as of masterchain block 84,773,657 in August 2026.

The layouts are those of `ConfigParam` in crypto/block/block.tlb, in the ton repository.
"""

from chainjig.ton.cells import dictionaries
from chainjig.ton.cells.raw import RawCell

BLOCK_NUMBER = 84_773_657
#: A Unix time near that block's.
BLOCK_TIME = 1_786_147_200
_TON = 10**9


def parameters() -> dict[int, RawCell]:
    """Give the parameters that decide what a transaction costs and may do."""
    return {
        8: _cell(tag=(0xC4, 8), version=(15, 32), capabilities=(0x3EE, 64)),
        18: _storage_prices(),
        20: _gas_prices(flat=1_000_000, price=655_360_000, special=70_000_000, block=2_500_000),
        21: _gas_prices(flat=6_667, price=4_369_067, special=1_000_000, block=10_000_000),
        24: _message_prices(lump=10_000_000, bit=655_360_000, cell=65_536_000_000),
        25: _message_prices(lump=66_667, bit=4_369_067, cell=436_906_667),
        43: _size_limits(),
    }


def _cell(**fields: tuple[int, int]) -> RawCell:
    """Write each field, which is a value and its bits, in the order given."""
    cell = RawCell()
    for value, bits in fields.values():
        cell.store(value, bits)
    return cell


def _storage_prices() -> RawCell:
    """Write the storage prices, which hold at any time. Mainnet also lists earlier ones."""
    prices = _cell(
        tag=(0xCC, 8),
        since=(0, 32),
        bit=(0, 64),
        cell=(135, 64),
        masterchain_bit=(1_000, 64),
        masterchain_cell=(500_000, 64),
    )
    return dictionaries.build({0: prices}, 32) or RawCell()


def _gas_prices(*, flat: int, price: int, special: int, block: int) -> RawCell:
    """Write gas prices. `price` is that of 65,536 units. `special` and `block` are limits."""
    return _cell(
        flat_tag=(0xD1, 8),
        flat_gas=(100, 64),
        flat_price=(flat, 64),
        tag=(0xDE, 8),
        price=(price, 64),
        limit=(1_000_000, 64),
        special_limit=(special, 64),
        credit=(10_000, 64),
        block_limit=(block, 64),
        debt_that_freezes=(_TON // 10, 64),
        debt_that_deletes=(_TON, 64),
    )


def _message_prices(*, lump: int, bit: int, cell: int) -> RawCell:
    """Write forwarding prices. `bit` and `cell` are the prices of 65,536 of each."""
    return _cell(
        tag=(0xEA, 8),
        lump=(lump, 64),
        bit=(bit, 64),
        cell=(cell, 64),
        ihr_factor=(98_304, 32),
        first_fraction=(21_845, 16),
        next_fraction=(21_845, 16),
    )


def _size_limits() -> RawCell:
    return _cell(
        tag=(2, 8),
        message_bits=(2**21, 32),
        message_cells=(8_192, 32),
        library_cells=(200, 32),
        data_depth=(512, 16),
        external_message_bytes=(65_535, 32),
        external_message_depth=(512, 16),
        account_cells=(65_536, 32),
        masterchain_account_cells=(2_048, 32),
        public_libraries=(256, 32),
        queue_that_defers=(256, 32),
        extra_currencies=(0, 32),
        fixed_prefix_bits=(8, 8),
        cells_for_a_storage_dictionary=(26, 32),
        limits_library_loads=(1, 1),
        library_loads=(3, 32),
    )
