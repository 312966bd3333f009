// Requests to the database, through the `slotdb web` that served this page.

const POLL_MS = 700;
const token = new URLSearchParams(location.search).get("token");

export class RequestError extends Error {
  constructor(details, output = "") {
    super(details.message);
    this.details = details;
    this.output = output;
  }
}

// Integers beyond 2^53 stay exact in browsers that show a reviver its source.
export function parse(text) {
  return JSON.parse(text, (_, value, context) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source)
      ? BigInt(context.source) : value);
}

export function stringify(value) {
  return JSON.stringify(value, (_, part) => typeof part === "bigint" ? JSON.rawJSON(String(part)) : part);
}

/** Gives `{result}`, with `output` if the request printed. Aborting the signal cancels the request in the server. */
export async function exchange(method, params, signal) {
  const request = { method: "POST", headers: { Authorization: `Bearer ${token}` }, signal };
  const response = await fetch("/rpc", { ...request, body: stringify({ method, params }) }).catch((error) => {
    throw signal?.aborted ? error : new RequestError({ code: "connection", message: "slotdb web is not running" });
  });
  const reply = parse(await response.text());
  if (reply.error) throw new RequestError(reply.error, reply.output);
  return reply;
}

export async function call(method, ...params) {
  return (await exchange(method, params)).result;
}

export function ref(id) {
  return { "@ref": id };
}

export function idOf(value) {
  return typeof value?.["@ref"] === "number" ? value["@ref"] : undefined;
}

/** Fetches a few slots of each object, as a Map by id. The Map is empty if any object cannot be read. */
export async function glanceAt(values) {
  const ids = [...new Set(values.map(idOf).filter((id) => id !== undefined))];
  if (ids.length === 0) return new Map();
  const found = await call("txn", ids.map((id) => ["inspect", ref(id), { limit: 8 }])).catch(() => []);
  return new Map(found.map((description, index) => [ids[index], description]));
}

/** Polls `load` until the signal aborts, and calls `show` or `fail` whenever the outcome changes. */
export async function follow(signal, load, show, fail) {
  let shown;
  for (let first = true; !signal.aborted; first = false) {
    const started = performance.now();
    if (first || !document.hidden) {
      const [outcome, tell] = await load().then((data) => [data, show], (error) => [error, fail]);
      const state = tell === fail ? outcome.message : JSON.stringify(outcome, comparable);
      if (!signal.aborted && state !== shown) tell(outcome);
      shown = state;
    }
    // Polling a slow view must take no more than a fifth of the server's time.
    await new Promise((resolve) => setTimeout(resolve, Math.max(POLL_MS, 4 * (performance.now() - started))));
  }
}

function comparable(_, value) {
  if (value instanceof Map) return [...value];
  return typeof value === "bigint" ? String(value) : value;
}
