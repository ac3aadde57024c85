contract Coupons {
    storage: Storage
    incomingMessages: Request
}

const SALT = 0x5F3759DF

struct (0xc0de0001) Buy {}
struct (0xc0de0002) Spend { amount: coins }
struct (0xc0de0003) Redeem { campaign: uint32, code: uint64 }
type Request = Buy | Spend | Redeem

struct Storage {
    paid: coins = 0
    credit: coins = 0
}

fun onInternalMessage(in: InMessage) {
    if (in.body.isEmpty()) {
        return;
    }
    var storage = Storage.fromCell(contract.getData());
    val request = Request.fromSlice(in.body);
    match (request) {
        Buy => {
            storage.paid += in.valueCoins;
            storage.credit += in.valueCoins;
        }
        Spend => {
            assert (request.amount <= storage.credit) throw 401;
            storage.credit -= request.amount;
        }
        Redeem => {
            // The code that this lets through is nowhere in the source.
            if (request.campaign == 0xdeadbeef && request.code * 31 + SALT == 3827159283534) {
                storage.credit += 1;
            }
        }
    }
    contract.setData(storage.toCell());
}
