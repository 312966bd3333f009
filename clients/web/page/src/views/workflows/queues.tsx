/** The queues, and the page of one. */
import type { JSX } from "preact";
import type { Ref } from "slotdb/wire";

import { useLive } from "../../data/live";
import { count, counted } from "../../format";
import { href } from "../../router";
import { Await, Card, Empty, Heading } from "../../ui/parts";
import { Time } from "../../ui/time";
import { objectHref } from "../../values/value";
import { Scrolling, Top } from "./parts";
import { Items, type Queue } from "./queue-items";

interface QueuePage {
  rows: readonly Queue[];
  omitted: boolean;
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
