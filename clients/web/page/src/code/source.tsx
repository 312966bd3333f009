/** Io source to read. */
import type { JSX } from "preact";

export interface SourceProps {
  text: string;
  /** With this, the lines are numbered. */
  firstLine?: number;
  markedLine?: number;
}

export function Source({ text }: SourceProps): JSX.Element {
  return <pre class="source">{text}</pre>;
}
