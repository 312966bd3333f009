/** Prints the calls a second of one Node client: load.mjs MODULE PORT read|write AT_ONCE ACCOUNTS SECONDS */
const FIRST_NUMBER = 10_000_000;
const [module, port, work, atOnce, accounts, seconds] = process.argv.slice(2);
const library = await import(module);
const value = () => Math.floor(Math.random() * 2 ** 30);

let db, calls;
if (module === "redis") {
  db = await library.createClient({ socket: { host: "127.0.0.1", port: Number(port) } }).connect();
  calls = { read: (key) => db.hGet(key, "balance"), write: (key) => db.hSet(key, "visits", value()) };
} else {
  db = await library.connect(`127.0.0.1:${port}`);
  calls = { read: (key) => db.get(["accounts", key], "balance"), write: (key) => db.set(["accounts", key], "visits", value()) };
}

async function run(milliseconds) {
  const started = performance.now();
  let count = 0;
  await Promise.all(Array.from({ length: Number(atOnce) }, async () => {
    for (; performance.now() - started < milliseconds; count++) {
      const reply = await calls[work](`a:${FIRST_NUMBER + Math.floor(Math.random() * Number(accounts))}`);
      if (work === "read" && reply == null) throw new Error("a read found nothing");
    }
  }));
  return (1000 * count) / (performance.now() - started);
}

await run(500 * Number(seconds)); // lets the compiler warm up
console.log(await run(1000 * Number(seconds)));
await db.close();
