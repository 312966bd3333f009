// What differs in a browser, above all how a transaction follows its function. tests/web/test_browser.py runs these
// against a gateway, whose server has the counter of tests/gateways.py.
import { ConnectionFailed, Denied, Float, NanoDate, ScriptError, StoredList, connect } from "/slotdb.js";

const pause = () => new Promise((resolve) => setTimeout(resolve, 1));
const shown = (value) => JSON.stringify(value, (_, part) => typeof part === "bigint" ? `${part}n` : part);

function same(actual, expected) {
  if (shown(actual) !== shown(expected)) throw new Error(`${shown(actual)} is not ${shown(expected)}`);
}

async function refused(promise, Kind, text = "") {
  const error = await promise.then(() => "no error", (thrown) => thrown);
  same([error instanceof Kind && error.message.includes(text), String(error)], [true, String(error)]);
}

function gate() {
  let open;
  const opened = new Promise((resolve) => { open = resolve; });
  return { open, opened };
}

/** Each gets two connections of an admin, and the counter as a proxy of the first. */
const SCENARIOS = {
  async "proxies and values"({ db, counter }) {
    const values = [2n ** 62n, -0.5, "\ufeffé😀", Uint8Array.of(0, 255), new NanoDate(-1, 7), { a: [null] }];
    await db.set(null, "kept", await db.new(null, { values, big: "x".repeat(700_000) }));
    same(await db.copy("kept", "values"), values);
    same([(await db.root.kept.big).length, await db.root.kept.values instanceof StoredList], [700_000, true]);
    same([await db.root.counter === counter, await db.eval("x type", { x: new Float(2) })], [true, "Number"]);
    await refused(counter.fail(), ScriptError, "no luck");
    await refused(connect("127.0.0.1:7568"), TypeError, "a gateway's address");
    await refused(connect(`ws://${location.host}/nowhere?token=secret`), ConnectionFailed, "/nowhere: no WebSocket");
  },

  async "all that a function does is one transaction"({ db, other, counter }) {
    await db.set(null, "log", []);
    await refused(db.transact(async (root) => {
      await counter.add(1);
      await Promise.all([1, 2].map(async (n) => { await (await db.root.log).push(n); }));
      await db.transact(async () => { counter.value = await counter.value + 10; });
      for await (const item of await root.log) await counter.add(item);
      same([await counter.value, await other.root.counter.value], [14, 0]);
      throw new RangeError("undo");
    }), RangeError);
    same([await counter.value, await db.copy(null, "log")], [0, []]);
  },

  async "transactions that run side by side lose nothing"({ db, other, counter }) {
    await Promise.all([db, db, db, other, other].map(async (each) => {
      const own = await each.root.counter;
      for (let i = 0; i < 4; i++) await each.transact(async () => { own.value = await own.value + 1; });
    }));
    same(await counter.value, 20);
  },

  async "other code's requests stay out of a transaction"({ db, counter }) {
    const [begun, asked] = [gate(), gate()];
    const undone = refused(db.transact(async (root) => {
      await counter.add(1);
      setTimeout(begun.open);
      await asked.opened;
      await root.counter.add(1);
      throw new RangeError("undo");
    }), RangeError);
    await begun.opened;
    const outside = counter.add(100);
    await pause().then(pause);
    asked.open();
    await undone;
    same([await outside, await counter.value], [100, 100]);
  },

  async "after a timer, a function goes on through its root"({ db, counter }) {
    await db.transact(async (root) => {
      await pause();
      root.counter.value = await root.counter.value + 1;
      await counter.add(1);
    });
    same(await counter.value, 2);
  },

  async "a request that has lost its transaction is not stored by itself"({ db, counter }) {
    for (const finish of [() => undefined, (root) => root.counter.value, (_, lost) => lost]) {
      await refused(db.transact(async (root) => {
        await counter.add(1);
        await pause();
        const lost = counter.add(10);
        lost.catch(() => undefined);
        await finish(root, lost);
      }), TypeError, "awaited something other than the database");
    }
    same(await counter.value, 0);
  },

  async "work that outlives its transaction throws"({ db, counter }) {
    let late;
    await refused(db.transact(() => {
      late = (async () => { await counter.value; await counter.value; await counter.add(1); })();
      throw new RangeError("undo");
    }), RangeError);
    await refused(late, TypeError, "has ended");
    same(await counter.add(2), 2);
  },

  async "pipelines, pages and queues"({ db }) {
    await db.exec('Class define("Part", slot("n")); for(n, 1, 3, Part make(n := n)); mail := Queue clone; mail put(7)');
    const { next } = await db.page("Part", { order: "n", limit: 2 });
    same((await db.page("Part", { order: "n", after: next, select: ["n"] })).rows.map(({ n }) => n), [3]);
    same(await db.work(db.root.mail, (job) => db.root.counter.add(job.value), { idleMs: 0 }), 1);
    same(await db.pipeline((batch) => { batch.send("counter", "add", [1]); }, { atomic: true }), [8]);
  },

  async "a watch and a write go on after the socket has closed"({ db, other, counter, sockets }) {
    const watch = db.watch(counter, "value");
    same((await watch.next()).value, 0);
    const adding = counter.add(1);
    await pause();
    sockets[0].close();
    await other.root.counter.add(10);
    await adding;
    for await (const value of watch) if (value === 11) break;
    same([await counter.value, sockets.length], [11, 3]);
  },

  async "a token logs in"({ counter, token }) {
    await refused(connect(undefined, { token: "nonsense" }), Denied);
    const user = await connect(undefined, { token: async () => token });
    same([user.role, await user.root.counter.who(), await user.root.counter.add(3)], ["call", "ada", 3]);
    await user.close();
    same(await counter.value, 3);
  },

  async "a watch outlives its first token"({ counter, token, sign, sockets }) {
    const briefToken = await sign({ sub: "ada", exp: Math.ceil(Date.now() / 1000) + 3 });
    const [renewed, tokens] = [gate(), [briefToken]];
    const user = await connect(undefined, { token: () => tokens.pop() ?? (renewed.open(), token) });
    const watch = user.watchCall("counter", "read");
    same((await watch.next()).value, 0);
    await renewed.opened;
    for (;;) { // until the server refuses the first token
      const headers = { Authorization: `Bearer ${briefToken}` };
      if ((await fetch("/rpc", { method: "POST", headers, body: '{"method": "ping"}' })).status === 401) break;
      await new Promise((resolve) => setTimeout(resolve, 100));
    }
    await counter.add(5);
    same([(await watch.next()).value, await user.root.counter.who(), sockets.length], [5, "ada", 3]);
    await user.close();
  },
};

async function signed(secret, claims) {
  const bytes = (text) => new TextEncoder().encode(text);
  const encoded = (text) => btoa(text).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  const body = [{ alg: "HS256" }, claims].map((part) => encoded(JSON.stringify(part))).join(".");
  const key = await crypto.subtle.importKey("raw", bytes(secret), { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
  const signature = new Uint8Array(await crypto.subtle.sign("HMAC", key, bytes(body)));
  return `${body}.${encoded(String.fromCharCode(...signature))}`;
}

/** Gives the outcome of each scenario by its name. `secret` is the server's, for tokens. */
export async function run(password, secret) {
  const [outcomes, sockets] = [{}, []];
  const sign = (claims) => signed(secret, claims);
  const token = await sign({ sub: "ada", exp: Math.ceil(Date.now() / 1000) + 3600 });
  globalThis.WebSocket = class extends WebSocket {
    constructor(url) {
      super(url);
      sockets.push(this);
    }
  };
  for (const [name, scenario] of Object.entries(SCENARIOS)) {
    sockets.length = 0;
    const db = await connect(undefined, { user: "admin", password });
    const other = await connect(`ws://${location.host}`, { user: "admin", password });
    await db.set("counter", "value", 0);
    const given = { db, other, counter: await db.root.counter, sockets, token, sign };
    outcomes[name] = await scenario(given).then(() => "passed", (error) => error.stack);
    await Promise.all([db.close(), other.close()]);
  }
  return outcomes;
}
