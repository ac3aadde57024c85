"""A subnet's miner or validator: its keys, its wallet and its figures."""

import json
import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from chainjig.core.errors import ChainjigError, InputError
from chainjig.core.files import write_atomically
from chainjig.core.run import Run, current_run
from chainjig.substrate.scale.keys import Impersonator, Keypair, with_names
from chainjig.substrate.scale.wire import to_hex

if TYPE_CHECKING:
    from bittensor import Wallet

    from chainjig.bittensor.subnet import Subnet

U16_MAX = 2**16 - 1


@dataclass(frozen=True)
class Neuron:
    """A miner or validator, whose figures come from the chain. SDK 11 takes it as a wallet."""

    #: Its keys. The owner of a subnet that was there before has stand-ins, as nobody here has its
    #: keys.
    hotkey: Keypair | Impersonator
    coldkey: Keypair | Impersonator
    subnet: "Subnet" = field(repr=False, compare=False)

    def __repr__(self) -> str:
        return f"<Neuron {with_names(self.hotkey.ss58_address)} of subnet {self.subnet.netuid}>"

    @property
    def coldkeypub(self) -> Keypair | Impersonator:
        """Its coldkey, under the name that a wallet has for the public half."""
        return self.coldkey

    @property
    def wallet(self) -> "Wallet":
        """A `Wallet` of the installed SDK with its keys, in a temporary folder."""
        try:
            from bittensor import Wallet
        except ImportError as error:
            raise ChainjigError(
                f"A neuron's wallet needs the SDK ({error}): pip install bittensor."
            ) from None
        folder = Path(current_run().part(_wallets_folder).name, self.hotkey.ss58_address)
        self.write_wallet(folder)
        return Wallet(name="default", hotkey="default", path=str(folder))

    def write_wallet(self, folder: str | os.PathLike[str], name: str = "default") -> None:
        """Write its keys, with no password, as the wallet `name` with the hotkey `default`.

        `folder` is what the SDK calls the wallet path. No file that holds other keys is replaced.
        """
        if isinstance(self.hotkey, Impersonator) or isinstance(self.coldkey, Impersonator):
            raise InputError("Nobody here has the keys of this subnet's owner: it has no wallet.")
        wallet = Path(folder, name)
        files = {
            wallet / "coldkey": _keyfile(self.coldkey, is_public=False),
            wallet / "coldkeypub.txt": _keyfile(self.coldkey, is_public=True),
            wallet / "hotkeys/default": _keyfile(self.hotkey, is_public=False),
            wallet / "hotkeys/defaultpub.txt": _keyfile(self.hotkey, is_public=True),
        }
        try:
            for path, content in files.items():
                if path.exists() and path.read_bytes() != content:
                    raise InputError(
                        f"{path} holds another key, and was kept. Name another folder."
                    )
            for path, content in files.items():
                if not path.exists():
                    write_atomically(path, content, mode=0o600)
        except OSError as error:
            raise InputError(
                f"Cannot write {wallet}: {error.strerror}. Name another folder."
            ) from None

    @property
    def uid(self) -> int:
        """Its place in the subnet. It raises ChainjigError if the neuron has been deregistered."""
        uid: int | None = self.subnet.query("Uids", self.hotkey)
        if uid is None:
            name = self.subnet.node.metadata.address(self.hotkey)
            raise ChainjigError(f"The hotkey {name} is not on subnet {self.subnet.netuid} now.")
        return uid

    @property
    def stake(self) -> int:
        """The alpha on its hotkey, in rao."""
        params = [self.hotkey, self.subnet.netuid]
        return int(self.subnet.node.query("SubtensorModule", "TotalHotkeyAlpha", params))

    @property
    def incentive(self) -> float:
        """Its share of what miners earned in the last epoch, from 0 to 1."""
        return self._figure("Incentive") / U16_MAX

    @property
    def dividends(self) -> float:
        """Its share of what validators earned in the last epoch, from 0 to 1."""
        return self._figure("Dividends") / U16_MAX

    @property
    def emission(self) -> int:
        """The alpha that it earned in the last epoch, in rao."""
        return self._figure("Emission")

    @property
    def has_permit(self) -> bool:
        """Whether the last epoch let it validate."""
        return bool(self._figure("ValidatorPermit"))

    @property
    def weights(self) -> dict[int, int]:
        """The weights that it has set, by uid, as the chain stores them: the largest is 65,535."""
        return dict(self.subnet.query("Weights", self.uid))

    def _figure(self, item: str) -> int:
        return int(self.subnet.query(item)[self.uid])


def _wallets_folder(run: Run) -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory(prefix="chainjig-wallets-")
    run.cleanup.enter_context(folder)
    return folder


def _keyfile(keypair: Keypair, *, is_public: bool) -> bytes:
    fields: dict[str, object] = {
        "accountId": to_hex(keypair.public_key),
        "publicKey": to_hex(keypair.public_key),
        "ss58Address": keypair.ss58_address,
        "cryptoType": keypair.crypto_type,
    }
    if not is_public:
        fields["privateKey"] = to_hex(keypair.private_key)
    return json.dumps(fields).encode()
