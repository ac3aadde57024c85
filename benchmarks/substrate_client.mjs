// Times one node through polkadot.js. Usage: node substrate_client.mjs URL BLOCKS TRANSFERS
import { ApiPromise, Keyring, WsProvider } from "@polkadot/api";

const [url, blocks, transfers] = process.argv.slice(2);
const provider = new WsProvider(url, false, undefined, 600_000);
await provider.connect();
const api = await ApiPromise.create({ provider, noInitWarn: true });
const keyring = new Keyring({ type: "sr25519" });
const [bob, dave] = ["//Bob", "//Dave"].map((uri) => keyring.addFromUri(uri));

const name = await api.rpc.system.version();
setTimeout(() => {
  console.error(`${name} at ${url} had not finished after 120 seconds`);
  process.exit(1);
}, 120_000);

// Chopsticks reports a block before it is the head, so asking it for the nonce can give a stale one.
let nonce = (await api.query.system.account(bob.address)).nonce.toNumber();

function transfer() {
  return new Promise((resolve, reject) => {
    let isDone = false;
    const sending = api.tx.balances
      .transferKeepAlive(dave.address, 10n ** 9n)
      .signAndSend(bob, { nonce: nonce++ }, ({ status, dispatchError }) => {
        if (dispatchError) reject(new Error(dispatchError.toString()));
        // On a busy machine, Chopsticks may go straight to finalized.
        if (!isDone && (status.isInBlock || status.isFinalized)) {
          isDone = true;
          resolve(sending.then((stop) => stop()));
        }
      });
    sending.catch(reject);
  });
}

async function median(count, action) {
  const times = [];
  // The first round only warms the caches.
  for (let round = 0; round <= count; round++) {
    const start = performance.now();
    await action();
    if (round) times.push((performance.now() - start) / 1000);
  }
  return times.sort((a, b) => a - b)[count >> 1];
}

const block = await median(Number(blocks), () => provider.send("dev_newBlock", []));
const before = (await api.query.system.account(dave.address)).data.free.toBigInt();
const included = await median(Number(transfers), transfer);
await provider.send("dev_newBlock", []);
const after = (await api.query.system.account(dave.address)).data.free.toBigInt();
if (after - before !== 10n ** 9n * (BigInt(transfers) + 1n)) throw new Error("transfers were lost");
console.log(JSON.stringify({ block, transfer: included }));
process.exit(0);
