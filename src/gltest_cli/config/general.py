"""The settings by which a test can ask which network it is on."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from chainjig.genlayer.client.session import session
from chainjig.genlayer.extra import require

if TYPE_CHECKING:
    from genlayer_py.types import GenLayerChain


class GeneralConfig:
    """The settings of the network in use."""

    def get_network_name(self) -> str:
        """Give the name of the network in use."""
        return session().config.network_name

    def get_chain_type(self) -> str:
        """Give the network's chain type. The embedded network's is localnet."""
        return session().config.network.chain_type

    def get_chain(self) -> GenLayerChain:
        """Give genlayer-py's description of the chain."""
        require("genlayer_py")
        from chainjig.genlayer.client.connection import chain_of

        return chain_of(session().config.network)

    def get_rpc_url(self) -> str:
        """Give the network's URL. The embedded network then starts to listen on loopback."""
        if session().config.is_embedded:
            return session().embedded_url()
        return str(self.get_chain().rpc_urls["default"]["http"][0])

    def get_contracts_dir(self) -> Path:
        """Give the folder in which contracts are looked for."""
        return session().config.folder("contracts")

    def set_contracts_dir(self, contracts_dir: Path) -> None:
        """Look for contracts in another folder, for the rest of the run."""
        session().run.options["contracts_dir"] = contracts_dir

    def get_artifacts_dir(self) -> Path:
        """Give the folder for artifacts."""
        return session().config.folder("artifacts")

    def set_artifacts_dir(self, artifacts_dir: Path) -> None:
        """Use another folder for artifacts, for the rest of the run."""
        session().run.options["artifacts_dir"] = artifacts_dir

    def get_leader_only(self) -> bool:
        """Tell whether transactions run on the leader alone, with no votes."""
        return session().config.network.leader_only

    def get_default_wait_interval(self) -> int:
        """Give the milliseconds between two polls for a receipt."""
        return session().config.network.wait_interval

    def get_default_wait_retries(self) -> int:
        """Give the most polls for one receipt."""
        return session().config.network.wait_retries

    def get_fee_profile_path(self) -> None:
        """Give None, as chainjig collects no fee profile."""

    def check_local_rpc(self) -> bool:
        """Tell whether the chain type is localnet, as the embedded network's is."""
        return self.get_chain_type() == "localnet"

    def check_studio_based_rpc(self) -> bool:
        """Tell whether the network is a Studio, which has mock validators and snapshots."""
        return session().config.network.is_studio


def get_general_config() -> GeneralConfig:
    """Give the settings of the network in use."""
    return GeneralConfig()
