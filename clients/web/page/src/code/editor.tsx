/** Io source to edit. */
import "./code.css";

import { autocompletion, type CompletionContext, type CompletionResult } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { bracketMatching, indentOnInput, indentUnit, syntaxHighlighting } from "@codemirror/language";
import { lintGutter, lintKeymap, setDiagnostics, type Diagnostic } from "@codemirror/lint";
import { Annotation, type Extension, type Text } from "@codemirror/state";
import { EditorView, highlightSpecialChars, keymap, lineNumbers } from "@codemirror/view";
import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";

import { read } from "../data/connection";
import { highlighter, io } from "./io";

export interface Finding {
  line: number;
  /** In characters, from 1. */
  column?: number;
  message: string;
  severity: "error" | "warning";
}

export interface CodeEditorProps {
  label: string;
  text: string;
  onChange: (text: string) => void;
  /** They are marked in the text, and listed below it. */
  findings?: readonly Finding[];
  /** Ctrl+Enter. */
  onSubmit?: () => void;
  /** In place of the line numbers. Read once. */
  extensions?: Extension;
  /** The text is not Io. Read once. */
  isPlain?: boolean;
}

const fromProps = Annotation.define<boolean>();

/** Takes the words before the cursor as a path from Lobby, which runs no method. */
async function completeSlot(context: CompletionContext): Promise<CompletionResult | null> {
  const words = (context.matchBefore(/(?:[A-Za-z_]\w* )*\w*/)?.text ?? "").split(" ");
  const prefix = words.pop() ?? "";
  const names = await read<string[]>(["complete", words, prefix]).catch(() => []);
  return { from: context.pos - prefix.length, options: names.map((label) => ({ label })), validFor: /^\w*$/ };
}

const ioSupport = [
  io,
  syntaxHighlighting(highlighter),
  bracketMatching(),
  indentOnInput(),
  indentUnit.of("    "),
  autocompletion({ override: [completeSlot], activateOnTyping: false, icons: false, interactionDelay: 0 }),
];

function diagnosticOf(document: Text, { line, column, message, severity }: Finding): Diagnostic {
  const { from: start, text } = document.line(Math.min(Math.max(line, 1), document.lines));
  const offset = Array.from(text)
    .slice(0, (column ?? 1) - 1)
    .join("").length;
  const length = column === undefined ? text.length : (/^(\w+|.?)/u.exec(text.slice(offset))?.[0].length ?? 0);
  return { from: start + offset, to: start + offset + length, message, severity };
}

export function CodeEditor(props: CodeEditorProps): JSX.Element {
  const { label, text, findings = [], extensions = [lineNumbers(), lintGutter()] } = props;
  const [parent, view, latest] = [useRef<HTMLDivElement>(null), useRef<EditorView>(null), useRef(props)];
  /** What `onChange` was given, until the same comes back as `text`. Typing can be ahead of drawing. */
  const reported = useRef<string>(text);
  latest.current = props;
  useLayoutEffect(() => {
    const submit = (): boolean => {
      latest.current.onSubmit?.();
      return latest.current.onSubmit !== undefined;
    };
    const editor = (view.current = new EditorView({
      parent: parent.current ?? undefined,
      doc: text,
      extensions: [
        extensions,
        props.isPlain ? [] : ioSupport,
        highlightSpecialChars(),
        history(),
        EditorView.lineWrapping,
        keymap.of([{ key: "Mod-Enter", run: submit }, ...defaultKeymap, ...historyKeymap, ...lintKeymap]),
        EditorView.contentAttributes.of({ "aria-label": label, tabindex: "0" }),
        EditorView.updateListener.of(({ docChanged, state, transactions }) => {
          if (!docChanged || transactions.some((each) => each.annotation(fromProps))) return;
          latest.current.onChange((reported.current = state.doc.toString()));
        }),
      ],
    }));
    return () => {
      editor.destroy();
    };
  }, []);
  useLayoutEffect(() => {
    if (text === reported.current || view.current === null) return;
    const insert = view.current.state.toText((reported.current = text));
    view.current.dispatch({
      changes: { from: 0, to: view.current.state.doc.length, insert },
      annotations: fromProps.of(true),
    });
  }, [text]);
  useEffect(() => {
    const state = view.current?.state;
    if (state)
      view.current?.dispatch(
        setDiagnostics(
          state,
          findings.map((each) => diagnosticOf(state.doc, each)),
        ),
      );
  }, [JSON.stringify(findings)]);
  const goTo = (finding: Finding): void => {
    view.current?.dispatch({
      selection: { anchor: diagnosticOf(view.current.state.doc, finding).from },
      scrollIntoView: true,
    });
    view.current?.focus();
  };
  return (
    <div class="code-editor">
      <div ref={parent} />
      <ul class="findings" aria-live="polite">
        {findings.map((finding) => (
          <li class={finding.severity}>
            <button
              type="button"
              class="plain"
              onClick={() => {
                goTo(finding);
              }}
            >
              Line {finding.line}
            </button>
            <span>{finding.message}</span>
          </li>
        ))}
      </ul>
    </div>
  );
}
