/** Queues, their items and their dead letters. */
import type { JSX } from "preact";
import type { Ref } from "slotdb/wire";

import { write } from "../../data/connection";
import { useLive } from "../../data/live";
import { hasRole, mayChange } from "../../data/rights";
import { count, counted } from "../../format";
import { href, hrefWith, route } from "../../router";
import { confirm, toast } from "../../ui/dialog";
import { Await, Card, Empty, Heading } from "../../ui/parts";
import { Time } from "../../ui/time";
import { Value, objectHref } from "../../values/value";
import { Scrolling, Top } from "./parts";

const [FIRST_ITEMS, MOST_ITEMS] = [50, 3200];

interface Queue {
  ref: Ref;
  name: string;
  depth: number;
  due: Date | null;
  deadLetters: Ref | null;
}

interface QueuePage {
  rows: readonly Queue[];
  omitted: boolean;
}

interface Item {
  id: number;
  value: unknown;
  attempts: number;
  error?: string;
}

function queueHref({ id }: Ref): string {
  return href("workflows", ["queue", id]);
}

function lettersOf(queue: Queue, all: readonly Queue[]): Queue | undefined {
  return all.find(({ ref }) => ref.id === queue.deadLetters?.id);
}

function holdsLetters(queue: Queue, all: readonly Queue[]): boolean {
  return all.some(({ deadLetters }) => deadLetters?.id === queue.ref.id);
}

export function Queues(): JSX.Element {
  return (
    <>
      <Top tab="queues" />
      <Card>
        <Await loaded={useLive<QueuePage>(["queues"])}>
          {({ rows, omitted }) =>
            rows.length === 0 ? (
              <Empty>No queue has been used yet.</Empty>
            ) : (
              <>
                <Scrolling label="Queues">
                  <thead>
                    <tr>
                      <th>Queue</th>
                      <th class="numeric">Items</th>
                      <th>First item free</th>
                      <th>Dead letters</th>
                    </tr>
                  </thead>
                  <tbody>
                    {rows
                      .filter((queue) => !holdsLetters(queue, rows))
                      .map((queue) => {
                        const dead = lettersOf(queue, rows);
                        return (
                          <tr key={queue.ref.id}>
                            <th scope="row">
                              <a href={queueHref(queue.ref)}>{queue.name}</a>
                            </th>
                            <td class="numeric">{count(queue.depth)}</td>
                            <td>{queue.due && <Time date={queue.due} />}</td>
                            <td>
                              {dead && (
                                <a class={dead.depth > 0 ? "badge bad" : "badge"} href={queueHref(dead.ref)}>
                                  {counted(dead.depth, "dead letter")}
                                </a>
                              )}
                            </td>
                          </tr>
                        );
                      })}
                  </tbody>
                </Scrolling>
                {omitted && <Empty>There are more queues than these.</Empty>}
              </>
            )
          }
        </Await>
      </Card>
    </>
  );
}

function ask(queue: Queue, message: string, args: unknown[], label: string, body: string): void {
  confirm(`${label}?`, <p>{body}</p>, {
    label,
    isDangerous: message === "discard",
    run: async () => {
      const [result] = await write([["send", queue.ref, message, args]]);
      toast(
        message === "discard"
          ? "Discarded."
          : `Put back ${counted(message === "putBackAll" ? (result as number) : 1, "letter")}.`,
      );
    },
  });
}

function Items({ queue, isDead }: { queue: Queue; isDead: boolean }): JSX.Element {
  const limit = Math.min(Math.floor(Math.abs(Number(route.value.params.get("items")))) || FIRST_ITEMS, MOST_ITEMS);
  const loaded = useLive<readonly Item[]>(hasRole("admin") ? ["send", queue.ref, "peek", [limit]] : undefined);
  const mayAct = mayChange("admin");
  const goesBack = "to the end of the queue that it came from, and its attempts start again.";
  return (
    <Card
      title={isDead ? "Dead letters" : "Items"}
      detail={count(queue.depth)}
      actions={
        isDead &&
        mayAct &&
        queue.depth > 0 && (
          <button
            onClick={() => {
              ask(queue, "putBackAll", [], "Put all back", `Each letter that is not leased goes ${goesBack}`);
            }}
          >
            Put all back
          </button>
        )
      }
    >
      {queue.depth === 0 ? (
        <Empty>{isDead ? "No item has run out of attempts." : "The queue is empty."}</Empty>
      ) : !hasRole("admin") ? (
        <Empty>Reading the items needs the role admin.</Empty>
      ) : (
        <Await loaded={loaded}>
          {(items) => (
            <>
              <Scrolling label={`Items of ${queue.name}`}>
                <thead>
                  <tr>
                    <th>Id</th>
                    <th>Value</th>
                    {!isDead && <th class="numeric">Attempts</th>}
                    <th>Last error</th>
                    <th>
                      <span class="unseen">Actions</span>
                    </th>
                  </tr>
                </thead>
                <tbody>
                  {items.map(({ id, value, attempts, error }) => (
                    <tr key={id}>
                      <th scope="row" class="mono">
                        {id}
                      </th>
                      <td class="wraps">
                        <Value value={value} />
                      </td>
                      {!isDead && <td class="numeric">{attempts}</td>}
                      <td class="wraps task-error">{error}</td>
                      <td class="last-actions">
                        {isDead && mayAct && (
                          <button
                            class="plain"
                            aria-label={`Put back letter ${id}`}
                            onClick={() => {
                              ask(queue, "putBackItem", [id], "Put back the letter", `It goes ${goesBack}`);
                            }}
                          >
                            Put back
                          </button>
                        )}
                        {mayAct && (
                          <button
                            class="plain"
                            aria-label={`Discard ${isDead ? "letter" : "item"} ${id}`}
                            onClick={() => {
                              ask(
                                queue,
                                "discard",
                                [id],
                                "Discard it",
                                "No worker will get it. This cannot be undone.",
                              );
                            }}
                          >
                            Discard
                          </button>
                        )}
                      </td>
                    </tr>
                  ))}
                </tbody>
              </Scrolling>
              {items.length < queue.depth && (
                <div class="pager">
                  <span class="quiet">The first {count(items.length)}, in the order in which they are free</span>
                  {limit < MOST_ITEMS && (
                    <a class="button" href={hrefWith({ items: 4 * limit })}>
                      Show more
                    </a>
                  )}
                </div>
              )}
            </>
          )}
        </Await>
      )}
    </Card>
  );
}

export function OneQueue({ id }: { id: number }): JSX.Element {
  const loaded = useLive<QueuePage>(["queues"]);
  const all = loaded.value?.rows ?? [];
  const queue = all.find(({ ref }) => ref.id === id);
  const dead = queue && lettersOf(queue, all);
  return (
    <>
      <Heading title={queue?.name ?? `Queue @${id}`} detail={<a href={href("workflows", ["queues"])}>All queues</a>}>
        <a class="button" href={objectHref(id)}>
          Inspect
        </a>
      </Heading>
      <Await loaded={loaded}>
        {() =>
          queue === undefined ? (
            <Card>
              <Empty>This is not among the queues that have been used.</Empty>
            </Card>
          ) : (
            <>
              <Items queue={queue} isDead={holdsLetters(queue, all)} />
              {dead && <Items queue={dead} isDead />}
            </>
          )
        }
      </Await>
    </>
  );
}
