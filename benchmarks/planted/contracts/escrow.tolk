contract Escrow {
    storage: Storage
    incomingMessages: Request
}

enum Stage { Empty, Offered, Funded, Shipped, Disputed }

struct (0xe5c00001) Offer { buyer: address, price: coins }
struct (0xe5c00002) Fund {}
struct (0xe5c00003) Ship {}
struct (0xe5c00004) Dispute {}
struct (0xe5c00005) Settle { refund: coins }
struct (0xe5c00006) Confirm {}
struct (0xe5c00007) Cancel {}
type Request = Offer | Fund | Ship | Dispute | Settle | Confirm | Cancel

struct Storage {
    stage: Stage = Stage.Empty
    seller: address
    buyer: address
    price: coins = 0
    paidIn: coins = 0
    paidOut: coins = 0
}

fun Storage.advance(mutate self, from: Stage, to: Stage, isParty: bool) {
    assert (self.stage == from) throw 401;
    assert (isParty) throw 402;
    self.stage = to;
}

fun onInternalMessage(in: InMessage) {
    if (in.body.isEmpty()) {
        return;
    }
    var storage = Storage.fromCell(contract.getData());
    val isBuyer = in.senderAddress == storage.buyer;
    val isSeller = in.senderAddress == storage.seller;
    val request = Request.fromSlice(in.body);
    match (request) {
        Offer => {
            storage.advance(Stage.Empty, Stage.Offered, request.buyer != in.senderAddress);
            assert (request.price >= ton("1")) throw 403;
            storage.seller = in.senderAddress;
            storage.buyer = request.buyer;
            storage.price = request.price;
        }
        Fund => {
            storage.advance(Stage.Offered, Stage.Funded, isBuyer);
            assert (in.valueCoins >= storage.price) throw 404;
            storage.paidIn += storage.price;
        }
        Ship => {
            storage.advance(Stage.Funded, Stage.Shipped, isSeller);
        }
        Dispute => {
            storage.advance(Stage.Shipped, Stage.Disputed, isBuyer);
        }
        Settle => {
            storage.advance(Stage.Disputed, Stage.Empty, isSeller);
            assert (request.refund <= storage.price) throw 405;
            storage.paidOut += request.refund + storage.price;
        }
        Confirm => {
            storage.advance(Stage.Shipped, Stage.Empty, isBuyer);
            storage.paidOut += storage.price;
        }
        Cancel => {
            if (storage.stage != Stage.Empty && storage.stage != Stage.Offered) {
                storage.paidOut += storage.price;
            }
            storage.stage = Stage.Empty;
        }
    }
    contract.setData(storage.toCell());
}
