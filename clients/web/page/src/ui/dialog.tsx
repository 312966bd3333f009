/** Modal dialogs and passing messages. Both outlive the view that opened them being drawn again. */
import { signal } from "@preact/signals";
import type { ComponentChildren, JSX } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";

import { IconButton, Problem, useAction } from "./parts";

const TOAST_MS = 4000;

const dialogs = signal<readonly { key: number; draw: () => JSX.Element }[]>([]);
const message = signal("");
let lastKey = 0;
let toastTimer: ReturnType<typeof setTimeout> | undefined;

addEventListener("hashchange", () => { dialogs.value = []; });

/** `draw` gives a `Dialog`, or a component that draws one. Going to another address closes it. */
export function openDialog(draw: (close: () => void) => JSX.Element): void {
  const key = ++lastKey;
  const close = (): void => { dialogs.value = dialogs.value.filter((dialog) => dialog.key !== key); };
  dialogs.value = [...dialogs.value, { key, draw: () => draw(close) }];
}

/** Says briefly that something was done. Errors belong beside their cause. */
export function toast(text: string): void {
  message.value = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => { message.value = ""; }, TOAST_MS);
}

export function Overlays(): JSX.Element {
  return (
    <>
      {dialogs.value.map(({ key, draw: Draw }) => <Draw key={key} />)}
      <div class="toast" role="status">{message.value}</div>
    </>
  );
}

interface DialogProps {
  title: string;
  close: () => void;
  /** The main button. The dialog closes once `run` has succeeded, and otherwise shows its error. */
  action?: { label: string; run: () => unknown; isDangerous?: boolean; isDisabled?: boolean };
  isWide?: boolean;
  children?: ComponentChildren;
}

export function Dialog({ title, close, action, isWide, children }: DialogProps): JSX.Element {
  const element = useRef<HTMLDialogElement>(null);
  const [titleId, submission] = [useId(), useAction()];
  useLayoutEffect(() => {
    const [dialog, opener] = [element.current, document.activeElement as HTMLElement | null];
    dialog?.showModal();
    dialog?.querySelector<HTMLElement>(".body :is(input, textarea, .cm-content), .dismiss")?.focus();
    return () => {
      dialog?.close();
      (opener?.isConnected ? opener : document.querySelector("main"))?.focus({ preventScroll: true });
    };
  }, []);
  const submit = (event: Event): void => {
    event.preventDefault();
    if (action === undefined || action.isDisabled) return;
    submission.run(async () => {
      await action.run();
      close();
    });
  };
  return (
    <dialog ref={element} class={isWide ? "wide" : undefined} aria-labelledby={titleId} onClose={close}>
      <form onSubmit={submit}>
        <div class="card-head"><h2 id={titleId}>{title}</h2><IconButton icon="close" label="Close" onClick={close} /></div>
        <div class="body stack">{children}<Problem error={submission.error} /></div>
        <div class="actions">
          <button type="button" class="dismiss" onClick={close}>{action === undefined ? "Done" : "Cancel"}</button>
          {action && (
            <button class={action.isDangerous ? "danger" : "primary"}
              aria-disabled={submission.isBusy || action.isDisabled}>{action.label}</button>
          )}
        </div>
      </form>
    </dialog>
  );
}

/** Asks before `action` is run. */
export function confirm(title: string, body: ComponentChildren, action: NonNullable<DialogProps["action"]>): void {
  openDialog((close) => <Dialog title={title} close={close} action={action}>{body}</Dialog>);
}
