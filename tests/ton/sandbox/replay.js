// Plays scripts of messages on @ton/sandbox, and prints what happened.
const { readFileSync } = require("node:fs");
const { Address, Cell, external } = require("@ton/core");
const { Blockchain } = require("@ton/sandbox");

const cell = (boc) => Cell.fromBase64(boc);

function describe(transaction) {
  const { computePhase: compute, actionPhase: action, storagePhase } = transaction.description;
  const { info } = transaction.inMessage;
  const ran = compute.type === "vm";
  return {
    to: info.dest.toRawString(),
    value: Number(info.value?.coins ?? 0),
    logical_time: Number(transaction.lt),
    bounced: info.bounced ?? false,
    body: transaction.inMessage.body.hash().toString("hex"),
    exit_code: ran ? compute.exitCode : null,
    skipped: ran ? null : compute.reason.replace("-", " "),
    action_code: action?.resultCode ?? null,
    gas_used: ran ? Number(compute.gasUsed) : 0,
    fees: Number(transaction.totalFees.coins),
    storage_fee: Number(storagePhase?.storageFeesCollected ?? 0),
    forward_fees: Number(action?.totalFwdFees ?? 0),
    external_out: transaction.externals.map((one) => one.body.hash().toString("hex")),
  };
}

async function play({ now, treasuries, steps, accounts, config }) {
  const chain = await Blockchain.create({ config: cell(config) });
  chain.now = now;
  chain.verbosity = { ...chain.verbosity, print: false };
  // Its own blank account exists and has no size, so one that is paid gets its first cell free.
  const none = { account: null, lastTransactionLt: 0n, lastTransactionHash: 0n };
  for (const address of accounts) await chain.setShardAccount(Address.parse(address), none);
  const wallets = {};
  for (const name of treasuries) {
    wallets[name] = await chain.treasury(name);
    // It raises the balance from 4 bytes to 7 and leaves the account's size as it was.
    const wallet = await chain.getContract(wallets[name].address);
    const shard = wallet.account;
    shard.account.storageStats.used.bits += 24n;
    wallet.account = shard;
  }
  const cascades = [];
  for (const step of steps) {
    chain.now = step.now;
    chain.random = Buffer.from(step.seed, "hex");
    const init = step.init && { code: cell(step.init[0]), data: cell(step.init[1]) };
    const message = { to: Address.parse(step.to), body: cell(step.body), init };
    try {
      const { transactions } = await (step.sender
        ? wallets[step.sender].send({ ...message, value: BigInt(step.value), bounce: step.bounce })
        : chain.sendMessage(external(message)));
      cascades.push(transactions.map(describe));
    } catch (error) {
      if (!/not accepted|rejected by account/.test(error.message)) throw error;
      // It has spent a block on this, where there was no transaction.
      chain.currentLt -= 1000000n;
      cascades.push("rejected");
    }
  }
  const states = {};
  for (const address of accounts) {
    const account = await chain.getContract(Address.parse(address));
    const { type, state } = account.accountState ?? {};
    states[address] = {
      balance: Number(account.balance),
      frozen: type === "frozen",
      data: state?.data?.hash().toString("hex") ?? null,
    };
  }
  return { cascades, states };
}

async function main() {
  const results = [];
  for (const script of JSON.parse(readFileSync(0, "utf8"))) results.push(await play(script));
  console.log(JSON.stringify(results));
}

main();
