"""Lets a test ask which network it is on."""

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
        return session().config.network_name

    def get_chain_type(self) -> str:
        """The embedded network's is localnet."""
        return session().config.network.chain_type

    def get_chain(self) -> GenLayerChain:
        require("genlayer_py")
        from chainjig.genlayer.client.connection import chain_of

        return chain_of(session().config.network)

    def get_rpc_url(self) -> str:
        """The embedded network starts to listen on loopback when it is asked for one."""
        if session().config.is_embedded:
            return session().embedded_url()
        return str(self.get_chain().rpc_urls["default"]["http"][0])

    def get_contracts_dir(self) -> Path:
        return session().config.folder("contracts")

    def set_contracts_dir(self, contracts_dir: Path) -> None:
        session().run.options["contracts_dir"] = contracts_dir

    def get_artifacts_dir(self) -> Path:
        return session().config.folder("artifacts")

    def set_artifacts_dir(self, artifacts_dir: Path) -> None:
        session().run.options["artifacts_dir"] = artifacts_dir

    def get_leader_only(self) -> bool:
        return session().config.network.leader_only

    def get_default_wait_interval(self) -> int:
        return session().config.network.wait_interval

    def get_default_wait_retries(self) -> int:
        return session().config.network.wait_retries

    def get_fee_profile_path(self) -> None:
        """There is none, as chainjig collects no fee profile."""

    def check_local_rpc(self) -> bool:
        return self.get_chain_type() == "localnet"

    def check_studio_based_rpc(self) -> bool:
        return session().config.network.is_studio


def get_general_config() -> GeneralConfig:
    return GeneralConfig()
