"""Stand-ins for genlayer-test's SDK download, which suites call. Our SDK is built in."""

from pathlib import Path

from chainjig.genlayer import sdk
from chainjig.genlayer.compat.lacking import lacking
from chainjig.genlayer.compat.vm import VMContext
from chainjig.genlayer.sdk.message import active_vms

__getattr__ = lacking(
    __name__,
    "CACHE_DIR FALLBACK_VERSION extract_runner get_latest_version list_cached_versions "
    "parse_contract_header parse_runner_manifest resolve_version",
    "Its SDK is built in, so remove this workaround for the download.",
)


def download_artifacts(version: str) -> Path:
    """Download nothing, and give the folder of the SDK that contracts will get."""
    return Path(sdk.__file__).parent


def setup_sdk_paths(contract_path: Path | None = None, version: str | None = None) -> list[Path]:
    """Have `create_address` give an Address from here on, and give no paths.

    `import genlayer` already works.
    """
    for vm in active_vms():
        if isinstance(vm, VMContext):
            vm.expose_sdk()
    return []
