// One object: its slots, items and methods, live, with a picture of its neighbours.
import { call, glanceAt, idOf, ref, stringify } from "./api.js";
import { card, empty, h, link, live, pager, problem, replace, table } from "./dom.js";
import { MOST_NEIGHBOURS, graph } from "./graph.js";
import { count, cut, gist, nameOf, scalar, show, source } from "./values.js";

const PAGE_SIZE = 100;
const LONGEST_TRAIL = 8;

/** The objects in a short List, which the picture shows in the List's place. */
function membersOf(glance) {
  return glance?.items?.length === glance?.size && glance?.items?.every(idOf) ? glance.items : [];
}

/** `trail` is the way here, as pairs of a label and an id. `start` is the offset of a List's page. */
async function load({ id, path, after }) {
  const options = { limit: PAGE_SIZE, after };
  const object = await call("inspect", id === undefined ? path ?? null : ref(id), options);
  const glances = await glanceAt([...object.protos, ...Object.values(object.slots), ...(object.items ?? []).flat()]);
  const members = Object.values(object.slots).flatMap((value) => membersOf(glances.get(idOf(value))));
  for (const [found, glance] of await glanceAt(members.slice(0, MOST_NEIGHBOURS))) glances.set(found, glance);
  const protos = object.protos.map((proto) => ({ id: idOf(proto), direct: true }));
  for (let last = protos.length === 1 && protos[0].id; last && protos.length < 3;) {
    const [next] = glances.get(last)?.type === "Object" ? [] : glances.get(last)?.protos ?? [];
    last = idOf(next);
    if (last === undefined) break;
    for (const [found, glance] of await glanceAt([next])) glances.set(found, glance);
    protos.push({ id: last, direct: false });
  }
  const inherited = await Promise.all(protos.map(({ id: proto }) => methodsOf(proto)));
  return { object, glances, protos, inherited: inherited.filter(({ methods }) => methods.length > 0) };
}

/** The methods of a proto that users wrote; the library's protos have too many to show. */
async function methodsOf(id) {
  const { type, slots, types } = await call("inspect", ref(id), { limit: PAGE_SIZE });
  if (Object.values(types).includes("CFunction")) return { methods: [] };
  const methods = Object.entries(slots).filter(([, value]) => types[idOf(value)] === "Block");
  const glances = await glanceAt(methods.map(([, value]) => value));
  return { id, type, methods: methods.map(([name, value]) => [name, glances.get(idOf(value))?.source ?? ""]) };
}

function labelOf(step) {
  return typeof step === "string" ? step : scalar(step)?.[1] ?? stringify(step);
}

class Drawing {
  constructor(state, loaded, before) {
    const { object } = Object.assign(this, { state, before }, loaded);
    this.isRoot = state.id === undefined && state.path === undefined;
    const typed = (state.path ?? [ref(state.id)]).map((step) => idOf(step) ? `@${idOf(step)}` : step).join("/");
    this.trail = state.trail ?? (this.isRoot ? [] : [[typed, object.id]]);
    this.values = new Map();
    this.slots = Object.entries(object.slots).sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
    this.items = (object.items ?? []).map((item, index) =>
      Array.isArray(item) ? item : [(state.start ?? 0) + index, item]);
  }

  hrefOf(step, id) {
    const seen = this.trail.findIndex(([, passed]) => passed === id);
    const trail = seen >= 0 ? this.trail.slice(0, seen + 1) : [...this.trail, [cut(labelOf(step), 40), id]];
    return link("objects", { id, trail: trail.slice(-LONGEST_TRAIL) });
  }

  isMethod(value) {
    return this.glances.get(idOf(value))?.source !== undefined;
  }

  row(kind, step, value) {
    const [place, now, id] = [`${kind} ${labelOf(step)}`, stringify(value), idOf(value)];
    const changed = this.before !== undefined && this.before.get(place) !== now;
    const dirty = kind === "slot" && this.object.dirty.includes(step);
    this.values.set(place, now);
    const context = { types: this.object.types, glances: this.glances, href: id && this.hrefOf(step, id) };
    return h(`tr.${changed ? "changed" : ""}`,
      h(`th.name.${typeof step === "number" ? "position" : ""}`, { scope: "row" }, cut(labelOf(step), 200),
        dirty && h("span.dirty", { title: "Logged, and not yet swept into LMDB" })),
      h("td.value", show(value, context)));
  }

  heading() {
    const { object } = this;
    const crumbs = this.trail.map(([label, id], index) => [h("span.separator", "›"),
      h("a", { href: link("objects", { id, trail: this.trail.slice(0, index + 1) }) }, label)]);
    const name = this.isRoot ? undefined : nameOf(object);
    return [
      h("nav.trail", { "aria-label": "Path" }, h("a", { href: link("objects") }, "Lobby"), crumbs),
      h("div.heading", h("h1", this.isRoot ? "Lobby" : cut(name ?? object.type, 80)),
        h("span.quiet", name !== undefined && `${object.type} `, object.id !== null && `@${object.id}`)),
    ];
  }

  contents() {
    const { object, state } = this;
    const data = this.slots.filter(([, value]) => !this.isMethod(value));
    const methods = this.slots.filter(([, value]) => this.isMethod(value));
    const isPlain = object.value === undefined && object.source === undefined && object.items === undefined;
    const start = (state.start ?? 0) + this.items.length;
    return [
      object.value !== undefined && card("Value", h("div.body.value", show(object.value))),
      object.source !== undefined && card(
        ["Source", object.label !== undefined && h("small", `${object.label}:${object.line}`)], source(object.source)),
      object.items !== undefined && card(["Items", h("small", count(object.size))],
        object.size ? table(null, this.items.map((item) => this.row("item", ...item))) : empty("It is empty.")),
      data.length > 0 && card("Slots", table(null, data.map((slot) => this.row("slot", ...slot)))),
      isPlain && this.slots.length === 0 && card("Slots", empty("It has no slots of its own.")),
      methods.length > 0 && card("Methods", methods.map(([name, value]) =>
        h("div.method", h("a", { href: this.hrefOf(name, idOf(value)) }, name),
          source(this.glances.get(idOf(value)).source)))),
      pager("objects", state, object.next, { start }),
      this.inherited.map(({ id, type, methods: theirs }) =>
        card(["Methods from", h("a", { href: this.hrefOf("proto", id) }, type)],
          theirs.filter(([name]) => !Object.hasOwn(object.slots, name))
            .map(([name, code]) => h("div.method", h("span", name), source(code))))),
    ];
  }

  node(id, step) {
    const glance = this.glances.get(id);
    const type = glance?.type ?? this.object.types[id] ?? "Object";
    const name = nameOf(glance);
    const size = glance?.size ? ` · ${gist(glance).split(":")[0]}` : "";
    const caption = name === undefined ? `@${id}${size}` : `${type} @${id}`;
    return { title: name ?? type, caption, step: labelOf(step), href: this.hrefOf(step, id) };
  }

  picture() {
    const { object } = this;
    const neighbours = [...this.items, ...this.slots]
      .filter(([, value]) => idOf(value) !== undefined && idOf(value) !== object.id && !this.isMethod(value))
      .flatMap(([step, value]) => {
        const members = this.items.length ? [] : membersOf(this.glances.get(idOf(value)));
        return members.length ? members.map((member, index) => [`${step}/${index}`, member]) : [[step, value]];
      })
      .map(([step, value]) => this.node(idOf(value), step));
    const protos = this.protos.map(({ id, direct }) => ({ ...this.node(id, "proto"), direct }));
    const self = { title: this.isRoot ? "Lobby" : nameOf(object) ?? object.type, caption: `@${object.id}` };
    return card("Protos and neighbours", h("div.body", graph(self, protos, neighbours)));
  }
}

/** The server may have to search the whole database, so this is asked only on demand. */
function whyAlive() {
  const body = h("div.body");
  const element = card("What keeps it alive", body);
  const ask = async (id) => {
    replace(body, h("span.quiet", "Searching…"));
    try {
      const { root, path } = await call("why", ref(id));
      replace(body, root === null ? "Nothing: it will be freed after its grace." : h("div.value", h("b", root),
        path.map((hop) => [h("span.separator", "›"), hop.step !== null && `${labelOf(hop.step)} `,
          show(ref(hop.id), { types: { [hop.id]: hop.type } })])));
    } catch (error) {
      replace(body, problem(error));
    }
  };
  return (id) => {
    if (!body.hasChildNodes()) body.append(h("button", { onclick: () => ask(id) }, "Find a path from a root"));
    return element;
  };
}

export function objectView(state, signal) {
  const why = whyAlive();
  let before;
  return live(signal, () => load(state), (data) => {
    const drawing = new Drawing(state, data, before);
    const { id } = data.object;
    before = drawing.values;
    return [drawing.heading(), h("div.columns", h("div", drawing.contents()),
      id !== null && h("aside", drawing.picture(), !drawing.isRoot && why(id)))];
  });
}
