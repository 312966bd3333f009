/** The box that goes to an object by its path or its id. The key / puts the focus there. */
import type { JSX, TargetedSubmitEvent } from "preact";
import { useEffect, useRef } from "preact/hooks";

import { stepsOf } from "../data/paths";
import { href, navigate } from "../router";
import { Icon } from "../ui/icon";

export function GoBox(): JSX.Element {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const onKeyDown = (event: KeyboardEvent): void => {
      const isTyping = (event.target as Element).closest("input, textarea, select, .cm-editor, dialog") !== null;
      if (event.key !== "/" || event.ctrlKey || event.metaKey || isTyping) return;
      event.preventDefault();
      input.current?.focus();
    };
    addEventListener("keydown", onKeyDown);
    return () => {
      removeEventListener("keydown", onKeyDown);
    };
  }, []);
  const go = (event: TargetedSubmitEvent<HTMLFormElement>): void => {
    event.preventDefault();
    const steps = stepsOf(input.current?.value ?? "");
    if (steps.length === 0) return;
    navigate(href("objects", steps));
    event.currentTarget.reset();
    document.querySelector("main")?.focus();
  };
  return (
    <form class="go" role="search" onSubmit={go}>
      <Icon name="search" />
      <input
        ref={input}
        aria-label="Go to a path or an id"
        placeholder="Path or @id"
        title="Such as accounts/a:17 or @17"
        autocomplete="off"
        spellcheck={false}
      />
      <kbd aria-hidden="true">/</kbd>
    </form>
  );
}
