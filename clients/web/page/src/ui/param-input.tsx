/** A box for a parameter of the address. */
import type { JSX } from "preact";
import { useEffect, useId, useState } from "preact/hooks";

import { hrefWith, navigate, route, type Params } from "../router";
import { Problem } from "./parts";
import "./param-input.css";

interface Props {
  param: string;
  label: string;
  placeholder?: string;
  isSearch?: boolean;
  /** Throws if the text cannot be taken. */
  check?: (text: string) => unknown;
  /** What else changes with it, such as the page that is shown. */
  resets?: Params;
}

/** What is typed goes into the address on Enter, or when the focus leaves. */
export function ParamInput({ param, label, placeholder, isSearch, check, resets }: Props): JSX.Element {
  const current = route.value.params.get(param) ?? "";
  const [text, setText] = useState(current);
  const [error, setError] = useState<Error>();
  const problemId = useId();
  useEffect(() => {
    setText(current);
    setError(undefined);
  }, [current]);
  const apply = (typed: string): void => {
    const trimmed = typed.trim();
    try {
      if (trimmed !== "") check?.(trimmed);
      setError(undefined);
      if (trimmed !== current) navigate(hrefWith({ ...resets, [param]: trimmed || undefined }));
    } catch (refusal) {
      setError(refusal as Error);
    }
  };
  return (
    <div class={isSearch ? "field param search" : "field param"}>
      <label class="field">
        <span class={isSearch ? "unseen" : "quiet"}>{label}</span>
        <input
          type="search"
          value={text}
          placeholder={placeholder}
          spellcheck={false}
          aria-invalid={error !== undefined}
          aria-describedby={error && problemId}
          onInput={({ currentTarget: { value } }) => {
            setText(value);
            if (value === "") apply("");
          }}
          onKeyDown={(event) => {
            if (event.key === "Enter" && !event.isComposing) apply(event.currentTarget.value);
          }}
          onChange={(event) => {
            apply(event.currentTarget.value);
          }}
        />
      </label>
      <Problem error={error} id={problemId} />
    </div>
  );
}
