"""The state of one chain. Every change goes through its journal, so any can be undone."""

import random
from contextlib import AbstractContextManager, nullcontext

from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.host import V02
from chainjig.genlayer.sdk.storage.cells import Journal, Region
from chainjig.genlayer.sdk.storage.root import CODE, DEFAULT_LOCKS, LOCKED_SLOTS
from chainjig.genlayer.sdk.wire import Message
from chainjig.genlayer.vm.program import Program

#: Our own cells in an account's root region, after the chain's.
PROGRAM, CELLS_IN_USE = 10, 11

DEFAULT_TIME_LIMIT = 5.0
#: The most messages that one call may set off.
MAX_MESSAGES = 10_000


class ContractAccount:
    """A deployed contract."""

    __slots__ = ("address", "fields", "root")

    def __init__(self, address: Address, program: Program, journal: Journal) -> None:
        self.address = address
        self.fields = Region(journal)
        self.root = Region(journal)
        self.root.update({CODE: program.code, LOCKED_SLOTS: DEFAULT_LOCKS, PROGRAM: program})

    @property
    def program(self) -> Program:
        """The contract's code, which an upgrade replaces."""
        program: Program = self.root[PROGRAM]
        return program


class World:
    """The contracts and balances of one chain, and the journal that can undo their changes."""

    #: How a user raises the time limit.
    time_limit_setting = "direct_vm.time_limit"

    def __init__(self) -> None:
        self.journal = Journal()
        self.accounts: dict[bytes, ContractAccount] = {}
        self.balances: dict[bytes, int] = {}
        #: Seconds of CPU time that one call may take.
        self.time_limit = DEFAULT_TIME_LIMIT
        #: Whether a function that cannot be pickled fails the test, or only the contract.
        self.check_pickling = False
        #: How many nondet blocks have drawn random bytes.
        self.draws = 0

    def balance_of(self, address: Address) -> int:
        """Give an address's balance, which is 0 for one that was never credited."""
        return self.balances.get(address.as_bytes, 0)

    def set_balance(self, address: Address, amount: int) -> None:
        """Set an address's balance, through the journal."""
        self.journal.set(self.balances, address.as_bytes, amount)

    def credit(self, address: Address, amount: int) -> None:
        """Add an amount to an address's balance. A negative one takes it away."""
        if amount:
            self.set_balance(address, self.balance_of(address) + amount)

    def create_account(self, address: Address, program: Program) -> ContractAccount:
        """Put a contract with empty storage at an address. Its constructor is not run."""
        account = ContractAccount(address, program, self.journal)
        self.journal.set(self.accounts, address.as_bytes, account)
        return account

    def is_payment(self, message: Message) -> bool:
        """Tell whether a message only moves its value. Any other needs a contract to take it."""
        if message.kind == "transfer" and message.to and message.to.as_bytes not in self.accounts:
            # Only from v0.3 on is a transfer also a way to pay an account.
            return self.accounts[message.sender.as_bytes].program.generation is not V02
        return message.kind == "evm"

    def viewed(self, address: Address, state: int) -> AbstractContextManager[None]:
        """Show a contract in the state that a view asks for. Here, all that is done is final."""
        return nullcontext()

    def nondet_entropy(self) -> random.Random:
        """Give a stream of random numbers that no other block shares.

        It is the same in every run of a test.
        """
        self.draws += 1
        return random.Random(f"block {self.draws}")


def no_contract(to: Address, method: str | None, value: int) -> str:
    """Word the failure of a message to an address that has no contract.

    Studio gives up before it credits the value (backend/consensus/worker.py).
    """
    text = f"Contract {to.as_hex} not found"
    if value:
        text += f", and the value {value} is lost"
    if not method:
        text += ". Pay an account through gl.evm.contract_interface"
    return text
