// The baseline: messages on @ton/sandbox, to the token or the counter. For each count that it reads,
// it sends that many and prints the transactions, the CPU seconds and the seconds that they took.
const { createInterface } = require("node:readline");
const { Cell, beginCell, contractAddress, toNano } = require("@ton/core");
const { Blockchain } = require("@ton/sandbox");

const [name, ...bocs] = process.argv.slice(2);
const MINT = 0x70c30001;
const TRANSFER = 0x70c30002;
const INCREASE = 0x6a1c0001;
const order = (opcode, to, amount) =>
  beginCell().storeUint(opcode, 32).storeAddress(to.address).storeCoins(amount).endCell();

async function deploy(sender, init) {
  const to = contractAddress(0, init);
  await sender.send({ to, value: toNano(1), init });
  return to;
}

// Each gives the receiver of the timed messages, and a function that makes their body.
const contracts = {
  async token(chain, alice, [code, walletCode]) {
    const bob = await chain.treasury("bob");
    const data = beginCell().storeAddress(alice.address).storeRef(walletCode).storeCoins(0).endCell();
    const minter = await deploy(alice, { code, data });
    await alice.send({ to: minter, value: toNano(1), body: order(MINT, alice, 10n ** 12n) });
    const owner = { type: "slice", cell: beginCell().storeAddress(alice.address).endCell() };
    const { stackReader } = await chain.runGetMethod(minter, "walletAddress", [owner]);
    return [stackReader.readAddress(), () => order(TRANSFER, bob, 1)];
  },
  async counter(chain, alice, [code]) {
    const data = beginCell().storeAddress(alice.address).storeUint(0, 32).endCell();
    const increase = () => beginCell().storeUint(INCREASE, 32).storeUint(1, 32).endCell();
    return [await deploy(alice, { code, data }), increase];
  },
};

async function main() {
  const chain = await Blockchain.create();
  const [alice, value] = [await chain.treasury("alice"), toNano("0.1")];
  const [to, body] = await contracts[name](chain, alice, bocs.map((boc) => Cell.fromBase64(boc)));
  for await (const count of createInterface({ input: process.stdin })) {
    const [cpu, start] = [process.cpuUsage(), performance.now()];
    let done = 0;
    for (let made = 0; made < Number(count); made++) {
      const { transactions } = await alice.send({ to, value, body: body() });
      if (transactions.some(({ description }) => description.aborted)) throw new Error("One failed");
      done += transactions.length;
    }
    const { user, system } = process.cpuUsage(cpu);
    console.log(done, (user + system) / 1e6, (performance.now() - start) / 1000);
    // It keeps every transaction, which would slow its later rounds.
    chain.transactions = [];
  }
}

main();
