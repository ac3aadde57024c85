// The baseline: one Executor.runGetMethod for each input, as jest-tolk does. Prints runs a second.
const { randomBytes, randomInt } = require("node:crypto");
const { Address, Cell, beginCell, getMethodId } = require("@ton/core");
const { Executor, defaultConfig } = require("@ton/sandbox");

const [code, method, runs] = process.argv.slice(2);
const int = (value) => ({ type: "int", value: BigInt(value) });
const stacks = {
  testFuzz_div: () => [int(randomInt(-128, 128)), int(randomInt(1, 65536))],
  testFuzz_wide: () => [
    int(`0x${randomBytes(32).toString("hex")}`),
    { type: "slice", cell: beginCell().storeAddress(new Address(0, randomBytes(32))).endCell() },
  ],
};

async function main() {
  const executor = await Executor.create();
  const fixed = {
    code: Cell.fromBase64(code),
    data: beginCell().endCell(),
    methodId: getMethodId(method),
    config: defaultConfig,
    verbosity: "short",
    address: new Address(0, randomBytes(32)),
    unixTime: Math.floor(Date.now() / 1000),
    balance: 10n ** 9n,
    randomSeed: randomBytes(32),
    gasLimit: 10000n,
    debugEnabled: true,
  };
  const run = async (count) => {
    for (let done = 0; done < count; done++) {
      const { output } = await executor.runGetMethod({ ...fixed, stack: stacks[method]() });
      if (output.vm_exit_code !== 0) throw new Error(JSON.stringify(output));
    }
  };
  // V8 optimises the emulator as it runs.
  await run(Number(runs) / 2);
  const start = performance.now();
  await run(Number(runs));
  console.log((1000 * Number(runs)) / (performance.now() - start));
}

main();
