// Builds the page from nodes alone. Nothing is ever parsed as HTML, so stored text stays text.
import { follow, stringify } from "./api.js";

function fill(element, parts) {
  for (const part of parts.flat(Infinity)) {
    if (part === undefined || part === null || part === false) continue;
    if (part instanceof Node || typeof part !== "object") {
      element.append(part);
      continue;
    }
    for (const [name, value] of Object.entries(part)) {
      if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
      else if (value !== undefined && value !== false) element.setAttribute(name, value);
    }
  }
  return element;
}

function named(namespace, description, parts) {
  const [tag, ...classes] = description.split(".");
  const element = document.createElementNS(namespace, tag);
  element.classList.add(...classes.filter(Boolean));
  return fill(element, parts);
}

/** `h("a.quiet", {href}, "text")`: an object among the parts holds attributes and listeners. */
export function h(description, ...parts) {
  return named("http://www.w3.org/1999/xhtml", description, parts);
}

export function svg(description, ...parts) {
  return named("http://www.w3.org/2000/svg", description, parts);
}

export function replace(element, ...parts) {
  element.replaceChildren();
  return fill(element, parts);
}

/** The address of a view. All of a view's state is in it, so Back and reloading work. */
export function link(view, state = {}) {
  const given = Object.values(state).some((value) => value !== undefined);
  return given ? `#${view}/${encodeURIComponent(stringify(state))}` : `#${view}`;
}

export function card(title, ...parts) {
  return h("section.card", title && h("h2", title), parts);
}

export function table(headings, rows) {
  return h("div.scroll", h("table",
    headings && h("thead", h("tr", headings.map((heading) => heading.tagName === "TH" ? heading : h("th", heading)))),
    h("tbody", rows)));
}

export function empty(...parts) {
  return h("p.empty", parts);
}

export function problem(error) {
  const { code = "error", stack = [] } = error.details ?? {};
  return h("div.problem", { role: "alert" }, h("b", code), " ", error.message,
    stack.map(({ label, line, method, source }) =>
      h("div.place", `at ${label}:${line} ${method ?? ""}${source ? `: ${source}` : ""}`)));
}

/** Links to the first and the next page of a view whose state has `after`. `onward` adds to the next's state. */
export function pager(view, state, next, onward = {}) {
  const first = link(view, { ...state, after: undefined, start: undefined });
  return (state.after !== undefined || next !== null) && h("div.pager",
    state.after !== undefined && h("a.button", { href: first }, "First page"),
    next !== null && h("a.button", { href: link(view, { ...state, ...onward, after: next }) }, "Next page"));
}

/** An element that shows `draw(data)` for the latest data. An error shows above what was last drawn. */
export function live(signal, load, draw) {
  const [trouble, content] = [h("div"), h("div")];
  follow(signal, load, (data) => {
    const scrolled = [...content.querySelectorAll(".scroll")].map((part) => part.scrollLeft);
    replace(trouble);
    replace(content, draw(data));
    content.querySelectorAll(".scroll").forEach((part, index) => { part.scrollLeft = scrolled[index] ?? 0; });
  }, (error) => replace(trouble, problem(error)));
  return h("div", trouble, content);
}
