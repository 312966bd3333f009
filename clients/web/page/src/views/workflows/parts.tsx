/** What the views of tasks, queues and schedules share. */
import type { ComponentChildren, JSX } from "preact";
import type { Ref } from "slotdb/wire";

import { request } from "../../data/connection";
import { mayChange } from "../../data/rights";
import { count } from "../../format";
import { href } from "../../router";
import { confirm, toast } from "../../ui/dialog";
import { Heading, Tabs } from "../../ui/parts";
import { Value } from "../../values/value";

export interface TaskRow {
  ref: Ref;
  state: string;
  method: string | null;
  waitsFor: unknown;
  due: Date | null;
  error: string | null;
  progress: { done: number; total: number } | null;
  /** Only an admin gets these two. */
  receiver?: unknown;
  arguments?: readonly unknown[];
}

const TONES: Partial<Record<string, string>> = {
  ready: "accent",
  running: "accent",
  waiting: "warn",
  failed: "bad",
  done: "good",
};

export function taskHref(task: Ref | number): string {
  return href("workflows", ["task", typeof task === "number" ? task : task.id]);
}

export function State({ state }: { state: string }): JSX.Element {
  return <span class={`badge ${TONES[state] ?? ""}`}>{state}</span>;
}

export function Progress({ progress: { done, total } }: { progress: NonNullable<TaskRow["progress"]> }): JSX.Element {
  return (
    <label class="task-progress">
      <progress value={done} max={total || 1} />
      {count(done)} of {count(total)}
    </label>
  );
}

export function Arguments({ values }: { values: readonly unknown[] }): JSX.Element {
  return (
    <>
      {values.map((value, at) => (
        <>
          {at > 0 && ", "}
          <Value value={value} isBrief />
        </>
      ))}
    </>
  );
}

export function Top({ tab, children }: { tab: string; children?: ComponentChildren }): JSX.Element {
  const tabs = [
    ["tasks", "Tasks"],
    ["queues", "Queues"],
    ["schedules", "Schedules"],
  ];
  return (
    <>
      <Heading title="Workflows">{children}</Heading>
      <Tabs
        label="Workflows"
        tabs={tabs.map(([name, title]) => ({ title, href: href("workflows", [name]), isCurrent: name === tab }))}
      />
    </>
  );
}

/** With `stacks`, a narrow window has each row as a block, with each cell under its `data-label`. */
export function Scrolling({
  label,
  stacks,
  children,
}: {
  label: string;
  stacks?: boolean;
  children: ComponentChildren;
}): JSX.Element {
  return (
    <div class={stacks ? "scrolls listing stacks" : "scrolls listing"} tabIndex={0} role="region" aria-label={label}>
      <table>{children}</table>
    </div>
  );
}

export function TaskActions({
  task: { ref, state, method },
  isPlain,
  what,
}: {
  task: Pick<TaskRow, "ref" | "state" | "method">;
  isPlain?: boolean;
  /** Follows each verb, where other actions stand near. */
  what?: string;
}): JSX.Element | null {
  if (!mayChange("admin") || !["ready", "waiting", "failed"].includes(state)) return null;
  const ask = (action: "retry" | "cancel", verb: string, body: string): void => {
    confirm(`${verb} task @${ref.id}?`, <p>{body}</p>, {
      label: `${verb} the task`,
      isDangerous: action === "cancel",
      run: async () => {
        await request("task", [ref, action]);
        toast(`Task @${ref.id} was ${action === "retry" ? "retried" : "cancelled"}.`);
      },
    });
  };
  const cancelling =
    method === "keepSchedule"
      ? "This is a schedule's timer. The schedule then has no more runs."
      : "It stops where it waits, and its cleanups run. What it has done stays. This cannot be undone.";
  return (
    <>
      {state === "failed" && (
        <button
          class={isPlain ? "plain" : "primary"}
          aria-label={`Retry ${what ? `${what}, ` : ""}task @${ref.id}`}
          onClick={() => {
            ask("retry", "Retry", "It repeats the step that failed, from where it last waited.");
          }}
        >
          Retry{what && ` ${what}`}
        </button>
      )}
      <button
        class={isPlain ? "plain" : undefined}
        aria-label={`Cancel ${what ? `${what}, ` : ""}task @${ref.id}`}
        onClick={() => {
          ask("cancel", "Cancel", cancelling);
        }}
      >
        Cancel{what && ` ${what}`}
      </button>
    </>
  );
}
