// Does whatever a message tells it to.
import "@stdlib/gas-payments"

contract Puppet {
    storage: Storage
    incomingMessages: Order
    incomingExternal: Outside
}

const ERR_ASKED = 700

struct Storage {
    id: uint32 = 0
    bounces: uint32 = 0
    drawn: uint256 = 0
    seenAt: uint32 = 0
    notes: map<uint16, uint256> = []
    failOnBounce: bool = false
}

struct (0x51000001) Relay { to: address, value: coins, mode: uint8, bounce: uint2, body: cell, then: cell? = null }
struct (0x51000002) Throw { code: uint16 = 700, committed: bool = false }
struct (0x51000003) Note { first: uint16, count: uint8 }
struct (0x51000004) Draw {}
struct (0x51000005) Log { topic: uint32, text: string }
struct (0x51000006) Burn { rounds: uint32 }
struct (0x51000007) Echo { left: uint32 }
struct (0x51000008) Reserve { amount: coins, mode: uint8 }
struct (0x51000009) Upgrade { code: cell }
struct (0x5100000a) Publish { library: cell, mode: uint8 }
struct (0x5100000b) Print { number: int32, bytes: RemainingBitsAndRefs }
struct (0x5100000c) Open { box: cell }
struct (0x5100000d) Refuse {}
struct (0x510000ee) Outside { accept: bool, order: cell }
struct (0x510000ff) Logged { text: string }

type Order = Relay | Throw | Note | Draw | Log | Burn | Echo | Reserve | Upgrade | Publish | Print | Open | Refuse

fun publish(library: cell, mode: int): void asm "SETLIBCODE"
fun dumpBytes(bytes: slice): void asm "STRDUMP DROP"

fun relay(order: Relay) {
    // The extra flags choose between the old bounce and the two rich ones.
    val message = beginCell().storeUint(order.bounce == 0 ? 0x10 : 0x18, 6).storeAddress(order.to)
        .storeCoins(order.value).storeBool(false).storeCoins(order.bounce == 2 ? 1 : order.bounce == 3 ? 3 : 0)
        .storeUint(0, 4 + 64 + 32 + 1).storeMaybeRef(order.body);
    sendRawMessage(message.endCell(), order.mode);
}

fun obey(body: slice): void {
    var storage = Storage.fromCell(contract.getData());
    storage.seenAt = blockchain.now();
    val order = Order.fromSlice(body);
    match (order) {
        Relay => {
            relay(order);
            if (order.then != null) {
                return obey(order.then.beginParse());
            }
        }
        Throw => {
            if (order.committed) {
                contract.setData(storage.toCell());
                commitContractDataAndActions();
            }
            throw order.code;
        }
        Note => {
            var key: int = order.first;
            repeat (order.count) {
                storage.notes.set(key, key);
                key += 1;
            }
        }
        Draw => { storage.drawn = random.uint256(); }
        Log => {
            createExternalLogMessage({
                dest: ExtOutLogBucket { topic: order.topic as uint248 },
                body: Logged { text: order.text },
            }).send(SEND_MODE_REGULAR);
        }
        Burn => {
            repeat (order.rounds) { storage.drawn = (storage.drawn + 1) % 1000; }
        }
        Echo => {
            if (order.left > 0) {
                createMessage({
                    bounce: BounceMode.NoBounce,
                    dest: contract.getAddress(),
                    value: 0,
                    body: Echo { left: order.left - 1 },
                }).send(SEND_MODE_CARRY_ALL_REMAINING_MESSAGE_VALUE);
            }
        }
        Reserve => { reserveToncoinsOnBalance(order.amount, order.mode); }
        Upgrade => { contract.setCodePostponed(order.code); }
        Publish => { publish(order.library, order.mode); }
        Print => {
            debug.print(order.number);
            dumpBytes(order.bytes);
            repeat (50) { storage.drawn = (storage.drawn + 1) % 1000; }
            assert (order.number >= 0) throw ERR_ASKED;
        }
        Open => { storage.drawn = order.box.beginParse().remainingBitsCount(); }
        Refuse => { storage.failOnBounce = true; }
    }
    contract.setData(storage.toCell());
}

fun onInternalMessage(in: InMessage) {
    if (!in.body.isEmpty() && in.body.preloadUint(32) != 0) {
        obey(in.body);
    }
}

fun onBouncedMessage(in: InMessageBounced) {
    var storage = Storage.fromCell(contract.getData());
    assert (!storage.failOnBounce) throw 701;
    storage.bounces += 1;
    contract.setData(storage.toCell());
}

fun onExternalMessage(body: slice) {
    val outside = Outside.fromSlice(body);
    if (outside.accept) {
        acceptExternalMessage();
    }
    obey(outside.order.beginParse());
}

get fun seen() {
    return (blockchain.now(), contract.getOriginalBalance(), contract.getAddress());
}

get fun draw() { return random.uint256(); }

get fun param(number: int) { return blockchain.configParam(number); }

get fun gasPrice() { return calculateGasFee(0, 1000000); }

get fun spin(rounds: int) {
    var sum = 0;
    debug.print(rounds);
    repeat (rounds) { sum += 1; }
    assert (rounds >= 0) throw ERR_ASKED;
    return sum;
}
