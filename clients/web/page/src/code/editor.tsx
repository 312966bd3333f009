/** Io source to edit. */
import type { JSX } from "preact";

export interface Finding {
  line: number;
  column?: number;
  message: string;
  severity: "error" | "warning";
}

export interface CodeEditorProps {
  label: string;
  text: string;
  onChange: (text: string) => void;
  findings?: readonly Finding[];
  /** Ctrl+Enter. */
  onSubmit?: () => void;
}

export function CodeEditor({ label, text, onChange }: CodeEditorProps): JSX.Element {
  return <textarea aria-label={label} value={text} onInput={(event) => { onChange(event.currentTarget.value); }} />;
}
