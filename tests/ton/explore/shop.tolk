// Each bug has a bit in `bugs`, so that a test can plant one at a time.
import "@stdlib/gas-payments"

const NO_FEE_CHECK = 1
const LATE_LOCK = 2
const NO_SEQNO = 4

struct Storage {
    id: uint8 = 0
    bugs: uint8 = 0
    key: uint256 = 0
    peer: address? = null
    stock: uint16 = 100
    isLocked: bool = false
    bonuses: uint8 = 0
    seqno: uint32 = 0
    isAnnounced: bool = false
    isSurprised: bool = false
    share: uint8 = 0
}

struct (0x01) Ship { count: uint16 }
struct (0x02) Shipped { count: uint16 }
struct (0x03) Claim {}
struct (0x04) Ask {}
struct (0x05) Answer {}
struct (0x06) Open {}
struct (0x07) Announce {}
struct (0x08) Ping {}
struct (0x0b) Pong {}
struct (0x09) Divide { by: uint8 }
struct Terms { seqno: uint32, validUntil: uint32 }
struct (0x0a) Signed { signature: bits512, terms: Terms }

type Public = Ship | Claim | Open | Divide
type Incoming = Public | Shipped | Ask | Answer | Announce | Ping | Pong
contract Shop { storage: Storage, incomingMessages: Public, incomingExternal: Signed }

fun tell<T>(dest: address, body: T, value: coins, mode: int) {
    createMessage({ bounce: BounceMode.NoBounce, dest, value, body }).send(mode);
}

fun onInternalMessage(in: InMessage) {
    if (in.body.isEmpty()) { return; }
    var s = Storage.fromCell(contract.getData());
    val msg = Incoming.fromSlice(in.body);
    match (msg) {
        Ship => {
            assert (in.valueCoins > ton("0.02") || (s.bugs & NO_FEE_CHECK) != 0) throw 100;
            assert (msg.count <= s.stock) throw 101;
            s.stock -= msg.count;
            tell(s.peer!, Shipped { count: msg.count }, 0, 64);
        }
        Shipped => { s.stock += msg.count; }
        Claim => {
            if (s.isLocked) { return; }
            s.isLocked = (s.bugs & LATE_LOCK) == 0;
            tell(s.peer!, Ask {}, 0, 64);
        }
        Ask => { tell(in.senderAddress, Answer {}, 0, 64); }
        Answer => { s.isLocked = true; s.bonuses += 1; }
        Open => {
            // Only in the usual order does the first arrive before the second.
            tell(contract.getAddress(), Announce {}, ton("0.01"), 0);
            tell(s.peer!, Ping {}, ton("0.01"), 0);
        }
        Announce => { s.isAnnounced = true; }
        Ping => { tell(in.senderAddress, Pong {}, 0, 64); }
        Pong => { s.isSurprised = !s.isAnnounced; }
        Divide => {
            assert (msg.by < 100) throw 102;
            assert (msg.by < 3) throw 103;
            s.share = 2 / msg.by;
        }
    }
    contract.setData(s.toCell());
}

fun onExternalMessage(body: slice) {
    val msg = Signed.fromSlice(body);
    var s = Storage.fromCell(contract.getData());
    assert (isSignatureValid(msg.terms.toCell().hash(), msg.signature as slice, s.key)) throw 104;
    assert (msg.terms.validUntil > blockchain.now()) throw 105;
    assert (msg.terms.seqno == s.seqno || (s.bugs & NO_SEQNO) != 0) throw 106;
    acceptExternalMessage();
    s.seqno += 1;
    contract.setData(s.toCell());
}
