/** One queue's items or dead letters, and what an admin can do with them. */
import type { JSX } from "preact";
import type { Ref } from "slotdb/wire";

import { read, write, type Op } from "../../data/connection";
import { useLive } from "../../data/live";
import { hasRole, mayChange } from "../../data/rights";
import { count, counted } from "../../format";
import { hrefWith, route } from "../../router";
import { confirm, toast } from "../../ui/dialog";
import { Await, Card, Empty, Problem, useAction } from "../../ui/parts";
import { Time, isToCome } from "../../ui/time";
import { Value, objectHref } from "../../values/value";
import { Scrolling } from "./parts";

const [FIRST_ITEMS, MOST_ITEMS] = [50, 3200];
const LETTERS_PER_COMMIT = 1000;
const GOES_BACK = "to the end of the queue that it came from, and its attempts start again.";
const FREE_IDS = 'queue peek(most) select(at("taken") == nil or at("due") <= Date now) map(at("id"))';

export interface Queue {
  ref: Ref;
  name: string;
  depth: number;
  due: Date | null;
  deadLetters: Ref | null;
}

interface Item {
  id: number;
  value: unknown;
  attempts: number;
  error?: string;
  due?: Date;
  taken?: boolean;
}

function askAbout(queue: Queue, { id, value }: Item, noun: string, message: "discard" | "putBackItem"): void {
  const isDiscard = message === "discard";
  const verb = isDiscard ? "Discard" : "Put back";
  confirm(
    `${verb} ${noun} ${id} of ${queue.name}?`,
    <>
      <p>
        It holds <Value value={value} isBrief />
      </p>
      <p>{isDiscard ? "No worker will get it. This cannot be undone." : `It goes ${GOES_BACK}`}</p>
    </>,
    {
      label: `${verb} the ${noun}`,
      isDangerous: isDiscard,
      run: async () => {
        await write([["send", queue.ref, message, [id]]]);
        toast(`${isDiscard ? "Discarded" : verb} ${noun} ${id}.`);
      },
    },
  );
}

/** The letters are named by their ids, so one that dies while the user decides stays. */
async function askToPutAllBack(queue: Queue): Promise<void> {
  const ids = await read<number[]>(["eval", FREE_IDS, { queue: queue.ref, most: queue.depth }]);
  const letters = counted(ids.length, "letter");
  let done = 0;
  const run = async (): Promise<void> => {
    for (; done < ids.length; done += LETTERS_PER_COMMIT) {
      const ops = ids.slice(done, done + LETTERS_PER_COMMIT).map((id): Op => ["send", queue.ref, "putBackItem", [id]]);
      await write(ops, { results: [] }).catch((error: unknown) => {
        throw new Error(`Put back ${count(done)} of ${letters}, and stopped: ${(error as Error).message}`);
      });
    }
    toast(`Put back ${letters}.`);
  };
  confirm(
    `Put back ${letters} of ${queue.name}?`,
    <p>Each goes {GOES_BACK} Letters that are leased, or that come from now on, stay.</p>,
    { label: `Put back ${letters}`, run },
  );
}

function ItemRow({ queue, item, isDead }: { queue: Queue; item: Item; isDead: boolean }): JSX.Element {
  const { id, value, attempts, error, due, taken } = item;
  const waitsUntil = due && isToCome(due) ? due : undefined;
  const [isLeased, noun] = [taken === true && waitsUntil !== undefined, isDead ? "letter" : "item"];
  const mayAct = mayChange("admin") && !isLeased;
  return (
    <tr>
      <th scope="row" class="mono">
        {id}
      </th>
      <td class="wraps" data-label="Value">
        <Value value={value} />
      </td>
      <td class="wraps" data-label="State">
        {waitsUntil === undefined ? (
          "free"
        ) : (
          <>
            <span class={isLeased ? "badge accent" : "badge warn"}>{isLeased ? "leased" : "delayed"}</span> until{" "}
            <Time date={waitsUntil} isExact />
          </>
        )}
      </td>
      {!isDead && (
        <td class="numeric" data-label="Attempts">
          {attempts}
        </td>
      )}
      <td class="wraps task-error" data-label="Last error">
        {error}
      </td>
      <td class="last-actions">
        {isDead && mayAct && (
          <button
            class="plain"
            aria-label={`Put back letter ${id}`}
            onClick={() => {
              askAbout(queue, item, noun, "putBackItem");
            }}
          >
            Put back
          </button>
        )}
        {mayAct && (
          <button
            class="plain"
            aria-label={`Discard ${noun} ${id}`}
            onClick={() => {
              askAbout(queue, item, noun, "discard");
            }}
          >
            Discard
          </button>
        )}
      </td>
    </tr>
  );
}

export function Items({ queue, isDead }: { queue: Queue; isDead: boolean }): JSX.Element {
  const limit = Math.min(Math.floor(Math.abs(Number(route.value.params.get("items")))) || FIRST_ITEMS, MOST_ITEMS);
  const loaded = useLive<readonly Item[]>(hasRole("admin") ? ["send", queue.ref, "peek", [limit]] : undefined);
  const asking = useAction();
  return (
    <Card
      title={isDead ? "Dead letters" : "Items"}
      detail={count(queue.depth)}
      actions={
        isDead &&
        mayChange("admin") &&
        queue.depth > 0 && (
          <button
            aria-disabled={asking.isBusy}
            onClick={() => {
              asking.run(() => askToPutAllBack(queue));
            }}
          >
            Put all back
          </button>
        )
      }
    >
      <Problem error={asking.error} />
      {queue.depth === 0 ? (
        <Empty>{isDead ? "No item has run out of attempts." : "The queue is empty."}</Empty>
      ) : !hasRole("admin") ? (
        <Empty>
          This list and its actions need the role admin. You can{" "}
          <a href={objectHref(queue.ref)}>read the items as they are stored</a>, under <code>items</code>.
        </Empty>
      ) : (
        <Await loaded={loaded}>
          {(items) => (
            <>
              <Scrolling label={`Items of ${queue.name}`} stacks>
                <thead>
                  <tr>
                    <th>Id</th>
                    <th>Value</th>
                    <th>State</th>
                    {!isDead && <th class="numeric">Attempts</th>}
                    <th>Last error</th>
                    <th>
                      <span class="unseen">Actions</span>
                    </th>
                  </tr>
                </thead>
                <tbody>
                  {items.map((item) => (
                    <ItemRow key={item.id} queue={queue} item={item} isDead={isDead} />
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
