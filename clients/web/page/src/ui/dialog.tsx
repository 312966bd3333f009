/** Modal dialogs and passing messages. Both outlive the view that opened them being drawn again. */
import { computed, signal } from "@preact/signals";
import type { ComponentChildren, JSX } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";

import { outage } from "../data/connection";
import { asOfText, route } from "../router";
import { IconButton, Problem, useAction } from "./parts";

const TOAST_MS = 4000;
const MARGIN_PX = 8;

const dialogs = signal<readonly { key: number; draw: () => JSX.Element }[]>([]);
const message = signal("");
let lastKey = 0;
let toastTimer: ReturnType<typeof setTimeout> | undefined;

const page = computed(() => JSON.stringify([route.value.view, route.value.path, asOfText.value]));
page.subscribe(() => {
  dialogs.value = [];
});

/** `draw` gives a `Dialog`, or a component that draws one. Going to another page closes it. */
export function openDialog(draw: (close: () => void) => JSX.Element): void {
  const key = ++lastKey;
  const close = (): void => {
    dialogs.value = dialogs.value.filter((dialog) => dialog.key !== key);
  };
  dialogs.value = [...dialogs.value, { key, draw: () => draw(close) }];
}

/** Says briefly that something was done. Errors belong beside their cause. */
export function toast(text: string): void {
  message.value = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => {
    message.value = "";
  }, TOAST_MS);
}

export function Overlays(): JSX.Element {
  return (
    <>
      {dialogs.value.map(({ key, draw: Draw }) => (
        <Draw key={key} />
      ))}
      <div class="toast" role="status">
        {message.value}
      </div>
    </>
  );
}

interface DialogProps {
  title: string;
  close: () => void;
  /** The main button. The dialog shows the error of `run`, or else closes unless it `staysOpen`. */
  action?: { label: string; run: () => unknown; isDangerous?: boolean; isDisabled?: boolean; staysOpen?: boolean };
  /** Stands opposite the buttons. */
  aside?: ComponentChildren;
  /** The dialog is small, and lies over this element. */
  anchor?: Element;
  /** Something has been typed, which one stray key or click must not lose. */
  hasChanges?: boolean;
  isWide?: boolean;
  children?: ComponentChildren;
}

/** Keeps the dialog over where the anchor was, as far as the window allows. Gives the function that ends this. */
function pin(dialog: HTMLElement, anchor: Element): () => void {
  const { left, top } = anchor.getBoundingClientRect();
  const within = (wanted: number, room: number): string =>
    `${Math.max(MARGIN_PX, Math.min(wanted, room - MARGIN_PX))}px`;
  const observer = new ResizeObserver(() => {
    dialog.style.left = within(left - 24, document.documentElement.clientWidth - dialog.offsetWidth);
    dialog.style.top = within(top - 42, innerHeight - dialog.offsetHeight);
  });
  observer.observe(dialog);
  observer.observe(document.documentElement);
  return () => {
    observer.disconnect();
  };
}

function focusFirstField(dialog: HTMLElement): void {
  const field =
    dialog.querySelector(".body :is(input:not([type=radio]), input:checked, textarea, .cm-content)") ??
    dialog.querySelector(".body select, .dismiss");
  (field as HTMLElement | null)?.focus();
  if (field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement) field.select();
}

export function Dialog({
  title,
  close,
  action,
  aside,
  anchor,
  hasChanges,
  isWide,
  children,
}: DialogProps): JSX.Element {
  const element = useRef<HTMLDialogElement>(null);
  const [isWarned, setWarned] = useState(false);
  const [titleId, submission] = [useId(), useAction()];
  useLayoutEffect(() => {
    const [dialog, opener] = [element.current, document.activeElement as HTMLElement | null];
    if (dialog === null) return undefined;
    dialog.showModal();
    const unpin = anchor && pin(dialog, anchor);
    focusFirstField(dialog);
    return () => {
      unpin?.();
      dialog.close();
      (opener?.isConnected ? opener : document.querySelector("main"))?.focus({ preventScroll: true });
    };
  }, []);
  const submit = (event: Event): void => {
    event.preventDefault();
    if (action === undefined || action.isDisabled) return;
    submission.run(async () => {
      await action.run();
      if (!action.staysOpen) close();
    });
  };
  const onEscape = (event: Event): void => {
    if (!hasChanges || isWarned || anchor !== undefined) return;
    event.preventDefault();
    setWarned(true);
  };
  const onPress = ({ target }: Event): void => {
    if (target === element.current && anchor !== undefined && !hasChanges) close();
  };
  return (
    <dialog
      ref={element}
      class={anchor ? "anchored" : isWide ? "wide" : undefined}
      aria-labelledby={titleId}
      onClose={close}
      onCancel={onEscape}
      onMouseDown={onPress}
      onInput={() => {
        setWarned(false);
      }}
    >
      <form onSubmit={submit}>
        <div class="card-head">
          <h2 id={titleId}>{title}</h2>
          <IconButton icon="close" label="Close" onClick={close} />
        </div>
        <div class="body stack">
          {children}
          <Problem error={submission.error} />
          {action && outage.value !== undefined && (
            <div class="notice warn" role="status">
              There is no connection. A change that you have sent may still be made when it is back, even if you close
              this.
            </div>
          )}
        </div>
        <div class="actions">
          <span class="aside" role="status">
            {isWarned ? "Press Escape again to discard this." : aside}
          </span>
          <button type="button" class="dismiss" onClick={close}>
            {action === undefined ? "Done" : "Cancel"}
          </button>
          {action && (
            <button
              class={action.isDangerous ? "danger" : "primary"}
              aria-disabled={submission.isBusy || action.isDisabled}
            >
              {action.label}
            </button>
          )}
        </div>
      </form>
    </dialog>
  );
}

/** Asks before `action` is run. */
export function confirm(title: string, body: ComponentChildren, action: NonNullable<DialogProps["action"]>): void {
  openDialog((close) => (
    <Dialog title={title} close={close} action={action}>
      {body}
    </Dialog>
  ));
}
