/** Runs Io, as the shell does. */
import "./console.css";

import { acceptCompletion, completionStatus, startCompletion } from "@codemirror/autocomplete";
import { insertNewlineAndIndent } from "@codemirror/commands";
import { Prec, type Extension } from "@codemirror/state";
import { keymap, placeholder, type EditorView } from "@codemirror/view";
import type { JSX } from "preact";
import { useEffect, useMemo, useRef } from "preact/hooks";
import { SlotDBError } from "slotdb/errors";

import { CodeEditor } from "../../code/editor";
import { hasOpenBracket } from "../../code/io";
import { Source } from "../../code/source";
import { asOf } from "../../data/moment";
import { duration } from "../../format";
import { Icon } from "../../ui/icon";
import { Card, Heading, IconButton, Problem } from "../../ui/parts";
import { Value } from "../../values/value";
import { openWhole } from "../../values/whole";
import { LABEL, entries, run, sources, typed, type Entry } from "./transcript";

function submit(): void {
  if (typed.value.trim() !== "") run(typed.value);
  typed.value = "";
}

function keys(): Extension {
  let back = 0; // how many entries ago the recalled one was
  let unsent = "";
  const replace = (view: EditorView, insert: string): true => {
    view.dispatch({ changes: { from: 0, to: view.state.doc.length, insert }, selection: { anchor: insert.length } });
    return true;
  };
  const enter = (view: EditorView): boolean => {
    if (hasOpenBracket(typed.value)) return false;
    back = 0;
    submit();
    return replace(view, "");
  };
  const recall =
    (step: 1 | -1) =>
    (view: EditorView): boolean => {
      const { doc, selection } = view.state;
      const isAtEdge = doc.lineAt(selection.main.head).number === (step === 1 ? 1 : doc.lines);
      if (!isAtEdge || back + step < 0 || back + step > sources.length) return false;
      if (back === 0) unsent = typed.value;
      back += step;
      return replace(view, back === 0 ? unsent : sources[sources.length - back]);
    };
  // Where there is nothing to complete, Tab leaves the field as usual.
  const complete = (view: EditorView): boolean => {
    const { head } = view.state.selection.main;
    if (completionStatus(view.state) === "active") return acceptCompletion(view);
    return /\w ?$/.test(view.state.sliceDoc(Math.max(head - 2, 0), head)) && startCompletion(view);
  };
  return [
    placeholder("Lobby slotNames"),
    Prec.high(
      keymap.of([
        { key: "Enter", run: enter, shift: insertNewlineAndIndent },
        { key: "ArrowUp", run: recall(1) },
        { key: "ArrowDown", run: recall(-1) },
        { key: "Tab", run: complete },
      ]),
    ),
  ];
}

function Failure({ error, source }: { error: Error; source: string }): JSX.Element {
  const stack = error instanceof SlotDBError ? (error.details.stack ?? []) : [];
  const { line = 0, column = 0 } = stack.findLast(({ label }) => label === LABEL) ?? {};
  const text = line > 0 && column > 0 ? source.split("\n").at(line - 1) : undefined;
  return (
    <>
      <Problem error={error} />
      {stack
        .filter((frame) => frame.method)
        .slice(0, 12)
        .map((frame) => (
          <pre class="output quiet">
            in {frame.method}, {frame.label}:{frame.line}
            {frame.source && `   ${frame.source.trim()}`}
          </pre>
        ))}
      {text !== undefined && (
        <pre class="output quiet">
          {text}
          {"\n"}
          {Array.from(text)
            .slice(0, column - 1)
            .join("")
            .replace(/\S/gu, " ")}
          ^
        </pre>
      )}
    </>
  );
}

function Exchange({
  entry: {
    source,
    output,
    outcome: { value: outcome },
    stopper,
  },
}: {
  entry: Entry;
}): JSX.Element {
  return (
    <div class="exchange">
      <Source text={source} />
      {output.value !== "" && <pre class="output">{output.value}</pre>}
      {outcome === undefined ? (
        <button
          class="loading"
          onClick={() => {
            stopper.abort();
          }}
        >
          Stop
        </button>
      ) : outcome.error ? (
        <Failure error={outcome.error} source={source} />
      ) : (
        <div class="answer">
          <Value value={outcome.value} />
          <span class="quiet">{duration(outcome.seconds)}</span>
          <IconButton
            icon="expand"
            label="Show the whole result"
            onClick={() => {
              openWhole("Result", outcome.value);
            }}
          />
        </div>
      )}
    </div>
  );
}

export function ConsoleView(): JSX.Element {
  const prompt = useRef<HTMLDivElement>(null);
  const last = entries.value.at(-1);
  useEffect(() => {
    prompt.current?.querySelector<HTMLElement>(".cm-content")?.focus();
  }, []);
  useEffect(() => {
    if (prompt.current?.contains(document.activeElement)) prompt.current.scrollIntoView({ block: "nearest" });
  }, [last, last?.outcome.value]);
  return (
    <>
      <Heading
        title="Console"
        detail={
          asOf.value === undefined
            ? "Each entry is one transaction in Lobby, and what it changes is stored."
            : "Each entry reads the past moment, and can change nothing."
        }
      >
        {last && (
          <button
            onClick={() => {
              entries.value = entries.value.filter(({ outcome }) => !outcome.value);
            }}
          >
            Clear
          </button>
        )}
      </Heading>
      <Card>
        <div class="transcript" role="log">
          {entries.value.map((entry) => (
            <Exchange key={entry.id} entry={entry} />
          ))}
        </div>
        <div class="prompt" ref={prompt}>
          <CodeEditor
            label="Io source"
            text={typed.value}
            onChange={(text) => {
              typed.value = text;
            }}
            onSubmit={submit}
            extensions={useMemo(keys, [])}
          />
          <button class="primary" onClick={submit}>
            <Icon name="play" />
            Run
          </button>
        </div>
      </Card>
      <p class="quiet hint row">
        <span>
          <kbd>Enter</kbd> runs once the brackets close
        </span>
        <span>
          <kbd>Shift+Enter</kbd> adds a line
        </span>
        <span>
          <kbd>Tab</kbd> completes
        </span>
        <span>
          <kbd>↑</kbd> recalls
        </span>
      </p>
    </>
  );
}
