import pytest

from chainjig.ton import Sandbox, begin_cell
from chainjig.ton.cells.boc import from_base64
from chainjig.ton.cells.raw import RawCell
from chainjig.ton.packages import NEWEST_TVM
from chainjig.ton.tvm.config import Config, params_in, probe_version

PRICES = """
import "@stdlib/gas-payments"
fun onInternalMessage(in: InMessage) {}
get fun prices(workchain: int) {
    val gas = calculateGasFee(workchain, 300100) - calculateGasFee(workchain, 100);
    val message = calculateForwardFee(workchain, 0, 0);
    return (gas, message, calculateStorageFee(workchain, 65536, 100, 1));
}
"""
SHARED_BITS = 368


def limits(emulator, tag, *later):
    """Mainnet's size limits, with another tag and other fields at the end."""
    present = emulator.config.params[43]
    cell = RawCell(tag, 8)
    cell.store(present.bits >> present.size - SHARED_BITS, SHARED_BITS - 8)
    for value, bits in later:
        cell.store(value, bits)
    return cell


def test_the_prices_are_mainnets_at_any_time(ton, project):
    ton.now = 1_600_000_000
    contract = ton.deploy(project("prices.tolk", PRICES))
    assert tuple(contract.get.prices(0)) == (20_000_002, 66_667, 135)
    assert tuple(contract.get.prices(-1)) == (3 * 10**9, 10**7, 600_000)


def test_the_packages_snapshot_can_be_asked_for(ton, project):
    source = project("prices.tolk", PRICES)
    project("pyproject.toml", '[tool.chainjig.ton]\nconfig = "@ton/sandbox"')
    ton.config = "@ton/sandbox"
    with Sandbox() as by_setting:
        for chain in (ton, by_setting):
            assert tuple(chain.deploy(source).get.prices(0)) == (120_000_000, 400_000, 600)
            assert chain.tvm_version == 12


@pytest.mark.parametrize(
    ("tag", "later"),
    [
        (2, []),
        (2, [(0, 1)]),
        (2, [(1, 1), (5, 32)]),
        (3, [(0, 1), (10**6, 32), (500, 32)]),
        (4, [(1, 1), (5, 32), (10**6, 32), (500, 32), (18_000, 32)]),
    ],
)
def test_each_layout_of_the_size_limits_loads(ton, emulator, tag, later):
    raw = limits(emulator, tag, *later)
    cell = begin_cell().store_uint(raw.bits, raw.size).end_cell()
    ton.set_config_param(43, cell)
    assert ton.config[43] == cell
    assert ton.treasury("alice").send(ton.treasury("bob")).transactions[0].success


@pytest.mark.parametrize(
    ("given", "version", "tag", "size"),
    [("old", 14, 2, 369), ("new", 13, 2, 368), ("new", 14, 2, 401), ("new", 15, 3, 465)],
)
def test_each_emulator_gets_the_layout_of_its_version(emulator, given, version, tag, size):
    layouts = {
        "old": limits(emulator, 2),
        "new": limits(emulator, 3, (1, 1), (5, 32), (10**6, 32), (500, 32)),
    }
    params = {8: emulator.config.params[8], 43: layouts[given]}
    fitted = params_in(from_base64(Config.of(params, version).boc))[43]
    assert (fitted.bits >> fitted.size - 8, fitted.size) == (tag, size)


def test_probing_finds_the_version_that_we_know(emulator):
    assert probe_version(emulator.package) == NEWEST_TVM[emulator.package.version]
