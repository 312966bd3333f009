// Runs Io as the shell does. The transcript stays while other views are shown.
import { call, exchange, glanceAt } from "./api.js";
import { card, h, problem, replace } from "./dom.js";
import { duration, referencesIn, show, source } from "./values.js";

const MOST_HINTS = 60;
const LABEL = "console";
const KEPT_ENTRIES = 200;

const history = [];
let recalled = 0;
let lastRun; // entries run in the order typed
const transcript = h("div.transcript", { role: "log" });
const input = h("textarea", { "aria-label": "Io source", "rows": 1, "spellcheck": "false", "onkeydown": onKey,
  "oninput": fit, "placeholder": "Lobby slotNames" });
const hints = h("div.hints");

function fit() {
  input.rows = Math.min(input.value.split("\n").length, 16);
}

function setInput(text) {
  input.value = text;
  fit();
}

function isOpen(text) {
  const bare = text.replace(/"""[^]*?"""|"(?:\\.|[^"\\\n])*"|(?:\/\/|#).*|\/\*[^]*?\*\//g, "");
  return (bare.match(/[([{]/g) ?? []).length > (bare.match(/[)\]}]/g) ?? []).length;
}

function caret(text, error) {
  const place = error.details?.stack?.find(({ label }) => label === LABEL);
  const line = text.split("\n")[place?.line - 1];
  return line !== undefined && place.column > 0 &&
    h("pre.output", `${line}\n${[...line].slice(0, place.column - 1).join("").replace(/\S/gu, " ")}^`);
}

async function run(text, before) {
  const running = new AbortController();
  const answer = h("div.answer", h("button", { onclick: () => running.abort() }, "Stop"));
  const printed = (output) => output && h("pre.output", output);
  transcript.append(h("div.entry", source(text), answer));
  if (transcript.children.length > KEPT_ENTRIES) transcript.firstChild.remove();
  await before;
  const started = performance.now();
  try {
    const { result, output } = await exchange("exec", [text, LABEL], running.signal);
    const took = duration((performance.now() - started) / 1000);
    const glances = await glanceAt(referencesIn(result));
    const code = glances.get(result?.["@ref"])?.source;
    replace(answer, printed(output), h("span.took", took),
      code ? source(code) : h("div.value", show(result, { glances })));
  } catch (error) {
    replace(answer, running.signal.aborted ? h("span.quiet", "Stopped.")
      : [printed(error.output), problem(error), caret(text, error)]);
  }
  input.scrollIntoView({ block: "nearest" });
}

async function complete() {
  const typed = input.value;
  const end = input.selectionStart;
  const words = /(?:\w+ )*\w*$/.exec(typed.slice(0, end))[0].split(" ");
  const prefix = words.pop();
  const names = await call("complete", words.length ? words : null, prefix).catch(() => []);
  if (input.value !== typed || names.length === 0) return;
  let common = names[0];
  while (!names.every((name) => name.startsWith(common))) common = common.slice(0, -1);
  input.setRangeText(common.slice(prefix.length), end, end, "end");
  replace(hints, names.length > 1 && names.slice(0, MOST_HINTS).join("  "),
    names.length > MOST_HINTS && `  … ${names.length - MOST_HINTS} more`);
}

function onKey(event) {
  const { value, selectionStart } = input;
  const [before, after] = [value.slice(0, selectionStart), value.slice(selectionStart)];
  replace(hints);
  if (event.isComposing || event.shiftKey) return;
  if (event.key === "Enter" && value.trim() && (event.ctrlKey || event.metaKey || !isOpen(value))) {
    recalled = history.push(value);
    setInput("");
    lastRun = run(value, lastRun);
  } else if (event.key === "ArrowUp" && !before.includes("\n") && recalled > 0) {
    setInput(history[--recalled]);
  } else if (event.key === "ArrowDown" && !after.includes("\n") && recalled < history.length) {
    setInput(history[++recalled] ?? "");
  } else if (event.key === "Tab" && /\w ?$/.test(before)) {
    complete();
  } else {
    return;
  }
  event.preventDefault();
}

export function consoleView() {
  queueMicrotask(() => input.focus());
  return [
    h("div.heading", h("h1", "Console"),
      h("span.quiet", "Each entry is one transaction in Lobby, and what it changes is stored.")),
    card(null, transcript, h("div.entry.prompt", input), hints),
    h("p.quiet", "Enter runs once the brackets close · Shift+Enter adds a line · Tab completes · ↑ recalls"),
  ];
}
