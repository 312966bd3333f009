/** One task, with its stack. */
import type { ComponentChildren, JSX } from "preact";
import { Ref } from "slotdb/wire";

import { Source } from "../../code/source";
import { useLive } from "../../data/live";
import { hasRole } from "../../data/rights";
import { href } from "../../router";
import { Facts } from "../../ui/facts";
import { Icon } from "../../ui/icon";
import { Await, Card, Empty, Heading } from "../../ui/parts";
import { Time } from "../../ui/time";
import { Value } from "../../values/value";
import { Arguments, Progress, State, TaskActions, type TaskRow } from "./parts";

interface Place {
  method: string;
  label: string;
  line: number;
  source?: string;
}

interface Frame extends Place {
  message: string;
  locals: Record<string, unknown>;
  code?: string;
  codeLine?: number;
}

interface Task extends TaskRow {
  result: unknown;
  stack: readonly Frame[];
  errorStack: readonly Place[];
}

/** One call of a method has several frames. The innermost says where it is, and the outermost has its text. */
function callsOf(stack: readonly Frame[]): Frame[] {
  const calls: Frame[] = [];
  for (const frame of stack.toReversed()) {
    const outer = calls.at(0);
    if (outer === undefined || frame.code !== undefined || outer.method !== frame.method) calls.unshift(frame);
    else if (frame.label === outer.label)
      calls[0] = { ...outer, ...frame, locals: { ...outer.locals, ...frame.locals } };
  }
  return calls;
}

function Where({ place: { method, label, line } }: { place: Place }): JSX.Element {
  return (
    <h3 class="row">
      <span class="mono">{method || "top level"}</span>
      <span class="quiet">
        {label}:{line}
      </span>
    </h3>
  );
}

function Call({ frame }: { frame: Frame }): JSX.Element {
  const { code, codeLine, source, line, message, locals } = frame;
  const variables = Object.entries(locals).filter(([name]) => name !== "call");
  return (
    <div class="body stack call">
      <Where place={frame} />
      <Source text={code ?? source ?? message} firstLine={codeLine ?? line} markedLine={line} />
      {variables.length > 0 && (
        <Facts facts={variables.map(([name, value]) => [name, <Value value={value} isBrief />])} />
      )}
    </div>
  );
}

function Details({ task }: { task: Task }): JSX.Element {
  const { receiver, waitsFor, due, result, progress, error, errorStack, stack } = task;
  const shown = (value: unknown): ComponentChildren => value !== null && <Value value={value} isBrief />;
  return (
    <div class="columns">
      <div class="stack">
        {error !== null && (
          <Card title="Why it failed">
            <p class="problem">
              <Icon name="warning" />
              <span>{error}</span>
            </p>
            {errorStack.map((place) => (
              <div class="body stack call">
                <Where place={place} />
                {place.source && <Source text={place.source} firstLine={place.line} />}
              </div>
            ))}
          </Card>
        )}
        <Card title="Stack" detail={stack.length > 0 && (error === null ? "innermost first" : "where a retry goes on")}>
          {stack.length === 0 ? (
            <Empty>
              {["done", "cancelled"].includes(task.state)
                ? "The task has ended."
                : error === null
                  ? "The task has not waited yet."
                  : "It failed before its first wait, so a retry starts it over."}
            </Empty>
          ) : (
            callsOf(stack).map((frame) => <Call frame={frame} />)
          )}
        </Card>
      </div>
      <Card title="Task">
        <div class="body">
          <Facts
            facts={[
              ["State", <State state={task.state} />],
              ["Method", task.method && <code>{task.method}</code>],
              ["Receiver", shown(receiver)],
              ["Arguments", !!task.arguments?.length && <Arguments values={task.arguments} />],
              ["Waits for", shown(waitsFor)],
              ["Due", due && <Time date={due} isExact />],
              ["Progress", progress && <Progress progress={progress} />],
              ["Result", shown(result)],
            ]}
          />
        </div>
      </Card>
    </div>
  );
}

export function OneTask({ id }: { id: number }): JSX.Element {
  const loaded = useLive<Task>(hasRole("admin") ? ["task", new Ref(id), "show"] : undefined);
  return (
    <>
      <Heading title={`Task @${id}`} detail={<a href={href("workflows")}>All tasks</a>}>
        {loaded.value && <TaskActions task={loaded.value} />}
      </Heading>
      {hasRole("admin") ? (
        <Await loaded={loaded}>{(task) => <Details task={task} />}</Await>
      ) : (
        <Card>
          <Empty>A task's stack and variables need the role admin.</Empty>
        </Card>
      )}
    </>
  );
}
