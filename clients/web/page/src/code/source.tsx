/** Io source to read. */
import "./code.css";

import { highlightCode } from "@lezer/highlight";
import type { ComponentChild, JSX } from "preact";
import { useMemo } from "preact/hooks";

import { highlighter, io } from "./io";

export interface SourceProps {
  text: string;
  /** With this, the lines are numbered. */
  firstLine?: number;
  markedLine?: number;
}

function linesOf(text: string): ComponentChild[][] {
  const lines: ComponentChild[][] = [[]];
  highlightCode(
    text,
    io.parser.parse(text),
    highlighter,
    (piece, classes) => lines.at(-1)?.push(classes ? <span class={classes}>{piece}</span> : piece),
    () => lines.push([]),
  );
  return lines;
}

/** A method's text starts in the middle of a line, so its later lines keep the indent of what was around it. */
export function outdented(source: string): string {
  const indents = [...source.matchAll(/\n([ \t]*)\S/g)].map(([, indent]) => indent);
  const last = /\n([ \t]+)\)$/.exec(source)?.[1];
  if (last === undefined || source.includes('"""') || !indents.every((indent) => indent.startsWith(last)))
    return source;
  return source.replaceAll(`\n${last}`, "\n");
}

export function Source({ text, firstLine, markedLine }: SourceProps): JSX.Element {
  const lines = useMemo(() => linesOf(text), [text]);
  return (
    <pre class={firstLine === undefined ? "source" : "source numbered"}>
      {lines.map((line, index) => {
        const number = (firstLine ?? 1) + index;
        return (
          <span class={number === markedLine ? "line marked" : "line"} data-line={number}>
            {line.length > 0 ? line : <br />}
          </span>
        );
      })}
    </pre>
  );
}
