/** What was run in the console, and what came of it. This stays while other views are shown. */
import { signal, type Signal } from "@preact/signals";

import { newLink } from "../../data/connection";
import { asOf } from "../../data/moment";

export const LABEL = "console";
const KEPT_ENTRIES = 200;
const KEPT_OUTPUT = 200_000; // characters of one entry

export interface Entry {
  id: number;
  source: string;
  output: Signal<string>;
  outcome: Signal<{ value?: unknown; error?: Error; seconds: number } | undefined>;
  stopper: AbortController;
}

export const entries = signal<readonly Entry[]>([]);
/** The input, and all that was run before, oldest first. */
export const typed = signal("");
export const sources: string[] = [];

// A running script holds up its connection's other requests, so the console has its own.
const link = newLink();
let lastRun = Promise.resolve();

async function execute({ source, output, outcome, stopper }: Entry, moment: unknown): Promise<void> {
  const started = performance.now();
  const result = await link
    .txn(
      [["exec", source, LABEL]],
      { asOf: moment },
      {
        signal: stopper.signal,
        awaitsAnswer: true,
        onNotification: (method, [text]) => {
          if (method !== "output") return;
          const all = output.value + (text as string);
          output.value = all.length > KEPT_OUTPUT ? `…${all.slice(-KEPT_OUTPUT)}` : all;
        },
      },
    )
    .then(
      ([value]) => ({ value }),
      (error: unknown) => ({ error: error as Error }),
    );
  outcome.value = { ...result, seconds: (performance.now() - started) / 1000 };
}

/** Entries run in the order typed, each after the one before has ended. */
export function run(source: string): void {
  const entry: Entry = {
    id: sources.push(source),
    source,
    output: signal(""),
    outcome: signal(),
    stopper: new AbortController(),
  };
  const moment = asOf.value;
  entries.value = [...entries.value.slice(1 - KEPT_ENTRIES), entry];
  lastRun = lastRun.then(() => execute(entry, moment));
}
