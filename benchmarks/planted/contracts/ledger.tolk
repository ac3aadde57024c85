contract Ledger {
    storage: Storage
    incomingMessages: Request
}

struct (0x1ed60001) Mint { to: address, amount: coins }
struct (0x1ed60002) Burn { amount: coins }
struct (0x1ed60003) Transfer { to: address, amount: coins }
type Request = Mint | Burn | Transfer

struct Storage {
    owner: address
    supply: coins = 0
    balances: map<address, coins>
}

fun Storage.balanceOf(self, holder: address): coins {
    val found = self.balances.get(holder);
    return found.isFound ? found.loadValue() : 0;
}

fun onInternalMessage(in: InMessage) {
    if (in.body.isEmpty()) {
        return;
    }
    var storage = Storage.fromCell(contract.getData());
    val mine = storage.balanceOf(in.senderAddress);
    val request = Request.fromSlice(in.body);
    match (request) {
        Mint => {
            assert (in.senderAddress == storage.owner) throw 401;
            storage.supply += request.amount;
            storage.balances.set(request.to, storage.balanceOf(request.to) + request.amount);
        }
        Burn => {
            assert (request.amount <= mine) throw 402;
            storage.supply -= request.amount;
            storage.balances.set(in.senderAddress, mine - request.amount);
        }
        Transfer => {
            assert (request.amount <= mine) throw 402;
            val theirs = storage.balanceOf(request.to);
            storage.balances.set(in.senderAddress, mine - request.amount);
            storage.balances.set(request.to, theirs + request.amount);
        }
    }
    contract.setData(storage.toCell());
}
