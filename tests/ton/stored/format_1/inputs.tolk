// Each test throws a code that depends on all of its inputs.
type Amount = uint32
enum Color { Red, Green = -7, Blue = 300 }
struct Point { x: int8, y: Amount? }
struct (0x12) Box<T> { item: T, color: Color }
struct Empty {}

fun throwHash(b: builder) { throw 100 + b.endCell().hash() % 60000; }
fun builder.put<T>(mutate self, value: T): self { return self.storeRef(beginCell().storeAny(value).endCell()); }

/** @gasLimit 100000 */
get fun testFuzz_numbers(a: int, b: (uint7, coins, varint16), c: bool, d: Color) {
    throwHash(beginCell().storeInt(a, 257).storeAny(b).storeBool(c).storeAny(d));
}

/** @gasLimit 100000 */
get fun testFuzz_addresses(a: address, b: address?, c: any_address, d: any_address, e: any_address) {
    throwHash(beginCell().storeAny(a).storeAny(b).put(c).put(d).put(e));
}

/** @gasLimit 100000 */
get fun testFuzz_parts(a: Point?, b: Box<bits5>, c: Cell<Box<Point>>, d: Cell<int8?>, e: Empty?, f: cell) {
    throwHash(beginCell().storeAny(a).storeAny(b).storeAny(c).storeAny(d).storeAny(e).storeRef(f));
}
