/** Io's tokens, for the editor and for source that is only read. */
import { StreamLanguage, type StringStream } from "@codemirror/language";
import { tagHighlighter, tags } from "@lezer/highlight";

const KEYWORDS = new Set(
  (
    "method block if then else elseif while for loop return break continue self resend call " +
    "nil true false try catch raise wait await spawn atomic and or not"
  ).split(" "),
);

interface State {
  /** What ends the comment or the long text that an earlier line began. */
  closer: "*/" | '"""' | undefined;
  depth: number;
}

function token(stream: StringStream, state: State): string | null {
  if (state.closer === undefined) {
    if (stream.eatSpace()) return null;
    if (stream.match(/^(\/\/|#).*/)) return "comment";
    if (stream.match("/*")) state.closer = "*/";
    else if (stream.match('"""')) state.closer = '"""';
  }
  const { closer } = state;
  if (closer !== undefined) {
    if (stream.skipTo(closer) && stream.match(closer)) state.closer = undefined;
    else stream.skipToEnd();
    return closer === "*/" ? "comment" : "string";
  }
  if (stream.match(/^"(\\.|[^"\\])*"?/)) return "string";
  if (stream.match(/^\d\w*(\.\d\w*)?/)) return "number";
  if (stream.match(/^[\p{L}_][\p{L}\p{N}_]*/u)) {
    return KEYWORDS.has(stream.current()) ? "keyword" : /^[A-Z]/.test(stream.current()) ? "typeName" : "variableName";
  }
  stream.next();
  const mark = stream.current();
  if (!"([{}])".includes(mark)) return "operator";
  state.depth += "([{".includes(mark) ? 1 : -1;
  return "bracket";
}

export const io = StreamLanguage.define<State>({
  name: "io",
  startState: () => ({ closer: undefined, depth: 0 }),
  token,
  mergeTokens: false,
  indent: (state, after, { unit }) =>
    state.closer ? null : unit * Math.max(0, state.depth - Number(/^[)\]}]/.test(after))),
  languageData: {
    commentTokens: { line: "//" },
    closeBrackets: { brackets: ["(", '"'] },
    indentOnInput: /^\s*[)\]}]$/,
  },
});

/** Gives the classes of code.css. */
export const highlighter = tagHighlighter([
  { tag: tags.comment, class: "io-comment" },
  { tag: tags.string, class: "io-string" },
  { tag: tags.number, class: "io-number" },
  { tag: tags.keyword, class: "io-keyword" },
  { tag: tags.typeName, class: "io-type" },
]);

/** Each token, with the number of brackets that are open after it. */
function tokensOf(source: string): { text: string; depth: number }[] {
  const tokens = [];
  let depth = 0;
  for (const node = io.parser.parse(source).cursor(); node.next();) {
    const text = source.slice(node.from, node.to);
    if (node.name === "bracket") depth += "([{".includes(text) ? 1 : -1;
    tokens.push({ text, depth });
  }
  return tokens;
}

export function hasOpenBracket(source: string): boolean {
  return (tokensOf(source).at(-1)?.depth ?? 0) > 0;
}

/** Whether running the source would make one method, and do nothing else. */
export function isLoneMethod(source: string): boolean {
  const tokens = tokensOf(source);
  return /^\s*method *\(/.test(source) && tokens.slice(1, -1).every(({ depth }) => depth > 0);
}
