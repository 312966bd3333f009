/** Editing a method as its source. */
import "./editing.css";

import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Conflict, NotFound, SlotDBError } from "slotdb/errors";
import { ResultOf, type Ref } from "slotdb/wire";

import { CodeEditor, type Finding } from "../code/editor";
import { isLoneMethod } from "../code/io";
import { Source, outdented } from "../code/source";
import { read, write, type Op } from "../data/connection";
import type { Inspection } from "../data/schema";
import { Dialog, confirm, openDialog, toast } from "../ui/dialog";
import { Problem, useAction } from "../ui/parts";

const LINT_PAUSE_MS = 350;
const NEW_SOURCE = "method(\n    \n)";

/** Stands where a method's file would, in stacks and in history. */
const EDITED_LABEL = "inspector";
const EDITED_MARK = " (edited)";

/** The file that a method came from, whether or not it has been edited here since. */
function fileOf(method: Inspection | undefined): string | undefined {
  const file = method?.label?.replace(EDITED_MARK, "");
  return file?.endsWith(".io") ? file : undefined;
}

export interface MethodPlace {
  holder: Ref;
  /** What the holder is called. */
  owner: string;
  /** For a new method, these two are undefined. */
  name?: string;
  seen?: Inspection;
}

class ReplacedMeanwhile extends Error {
  constructor(readonly source: string | undefined) {
    super("Someone else changed this method after you saw it. Nothing was saved.");
  }
}

async function lint(holder: Ref, source: string, signal?: AbortSignal): Promise<Finding[]> {
  const rows = await read<(Finding & { rule: string })[]>(
    ["send", "Compiler", "lint", [[[EDITED_LABEL, source, holder]]]],
    {},
    signal,
  );
  return rows.map(({ line, column, message, rule }) => ({
    line,
    column,
    message,
    severity: rule === "syntax" ? "error" : "warning",
  }));
}

function useFindings(holder: Ref, source: string): Finding[] {
  const [findings, setFindings] = useState<Finding[]>([]);
  useEffect(() => {
    const outdated = new AbortController();
    // If lint cannot run, saving still reports a syntax error.
    const timer = setTimeout(() => {
      lint(holder, source, outdated.signal).then(setFindings, () => undefined);
    }, LINT_PAUSE_MS);
    return () => {
      clearTimeout(timer);
      outdated.abort();
    };
  }, [source]);
  return findings;
}

/** Runs `change` if the slot still has the source that was seen, or with undefined if there is no such slot. */
async function whileUnchanged(holder: Ref, name: string, seen: string | undefined, change: Op[]): Promise<void> {
  const inspection: Op = ["inspect", [holder, name]];
  const check: Op =
    seen === undefined
      ? ["check", ["send", holder, "hasLocalSlot", [name]], false]
      : ["check", inspection, { source: seen }];
  try {
    await write([check, ...change], { results: [] });
  } catch (error) {
    if (!(error instanceof Conflict)) throw error;
    const now = await read<Inspection>(inspection).catch((failure: unknown) => {
      if (failure instanceof NotFound) return undefined;
      throw failure;
    });
    throw now !== undefined && now.source === undefined
      ? new Error(`The slot ${name} holds something else.`)
      : new ReplacedMeanwhile(now?.source);
  }
}

function MethodEditor({
  holder,
  owner,
  name: fixedName,
  seen,
  close,
}: MethodPlace & { close: () => void }): JSX.Element {
  const [first] = useState(() => outdented(seen?.source ?? NEW_SOURCE));
  const [source, setSource] = useState(first);
  const [name, setName] = useState(fixedName ?? "");
  const [file, findings, saving] = [fileOf(seen), useFindings(holder, source), useAction()];
  const save = (expected: string | undefined): void => {
    saving.run(async () => {
      if (seen === undefined || source !== first) {
        if (!/^\S+$/.test(name)) throw new Error("Give the method a name, with no spaces.");
        if (!isLoneMethod(source))
          throw new Error("The source must be one method(…), with nothing before or after it.");
        await whileUnchanged(holder, name, expected, [
          ["exec", source, file === undefined ? EDITED_LABEL : file + EDITED_MARK],
          ["set", holder, name, new ResultOf(1)],
        ]);
        toast(`Saved ${name}`);
      }
      close();
    });
  };
  const { error } = saving;
  const isMarked =
    error instanceof SlotDBError && error.code === "syntax" && findings.some(({ severity }) => severity === "error");
  return (
    <Dialog
      title={fixedName === undefined ? `New method of ${owner}` : `${owner} ${fixedName}`}
      close={close}
      isWide
      hasChanges={source !== first}
      action={{
        label: "Save",
        run: () => {
          save(seen?.source);
        },
        isDisabled: saving.isBusy,
        staysOpen: true,
      }}
      aside={
        <span class="quiet hint">
          <kbd>Ctrl</kbd> <kbd>Enter</kbd> saves
        </span>
      }
    >
      {fixedName === undefined && (
        <label class="field">
          <span class="field-name">Name</span>
          <input
            class="mono"
            value={name}
            onInput={(event) => {
              setName(event.currentTarget.value);
            }}
          />
        </label>
      )}
      <div class="stack method-source">
        <CodeEditor
          label="Source"
          text={source}
          onChange={setSource}
          findings={findings}
          onSubmit={() => {
            save(seen?.source);
          }}
        />
        {error instanceof ReplacedMeanwhile ? (
          <div class="notice warn conflict" role="alert">
            <span>
              {error.message} {error.source === undefined ? "It has been removed." : "It is now:"}
            </span>
            {error.source !== undefined && <Source text={outdented(error.source)} />}
            <button
              type="button"
              onClick={() => {
                save(error.source);
              }}
            >
              Overwrite it with mine
            </button>
          </div>
        ) : (
          <Problem error={isMarked ? new Error("It was not saved, because it does not parse.") : error} />
        )}
      </div>
      {file !== undefined && (
        <p class="quiet">
          This method came from <code>{file}</code>. Change it there too, or its next deploy undoes this edit.
        </p>
      )}
    </Dialog>
  );
}

export function openMethodEditor(place: MethodPlace): void {
  openDialog((close) => <MethodEditor {...place} close={close} />);
}

export function confirmMethodRemoval(holder: Ref, name: string, source: string): void {
  confirm(`Remove the method ${name}?`, <Source text={outdented(source)} />, {
    label: "Remove",
    isDangerous: true,
    run: async () => {
      await whileUnchanged(holder, name, source, [["remove", holder, name]]);
      toast(`Removed ${name}`);
    },
  });
}
