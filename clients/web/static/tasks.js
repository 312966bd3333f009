// Durable tasks: a list by state, and one task with its stack.
import { call, glanceAt, idOf, ref, stringify } from "./api.js";
import { card, empty, h, link, live, pager, problem, replace, table } from "./dom.js";
import { referencesIn, show } from "./values.js";

const PAGE_SIZE = 50;
const UNFINISHED = ["ready", "waiting", "failed"];

function badge(state) {
  return h(`span.badge.${state}`, state);
}

function plain(value, glances) {
  if (value === null) return "";
  return typeof value === "string" ? value : show(value, { glances });
}

function progressOf({ progress }) {
  if (!progress) return null;
  const [done, total] = [Number(progress.done), Number(progress.total)];
  return [h("progress", { value: done, max: total || 1 }), ` ${done.toLocaleString()} of ${total.toLocaleString()}`];
}

async function withGlances(request) {
  const data = await request;
  return { data, glances: await glanceAt(referencesIn(data)) };
}

const COLUMNS = ["Task", "State", "Receiver", "Method", "Arguments", "Waits for", "Due", "Progress", "Error"];

function list(state, signal) {
  const tab = (name) => h("a", { "href": link("tasks", { state: name }), "aria-current": state.state === name },
    name ?? "all");
  const load = () => withGlances(call("tasks", { state: state.state, after: state.after, limit: PAGE_SIZE }));
  return [
    h("div.heading", h("h1", "Tasks"), h("nav.tabs", { "aria-label": "States" }, [undefined, ...UNFINISHED].map(tab))),
    live(signal, load, ({ data: { rows, next }, glances }) => [
      card(null, rows.length === 0 ? empty(`There are no ${state.state ?? "unfinished"} tasks.`)
        : table(COLUMNS, rows.map((row) => h("tr",
          h("td.value",
            h("a.ref", { href: link("tasks", { id: idOf(row.ref) }) }, "Task ", h("small", `@${idOf(row.ref)}`))),
          h("td", badge(row.state)),
          [row.receiver ?? null, row.method].map((value) => h("td.value", plain(value, glances))),
          h("td.value", (row.arguments ?? []).map((value, index) => [index > 0 ? ", " : "", plain(value, glances)])),
          [row.waitsFor, row.due].map((value) => h("td.value", plain(value, glances))),
          h("td", progressOf(row)),
          h("td.failure", plain(row.error)))))),
      pager("tasks", state, next),
    ]),
  ];
}

/** Frames within one call of a method share its locals, so only the outermost of them shows the locals. */
function frame({ method, label, line, message, locals }, outer, glances) {
  const shared = outer?.method === method && stringify(outer.locals) === stringify(locals);
  return h("div.frame",
    h("div.where", h("b", method || "(top level)"), " at ", h("code", message), h("span.quiet", ` ${label}:${line}`)),
    !shared && table(null, Object.entries(locals).map(([name, value]) =>
      h("tr", h("th.name", name), h("td.value", show(value, { glances }))))));
}

function one({ id }, signal) {
  const trouble = h("div");
  const act = (action) =>
    call("task", ref(id), action).then(() => replace(trouble), (error) => replace(trouble, problem(error)));
  const cancel = () => confirm("Cancel this task? That cannot be undone.") && act("cancel");
  return live(signal, () => withGlances(call("task", ref(id), "show")), ({ data: task, glances }) => {
    const facts = [["Method", task.method], ["Receiver", task.receiver], ["Waits for", task.waitsFor],
      ["Due", task.due], ["Result", task.result]].filter(([, value]) => value !== null);
    return [
      h("nav.trail", h("a", { href: link("tasks") }, "Tasks"), h("span.separator", "›"), `@${id}`),
      h("div.heading", h("h1", `Task @${id}`), badge(task.state),
        task.state === "failed" && h("button", { onclick: () => act("retry") }, "Retry"),
        UNFINISHED.includes(task.state) && h("button", { onclick: cancel }, "Cancel task")),
      trouble,
      task.error && problem({ message: task.error, details: { stack: task.errorStack } }),
      task.progress && card("Progress", h("p", progressOf(task))),
      card(null, table(null, facts.map(([name, value]) =>
        h("tr", h("th.name", name), h("td.value", plain(value, glances)))))),
      task.stack.length > 0 && card("Stack, innermost first",
        task.stack.map((each, index) => frame(each, task.stack[index + 1], glances))),
    ];
  });
}

export function tasksView(state, signal) {
  return state.id === undefined ? list(state, signal) : one(state, signal);
}
