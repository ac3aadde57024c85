// A small token. Each holder has a wallet contract, and a transfer is a message between two.

enum Errors {
    NotAdmin = 501,
    NotOwner,
    NotFamily,
    TooFewTokens,
    TooLittleTon,
    WalletClosed,
}

// Enough for every step of a transfer, and for a bounce if it fails.
const TRANSFER_COST = ton("0.04")
// What a wallet keeps to pay for its storage.
const WALLET_RESERVE = ton("0.01")

struct (0x70c30001) Mint { to: address, amount: coins }
struct (0x70c30002) Transfer { to: address, amount: coins }
struct (0x70c30003) SetOpen { open: bool }
// The amount comes first, as a bounce brings back only the first 256 bits.
struct (0x70c30004) Credit { amount: coins, from: address?, changeTo: address }
struct (0x70c30005) Change {}
struct (0x70c30006) Minted { to: address, amount: coins }

struct WalletStorage {
    owner: address
    minter: address
    balance: coins = 0
    open: bool = true
}

// A wallet's address follows from its code and first storage, so anyone can work it out.
fun walletOf(owner: address, minter: address, code: cell): AutoDeployAddress {
    return { stateInit: { code, data: WalletStorage { owner, minter }.toCell() } };
}

fun bouncedAmount(body: slice): coins {
    body.skipBouncedPrefix();
    val credit = lazy Credit.fromSlice(body);
    return credit.amount;
}
