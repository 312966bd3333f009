/** The page's address, `#/view/step/step?name=value`, which holds all that says what is shown. */
import { computed, signal } from "@preact/signals";

export interface Route {
  view: string;
  path: readonly string[];
  params: URLSearchParams;
}

/** An array repeats its name. What is undefined is left out. */
export type Params = Record<string, string | number | readonly string[] | undefined>;

function decoded(step: string): string {
  try {
    return decodeURIComponent(step);
  } catch {
    return step;
  }
}

function routeOf(hash: string): Route {
  const [, path = "", query = ""] = /^#?\/?([^?]*)\??(.*)$/s.exec(hash) ?? [];
  const [view, ...steps] = path.split("/").map(decoded);
  return { view: view || "objects", path: steps, params: new URLSearchParams(query) };
}

const hash = signal(location.hash);
addEventListener("hashchange", () => {
  hash.value = location.hash;
});

export const route = computed(() => routeOf(hash.value));

/** The address's `asOf`, as it is written there. */
export const asOfText = computed(() => route.value.params.get("asOf") ?? undefined);

function address(view: string, path: readonly (string | number)[], base: URLSearchParams, params: Params): string {
  for (const [name, value] of Object.entries(params)) {
    base.delete(name);
    for (const each of [value ?? []].flat()) base.append(name, String(each));
  }
  const query = base.toString();
  return `#/${[view, ...path].map(encodeURIComponent).join("/")}${query && `?${query}`}`;
}

/** A view's address. It keeps the page's moment, unless `params` has `asOf`. */
export function href(view: string, path: readonly (string | number)[] = [], params: Params = {}): string {
  return address(view, path, new URLSearchParams(), { asOf: asOfText.value, ...params });
}

/** The present address, with these parameters changed. */
export function hrefWith(params: Params): string {
  const { view, path, params: present } = route.value;
  return address(view, path, new URLSearchParams(present), params);
}

/** With `replace`, Back skips the address that is left. */
export function navigate(to: string, { replace = false } = {}): void {
  if (replace) location.replace(to);
  else location.hash = to;
  hash.value = location.hash;
}
