/** The parts that every view is made of. */
import type { ComponentChildren, JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { SlotDBError } from "slotdb/errors";

import type { Loaded } from "../data/live";
import { Icon, type IconName } from "./icon";

interface Parent {
  children?: ComponentChildren;
}

/** A view's one heading, which also names the tab. The children are its actions. */
export function Heading({
  title,
  detail,
  children,
}: Parent & { title: string; detail?: ComponentChildren }): JSX.Element {
  useEffect(() => {
    document.title = `${title} · SlotDB`;
  }, [title]);
  return (
    <div class="heading">
      <div>
        <h1>{title}</h1>
        {detail && <div class="detail">{detail}</div>}
      </div>
      <div class="actions">{children}</div>
    </div>
  );
}

/** Its content reaches the edges, as a table should. Put anything else in a `div.body`. */
export function Card({
  title,
  detail,
  actions,
  children,
}: Parent & { title?: ComponentChildren; detail?: ComponentChildren; actions?: ComponentChildren }): JSX.Element {
  return (
    <section class="card">
      {title && (
        <div class="card-head">
          <h2>{title}</h2>
          <span class="quiet">{detail}</span>
          <div class="actions">{actions}</div>
        </div>
      )}
      {children}
    </section>
  );
}

export function Empty({ children }: Parent): JSX.Element {
  return <p class="empty">{children}</p>;
}

export function Problem({ error, id }: { error: Error | undefined; id?: string }): JSX.Element | null {
  if (error === undefined) return null;
  return (
    <div class="problem" role="alert" id={id}>
      <Icon name="warning" />
      <span>{error.message}</span>
      {error instanceof SlotDBError && <code>{error.code}</code>}
    </div>
  );
}

/** Draws loaded data, below its error if it has one. */
export function Await<T>({
  loaded,
  children,
}: {
  loaded: Loaded<T>;
  children: (value: T) => ComponentChildren;
}): JSX.Element {
  const { value, error } = loaded;
  return (
    <>
      <Problem error={error} />
      {value !== undefined ? children(value) : error === undefined && <p class="empty loading">Loading…</p>}
    </>
  );
}

export function Tabs({
  label,
  tabs,
}: {
  label: string;
  tabs: readonly { title: ComponentChildren; href: string; isCurrent: boolean }[];
}): JSX.Element {
  return (
    <nav class="tabs" aria-label={label}>
      {tabs.map((tab) => (
        <a href={tab.href} aria-current={tab.isCurrent ? "page" : undefined}>
          {tab.title}
        </a>
      ))}
    </nav>
  );
}

export function IconButton({
  icon,
  label,
  onClick,
}: {
  icon: IconName;
  label: string;
  onClick: () => void;
}): JSX.Element {
  return (
    <button type="button" class="plain" aria-label={label} title={label} onClick={onClick}>
      <Icon name={icon} />
    </button>
  );
}

export interface Action {
  isBusy: boolean;
  error: Error | undefined;
  /** Does nothing while earlier work is under way. */
  run: (work: () => unknown) => void;
}

/** The state of what a button starts. Mark the button with `aria-disabled`, since `disabled` would drop the focus. */
export function useAction(): Action {
  const [state, setState] = useState<{ isBusy: boolean; error?: Error }>({ isBusy: false });
  const run = (work: () => unknown): void => {
    if (state.isBusy) return;
    setState({ isBusy: true });
    Promise.resolve()
      .then(work)
      .then(
        () => {
          setState({ isBusy: false });
        },
        (error: unknown) => {
          setState({ isBusy: false, error: error as Error });
        },
      );
  };
  return { isBusy: state.isBusy, error: state.error, run };
}
