/** Who the page acts for. The server decides all access; the page only leaves out what would be refused. */
import { effect, signal } from "@preact/signals";

import { connections, request } from "./connection";
import { asOf } from "./moment";

const ROLES = ["call", "read", "write", "admin"] as const;
export type Role = (typeof ROLES)[number];

export interface Login {
  /** Null on a server with no users. */
  user: string | null;
  role: Role;
}

export const login = signal<Login>();
export const loginError = signal<Error>();

effect(() => {
  if (connections.value === 0) return;
  request<Login>("whoami").then(
    (found) => {
      login.value = found;
    },
    (error: unknown) => {
      loginError.value = error as Error;
    },
  );
});

/** For what only reads, such as an admin's slow requests. */
export function hasRole(role: Role): boolean {
  return login.value !== undefined && ROLES.indexOf(login.value.role) >= ROLES.indexOf(role);
}

/** For what changes something. Nothing may while the page shows the past. */
export function mayChange(role: Role): boolean {
  return hasRole(role) && asOf.value === undefined;
}
