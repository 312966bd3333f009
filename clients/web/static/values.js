// How values, source and quantities look.
import { idOf } from "./api.js";
import { h, link } from "./dom.js";

const LONGEST_TEXT = 400;
const MOST_ITEMS = 200;
const NAMING_SLOTS = ["name", "title", "label"];
const TOKENS = new RegExp([
  /(?<comment>(?:\/\/|#).*|\/\*[^]*?\*\/)/,
  /(?<text>"""[^]*?"""|"(?:\\.|[^"\\])*")/,
  /(?<number>\b\d[\w.]*)/,
  /(?<keyword>\b(?:method|block|if|while|for|loop|return|self|nil|true|false|try|catch|raise|wait|await|atomic)\b)/,
  /(?<type>\b[A-Z]\w*)/,
  /\w+|[^]/,
].map(({ source }) => source).join("|"), "g");

export function cut(text, length) {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}

export function count(number) {
  return number.toLocaleString("en", { maximumFractionDigits: number < 10 ? 1 : 0 });
}

export function bytes(number) {
  const power = Math.min(Math.floor(Math.log2(Math.max(number, 1)) / 10), 4);
  return `${count(number / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"], [1e-3, "ms"], [1e-6, "µs"]];
  const [size, unit] = units.find(([least]) => seconds >= least) ?? units.at(-1);
  return `${count(seconds / size)} ${unit}`;
}

/** Io source, coloured. */
export function source(text) {
  return h("pre.source", [...text.matchAll(TOKENS)].map(({ 0: token, groups }) => {
    const kind = Object.keys(groups).find((name) => groups[name] !== undefined);
    return kind ? h(`span.${kind}`, token) : token;
  }));
}

function tagged(value, tag) {
  return value !== null && typeof value === "object" && Object.keys(value).length === 1 ? value[tag] : undefined;
}

/** The kind and the text of a value that holds no others. */
export function scalar(value, length = LONGEST_TEXT) {
  if (value === null || typeof value === "boolean") return ["keyword", String(value ?? "nil")];
  if (typeof value === "string") return ["text", JSON.stringify(cut(value, length))];
  if (typeof value !== "object") return ["number", String(value)];
  const [date, float, decimal, base64] = ["@date", "@float", "@decimal", "@bytes"].map((tag) => tagged(value, tag));
  if (typeof date === "string") return ["date", date.replace("T", " ").replace(/(\.\d+)?Z$/, " UTC")];
  if (typeof float === "string") return ["number", float];
  if (typeof decimal === "string") return ["number", decimal];
  if (typeof base64 !== "string") return undefined;
  return ["date", `bytes (${bytes(Math.floor(base64.replace(/=+$/, "").length * 0.75))})`];
}

/** What an object is called, if one of its slots says. */
export function nameOf(description) {
  return NAMING_SLOTS.map((slot) => description?.slots[slot]).find((name) => typeof name === "string");
}

/** A line on what is inside an object. */
export function gist(description) {
  if (description === undefined || description.source !== undefined) return "";
  const brief = (value) => scalar(value, 24)?.[1];
  if (description.items !== undefined) {
    const { items, size } = description;
    const shown = items.map((item) => brief(Array.isArray(item) ? item[0] : item)).filter(Boolean);
    const noun = size === 1 ? "item" : "items";
    return `${count(size)} ${noun}${shown.length ? `: ${shown.join(", ")}${size > shown.length ? ", …" : ""}` : ""}`;
  }
  const slots = Object.entries(description.slots).filter(([name, value]) => name !== "type" && brief(value));
  slots.sort(([a], [b]) => NAMING_SLOTS.includes(b) - NAMING_SLOTS.includes(a));
  return slots.map(([name, value]) => `${name}: ${brief(value)}`).join(", ");
}

/**
 * Any value. `context` may have `types` and `glances`, which describe references by id, and `href`, where a
 * reference leads.
 */
export function show(value, context = {}) {
  const [kind, text] = scalar(value) ?? [];
  if (kind !== undefined) return showScalar(value, kind, text);
  const id = idOf(value);
  if (id !== undefined) {
    const glance = context.glances?.get(id);
    const type = glance?.type ?? context.types?.[id] ?? "";
    return h("span.reference",
      h("a.ref", { href: context.href ?? link("objects", { id }) }, type, h("small", `${type && " "}@${id}`)),
      context.brief ? h("span.gist", nameOf(glance) ?? glance?.size) : h("span.gist", gist(glance)));
  }
  const inner = { ...context, brief: true, href: undefined };
  const [open, close, items] = Array.isArray(value) ? ["list(", ")", value.map((item) => [item])]
    : ["{", "}", Array.isArray(tagged(value, "@map")) ? value["@map"] : Object.entries(value)];
  const shown = items.slice(0, MOST_ITEMS).map((parts, index) =>
    [index > 0 && ", ", [parts].flat().map((part, position) => [position > 0 && ": ", show(part, inner)])]);
  return h("span.nested", open, shown, items.length > MOST_ITEMS && `, … ${count(items.length - MOST_ITEMS)} more`,
    close);
}

function showScalar(value, kind, text) {
  const element = h(`span.${kind}`, { title: value?.["@date"] ?? (value?.["@decimal"] && "Decimal") }, text);
  if (typeof value === "string" && value.length > LONGEST_TEXT) {
    element.append(h("button.more", { onclick: () => element.replaceChildren(value) },
      `all ${count(value.length)} characters`));
  }
  return element;
}

/** The references inside a value, as far as `show` shows them. */
export function referencesIn(value) {
  if (idOf(value) !== undefined) return [value];
  if (value === null || typeof value !== "object") return [];
  return Object.values(value).slice(0, MOST_ITEMS).flatMap(referencesIn);
}
