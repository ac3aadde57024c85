// The baseline: token transfers on @ton/sandbox. For each count that it reads, it makes that many
// and prints the transactions, the CPU seconds and the seconds that they took.
const { createInterface } = require("node:readline");
const { Cell, beginCell, contractAddress, toNano } = require("@ton/core");
const { Blockchain } = require("@ton/sandbox");

const [minterCode, walletCode] = process.argv.slice(2).map((boc) => Cell.fromBase64(boc));
const MINT = 0x70c30001;
const TRANSFER = 0x70c30002;
const order = (opcode, to, amount) =>
  beginCell().storeUint(opcode, 32).storeAddress(to.address).storeCoins(amount).endCell();

async function main() {
  const chain = await Blockchain.create();
  const [alice, bob] = [await chain.treasury("alice"), await chain.treasury("bob")];
  const data = beginCell().storeAddress(alice.address).storeRef(walletCode).storeCoins(0).endCell();
  const init = { code: minterCode, data };
  const minter = contractAddress(0, init);
  await alice.send({ to: minter, value: toNano(1), init });
  await alice.send({ to: minter, value: toNano(1), body: order(MINT, alice, 10n ** 12n) });
  const owner = { type: "slice", cell: beginCell().storeAddress(alice.address).endCell() };
  const { stackReader } = await chain.runGetMethod(minter, "walletAddress", [owner]);
  const [wallet, value] = [stackReader.readAddress(), toNano("0.1")];
  for await (const count of createInterface({ input: process.stdin })) {
    const [cpu, start] = [process.cpuUsage(), performance.now()];
    let done = 0;
    for (let made = 0; made < Number(count); made++) {
      const body = order(TRANSFER, bob, 1);
      const { transactions } = await alice.send({ to: wallet, value, body });
      if (transactions.some((one) => one.description.aborted)) throw new Error("A transfer failed");
      done += transactions.length;
    }
    const { user, system } = process.cpuUsage(cpu);
    console.log(done, (user + system) / 1e6, (performance.now() - start) / 1000);
    // It keeps every transaction, which would slow its later rounds.
    chain.transactions = [];
  }
}

main();
