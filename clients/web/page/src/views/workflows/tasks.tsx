/** The unfinished tasks. */
import type { JSX } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";

import { useRested } from "../../data/costly";
import { useLive, useLoad, type Loaded } from "../../data/live";
import { hasRole, mayChange } from "../../data/rights";
import { counted } from "../../format";
import { href, hrefWith, navigate, route } from "../../router";
import { Dialog, openDialog, toast } from "../../ui/dialog";
import { Pager } from "../../ui/pager";
import { ParamInput } from "../../ui/param-input";
import { Await, Card } from "../../ui/parts";
import { Time } from "../../ui/time";
import { kindOf } from "../../values/text";
import { Value } from "../../values/value";
import { readingsOf } from "../tables/filters";
import { Arguments, Progress, Scrolling, State, TaskActions, Top, taskHref, type TaskRow } from "./parts";
import {
  FILTERS,
  countFailedAgain,
  filterOf,
  findMatches,
  findTasks,
  steerMatches,
  type Steering,
  type TaskFilter,
  type TaskPage,
} from "./task-search";

const PAGE_TASKS = 50;
const resets = { after: undefined };

/** It reads the address itself, which the click that opened it may just have changed by leaving a field. */
function SteerDialog({ action, close }: { action: Steering; close: () => void }): JSX.Element {
  const { params } = route.value;
  const found = useLoad(
    async (signal) => {
      const filter = await filterOf(params);
      return { filter, ids: await findMatches(filter, action, signal) };
    },
    FILTERS.map((name) => params.get(name)),
  );
  const [done, setDone] = useState<number>();
  const closing = useMemo(() => new AbortController(), []);
  useEffect(
    () => () => {
      closing.abort();
    },
    [],
  );
  const [verb, past] = action === "retry" ? ["Retry", "Retried"] : ["Cancel", "Cancelled"];
  const { filter = {}, ids = [] } = found.value ?? {};
  const [count, until] = [ids.length, ids.at(-1) ?? 0];
  const run = async (): Promise<void> => {
    const { count: steered, skipped } = await steerMatches(filter, action, until, closing.signal, setDone);
    const failed = action === "retry" ? (await countFailedAgain(filter, ids, closing.signal)) - skipped : 0;
    const sentences = [
      `${past} ${counted(steered, "task")}.`,
      skipped > 0 && `${counted(skipped, "task")} could not be.`,
      failed > 0 && `${counted(failed, "has", "have")} failed again.`,
    ];
    toast(sentences.filter(Boolean).join(" "));
  };
  return (
    <Dialog
      title={`${verb} all that match?`}
      close={close}
      action={{
        label: `${verb} ${counted(count, "task")}`,
        run,
        isDisabled: count === 0,
        isDangerous: action === "cancel",
      }}
    >
      <Await loaded={found}>
        {() => (
          <p>
            {action === "retry"
              ? "Each failed task that matches repeats the step that failed."
              : "Each task that matches stops where it waits, and its cleanups run. This cannot be undone."}
            {action === "cancel" && !("method" in filter) && " The timers of schedules are left alone."}
          </p>
        )}
      </Await>
      {done !== undefined && <Progress progress={{ done, total: count }} />}
    </Dialog>
  );
}

/** A watch keeps the first stretch of tasks current. If the matches lie further on, a search follows it. */
function useTasks(filter: TaskFilter | undefined, after: number | undefined): Loaded<TaskPage> {
  const first = useLive<TaskPage>(filter && ["tasks", { ...filter, after, limit: PAGE_TASKS }]);
  const isShort = first.value !== undefined && first.value.next !== null && first.value.rows.length < PAGE_TASKS;
  const whole = useRested(
    async (signal) => (filter && isShort ? findTasks(filter, after, PAGE_TASKS, signal) : undefined),
    [filter, after, isShort],
    isShort,
  );
  return isShort ? whole : first;
}

function Status({ task: { waitsFor, due, error, progress } }: { task: TaskRow }): JSX.Element {
  return (
    <div class="task-status">
      {error !== null && (
        <span class="task-error" title={error}>
          {error}
        </span>
      )}
      {waitsFor !== null && (
        <span>
          Waits for <Value value={waitsFor} isBrief />
        </span>
      )}
      {due && (
        <span>
          Due <Time date={due} />
        </span>
      )}
      {progress && <Progress progress={progress} />}
    </div>
  );
}

function NoTasks({ filter }: { filter: TaskFilter }): JSX.Element {
  const { params } = route.value;
  const id = /^@\d{1,15}$/.exec(params.get("text") ?? "")?.[0];
  const { argument } = filter;
  return (
    <div class="empty stack">
      <p>{Object.keys(filter).length === 0 ? "There are no unfinished tasks." : "No unfinished task matches this."}</p>
      {argument !== undefined && kindOf(argument) !== "text" && (
        <p>
          The argument was read as <Value value={argument} isBrief />.{" "}
          <a href={hrefWith({ argument: JSON.stringify(params.get("argument")) })}>Look for the text</a>
        </p>
      )}
      {id && (
        <p>
          Look for {id} as <a href={hrefWith({ text: undefined, receiver: id })}>a receiver</a>, as{" "}
          <a href={hrefWith({ text: undefined, argument: id })}>an argument</a>, or as{" "}
          <a href={taskHref(Number(id.slice(1)))}>a task</a>.
        </p>
      )}
      {Object.keys(filter).length > 0 && (
        <p>
          <a href={href("workflows")}>Show all tasks</a>
        </p>
      )}
    </div>
  );
}

function TaskTable({ rows }: { rows: readonly TaskRow[] }): JSX.Element {
  const isAdmin = hasRole("admin");
  return (
    <Scrolling label="Tasks">
      <thead>
        <tr>
          <th>Task</th>
          <th>State</th>
          {isAdmin && <th>Receiver</th>}
          <th>Call</th>
          <th>Status</th>
          {isAdmin && (
            <th>
              <span class="unseen">Actions</span>
            </th>
          )}
        </tr>
      </thead>
      <tbody>
        {rows.map((task) => (
          <tr key={task.ref.id}>
            <th scope="row" class="mono">
              {isAdmin ? <a href={taskHref(task.ref)}>@{task.ref.id}</a> : `@${task.ref.id}`}
            </th>
            <td>
              <State state={task.state} />
            </td>
            {isAdmin && (
              <td class="clipped">
                <Value value={task.receiver} isBrief />
              </td>
            )}
            <td class="mono clipped">
              <b>{task.method ?? "a script"}</b>
              {!!task.arguments?.length && (
                <>
                  (<Arguments values={task.arguments} />)
                </>
              )}
            </td>
            <td>
              <Status task={task} />
            </td>
            {isAdmin && (
              <td class="last-actions">
                <TaskActions task={task} isPlain />
              </td>
            )}
          </tr>
        ))}
      </tbody>
    </Scrolling>
  );
}

export function Tasks(): JSX.Element {
  const { params } = route.value;
  const parsed = useLoad(
    () => filterOf(params),
    FILTERS.map((name) => params.get(name)),
  );
  const filter = parsed.value;
  const loaded = useTasks(filter, params.has("after") ? Number(params.get("after")) : undefined);
  const rows = loaded.value?.rows ?? [];
  const steer = (action: Steering): void => {
    // What a field has refused is not in the address, so more tasks would match than it seems.
    const refused = document.querySelector<HTMLElement>(".params [aria-invalid=true]");
    if (refused !== null) refused.focus();
    else openDialog((close) => <SteerDialog action={action} close={close} />);
  };
  return (
    <>
      <Top tab="tasks">
        {mayChange("admin") && (
          <>
            <button
              aria-disabled={["ready", "waiting"].includes(params.get("state") ?? "")}
              onClick={() => {
                if ((params.get("state") ?? "failed") === "failed") steer("retry");
              }}
            >
              Retry all that match
            </button>
            <button
              onClick={() => {
                steer("cancel");
              }}
            >
              Cancel all that match
            </button>
          </>
        )}
      </Top>
      <div class="params">
        {hasRole("admin") && (
          <ParamInput param="text" label="Search" placeholder="Any text or number" resets={resets} />
        )}
        <label class="field param">
          <span class="quiet">State</span>
          <select
            value={params.get("state") ?? ""}
            onChange={(event) => {
              navigate(hrefWith({ ...resets, state: event.currentTarget.value || undefined }));
            }}
          >
            <option value="">any</option>
            {["ready", "waiting", "failed"].map((state) => (
              <option value={state}>{state}</option>
            ))}
          </select>
        </label>
        <ParamInput param="method" label="Method" resets={resets} />
        {hasRole("admin") && (
          <ParamInput param="receiver" label="Receiver" placeholder="@1043 or orders/o:17" resets={resets} />
        )}
        {hasRole("admin") && (
          <ParamInput
            param="argument"
            label="Argument"
            placeholder='ada, 42, "42", @1043'
            check={readingsOf}
            resets={resets}
          />
        )}
      </div>
      <Card>
        <Await loaded={parsed.error ? { error: parsed.error } : loaded}>
          {({ next }) => (
            <>
              {rows.length === 0 ? <NoTasks filter={filter ?? {}} /> : <TaskTable rows={rows} />}
              <Pager next={next}>Oldest first</Pager>
            </>
          )}
        </Await>
      </Card>
    </>
  );
}
