// Charts of the server's counters, which are sampled for as long as the page is open.
import { call } from "./api.js";
import { chart } from "./chart.js";
import { card, empty, h, live, problem, replace, table } from "./dom.js";
import { bytes, count, duration, show } from "./values.js";

const SAMPLE_MS = 1000;
const [SHORTEST_SPAN_SECONDS, LONGEST_SPAN_SECONDS] = [30, 300];

const rate = (name) => ({ now, before, seconds }) => (now[name] - before[name]) / seconds;
const level = (name) => ({ now }) => now[name];
const latency = (point) => rate("request_seconds")(point) / rate("requests")(point) || 0;

const CHARTS = [
  { title: "Throughput / s", format: count,
    series: [["requests", rate("requests")], ["commits", rate("commits")]] },
  { title: "Latency", format: duration, least: 1e-4, series: [["mean", latency]] },
  { title: "Log / s", format: bytes, base: 1024, least: 2048, series: [["written", rate("log_bytes")]] },
  { title: "Cache", format: bytes, base: 1024, series: [["heap", level("heap_bytes")]] },
  { title: "Cache traffic / s", format: count,
    series: [["loads", rate("loads")], ["evictions", rate("evictions")]] },
  { title: "Sweeps", format: count, series: [["dirty objects", level("dirty")]], marks: ["sweep", rate("sweeps")] },
];

let points = [];
let latest;
let redraw;

/** Samples for ever, telling `onSample` of each outcome: the counters, or an error. */
export async function sample(onSample) {
  for (;;) {
    try {
      const [before, now] = [latest, await call("stats")];
      const seconds = now.uptime_seconds - before?.uptime_seconds;
      if (seconds < 0) points = []; // the server has restarted, and its counters with it
      if (seconds > 0) points.push({ time: now.uptime_seconds, now, before, seconds });
      points = points.filter(({ time }) => time >= now.uptime_seconds - LONGEST_SPAN_SECONDS);
      latest = now;
      onSample(now);
      redraw?.();
    } catch (error) {
      onSample(error);
    }
    await new Promise((resolve) => setTimeout(resolve, SAMPLE_MS));
  }
}

function tiles(stats) {
  return h("div.tiles", [
    ["Commit", count(stats.commit)],
    ["Stored objects", count(stats.objects)],
    ["In memory", count(stats.resident)],
    ["Heap", bytes(stats.heap_bytes), ` of ${bytes(stats.cache_bytes)}`],
    ["Connections", count(stats.connections)],
    ["Up for", duration(stats.uptime_seconds)],
  ].map(([label, value, more]) => h("div.tile", h("span.quiet", label), h("b", value, more && h("small", more)))));
}

function slowest(rows) {
  return rows.length === 0 ? empty("No request has been slow.")
    : [table([h("th.amount", "Took"), "At", "Request"], rows.slice(0, 10).map(({ ms, at, method, summary }) =>
      h("tr", h("td.amount", duration(ms / 1000)), h("td.value", show(at)),
        h("td.value.cell", h("b", method), " ", summary)))),
    rows.length > 10 && empty(`… and ${rows.length - 10} more, which slotdb stats --slow shows.`)];
}

/** A census reads the whole database, so it is taken only on demand. */
function census() {
  const body = h("div");
  const draw = (rows) => table(
    ["Type", ...["Stored", "Bytes", "In memory", "Bytes"].map((name) => h("th.amount", name))],
    rows.map((row) => h("tr", h("th.name", row.type),
      [count(row.stored), bytes(row.stored_bytes), count(row.resident), bytes(row.resident_bytes)]
        .map((text) => h("td.amount", text)))));
  const take = async () => {
    replace(body, empty("Counting…"));
    replace(body, await call("census").then(draw, problem), button);
  };
  const button = h("div.body", h("button", { onclick: take }, "Count the objects"));
  return replace(body, button);
}

export function monitorView(_, signal) {
  const element = h("div");
  redraw = () => {
    if (signal.aborted || latest === undefined) return;
    const span = Math.max(SHORTEST_SPAN_SECONDS, points.at(-1)?.time - points[0]?.time || 0);
    replace(element, tiles(latest), h("div.charts", CHARTS.map((each) => chart(each, points, span))));
  };
  redraw();
  return [h("div.heading", h("h1", "Monitor")), element, h("div.halves",
    card("Slowest recent requests", live(signal, () => call("slowlog"), slowest)), card("Census", census()))];
}
