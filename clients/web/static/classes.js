// The classes, and a table of one's instances with filters.
import { call, glanceAt, idOf, parse } from "./api.js";
import { card, empty, h, link, live, pager, problem, replace, table } from "./dom.js";
import { count, referencesIn, show } from "./values.js";

const PAGE_SIZE = 50;
const MOST_GLANCES = 200;
const OPERATORS = ["==", "!=", "<", "<=", ">", ">=", "prefix", "in"];

function slotNames({ slots }) {
  return slots.map((slot) => slot.name);
}

function indexNames({ indexes }) {
  return indexes.map((index) => index.name.replaceAll(",", " + ") + (index.unique ? " (unique)" : ""));
}

/** What was typed into a filter. Quotes make anything text. `type` is the slot's declared one. */
function valueOf(typed, operator, type) {
  const text = typed.trim();
  if (operator === "in") {
    return (text.match(/\s*"(?:\\.|[^"\\])*"\s*|[^,]+/g) ?? []).map((part) => valueOf(part, "==", type));
  }
  const [, digits, isMarked] = /^(-?\d+(?:\.\d+)?)( asDecimal)?$/.exec(text) ?? [];
  if (digits && (isMarked || type === "Decimal")) return { "@decimal": digits };
  if (/^".*"$/.test(text)) return parse(text);
  if (operator === "prefix") return text;
  if (text === "nil") return null;
  if (/^@\d+$/.test(text)) return { "@ref": Number(text.slice(1)) };
  if (/^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?)?$/.test(text)) {
    return { "@date": `${text.replace(" ", "T")}${"T00:00:00".slice(text.length - 10)}Z` };
  }
  return /^(true|false|-?(0|[1-9]\d*)(\.\d+)?)$/.test(text) ? parse(text) : text;
}

function filterBar(state, found) {
  const go = (where) => link("classes", { ...state, where, after: undefined });
  const where = state.where ?? [];
  const choice = (label, options) =>
    h("select", { "aria-label": label }, options.map((value) => h("option", { value }, value)));
  const [slot, operator] = [choice("Slot", slotNames(found)), choice("Operator", OPERATORS)];
  const value = h("input", { "aria-label": "Value", "placeholder": "text, 42, \"42\", nil, @17 or 2025-01-31" });
  const add = (event) => {
    event.preventDefault();
    try {
      const type = found.slots.find(({ name }) => name === slot.value)?.ofType;
      location.hash = go([...where, [slot.value, operator.value, valueOf(value.value, operator.value, type)]]);
    } catch {
      value.setCustomValidity("Inside quotes, write \\\" for a quote and \\\\ for a backslash.");
      value.reportValidity();
    }
  };
  value.addEventListener("input", () => value.setCustomValidity(""));
  return h("form.filters", { onsubmit: add }, slot, operator, value, h("button", "Add filter"),
    where.map((filter) => h("span.chip", `${filter[0]} ${filter[1]} `, show(filter[2]),
      h("a", { "href": go(where.filter((other) => other !== filter)), "aria-label": "Remove this filter" }, "×"))));
}

function instances(state, target, slots, signal) {
  const { name, where, order, descending, after } = state;
  const load = async () => {
    const options = { where, order, descending, after, select: slots, limit: PAGE_SIZE };
    const [page] = await call("txn", [["query", target, options]], { refs: true });
    const inCells = page.rows.flatMap((row) => slots.flatMap((slot) => referencesIn(row[slot])));
    return { ...page, glances: await glanceAt(inCells.slice(0, MOST_GLANCES)) };
  };
  const heading = (slot) => h("th", { "aria-sort": order === slot && (descending ? "descending" : "ascending") },
    h("a", { href: link("classes", { name, where, order: slot, descending: order === slot && !descending }) }, slot));
  return live(signal, load, ({ rows, next, glances }) => [
    card(null, table(["", ...slots.map(heading)], rows.map((row) => h("tr",
      h("td.value", show(row["@ref"])),
      slots.map((slot) => h("td.value.cell", Object.hasOwn(row, slot) ? show(row[slot], { glances, brief: true })
        : h("span.quiet", { title: "Unbound" }, "–")))))),
    rows.length === 0 && empty(where?.length ? "No instance matches these filters." : `${name} has no instances.`)),
    pager("classes", state, next),
  ]);
}

async function fillClass(element, state, signal) {
  const found = (await call("classes")).find(({ name }) => name === state.name);
  if (found === undefined) throw new Error(`There is no class called ${state.name}.`);
  const indexes = indexNames(found);
  replace(element,
    h("nav.trail", h("a", { href: link("classes") }, "Classes"), h("span.separator", "›"), found.name),
    h("div.heading", h("h1", found.name),
      h("span.quiet", `${count(found.count)} instances · version ${found.version}`,
        indexes.length > 0 && ` · indexed by ${indexes.join(", ")}`),
      h("a.button", { href: link("objects", { id: idOf(found.ref) }) }, "Methods")),
    filterBar(state, found),
    instances(state, found.ref, slotNames(found), signal));
}

export function classesView(state, signal) {
  if (state.name !== undefined) {
    const element = h("div");
    fillClass(element, state, signal).catch((error) => replace(element, problem(error)));
    return element;
  }
  return [h("div.heading", h("h1", "Classes")), live(signal, () => call("classes"), (classes) => card(null,
    classes.length === 0 ? empty("There are no classes yet. ", h("code", "Class define"), " or ",
      h("code", "slotdb import"), " makes one.")
      : table(["Class", h("th.amount", "Instances"), h("th.amount", "Version"), "Slots", "Indexes"],
        classes.map((found) => h("tr",
          h("th.name", h("a", { href: link("classes", { name: found.name }) }, found.name)),
          h("td.amount", count(found.count)), h("td.amount", found.version),
          h("td", slotNames(found).join(", ")), h("td", indexNames(found).join(", ")))))))];
}
