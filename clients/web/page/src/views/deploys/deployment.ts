/** The file in hand, and what has been done with it. It outlives the view, so the user can go and mend a row. */
import { signal } from "@preact/signals";
import { SlotDBError } from "slotdb/errors";

import { request, write } from "../../data/connection";
import type { Report } from "./report";

export interface IoFile {
  name: string;
  text: string;
}

export interface Run {
  file: IoFile;
  isDry: boolean;
  /** Set while it runs. */
  stop?: () => void;
  progress?: { done: number; total: number };
  output: string;
  report?: Report;
  error?: Error;
}

const MOST_OUTPUT = 20_000;

export const draft = signal<IoFile>({ name: "deploy.io", text: "" });
export const lastRun = signal<Run>();

export async function openFile(file: File): Promise<void> {
  const bytes = await file.arrayBuffer();
  try {
    draft.value = { name: file.name, text: new TextDecoder("utf-8", { fatal: true }).decode(bytes) };
  } catch {
    throw new Error(`${file.name} is not UTF-8 text. Save it as UTF-8, and choose it again.`);
  }
}

/** Whether the file as it stands has just passed its dry run. */
export function mayDeploy(): boolean {
  const run = lastRun.value;
  return run?.isDry === true && run.file === draft.value && run.report?.refusals.length === 0;
}

export async function start(isDry: boolean): Promise<void> {
  if (lastRun.value?.stop !== undefined || draft.value.text.trim() === "" || !(isDry || mayDeploy())) return;
  const [file, stopping] = [draft.value, new AbortController()];
  let run: Run = {
    file,
    isDry,
    output: "",
    stop: () => {
      stopping.abort();
    },
    report: isDry ? undefined : lastRun.value?.report,
  };
  const note = (news: Partial<Run>): void => {
    lastRun.value = run = { ...run, ...news };
  };
  const sending = {
    signal: stopping.signal,
    awaitsAnswer: true,
    onNotification: (method: string, [first, total]: unknown[]) => {
      note(
        method === "output"
          ? { output: `${run.output}${first as string}`.slice(-MOST_OUTPUT) }
          : { progress: { done: first as number, total: total as number } },
      );
    },
  };
  const options = { deploy: true, progress: true };
  note({});
  try {
    if (isDry)
      note({ report: await request<Report>("exec", [file.text, file.name, { ...options, dryRun: true }], sending) });
    else await write([["exec", file.text, file.name, options]], { results: [] }, sending);
  } catch (error) {
    note({
      error: error as Error,
      report: error instanceof SlotDBError ? (error.details as { report?: Report }).report : undefined,
    });
  }
  note({ stop: undefined });
}
