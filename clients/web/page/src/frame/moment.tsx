/** Choosing a past moment, and the banner that marks it. */
import type { JSX } from "preact";
import { useState } from "preact/hooks";

import { newestCommit } from "../data/commits";
import { read, request } from "../data/connection";
import { useLoad } from "../data/live";
import { asOf, commandMoment } from "../data/moment";
import { href, hrefWith, navigate, route } from "../router";
import { Dialog, openDialog } from "../ui/dialog";
import { Icon } from "../ui/icon";
import { parseMoment } from "../values/parse";
import { dateText } from "../values/text";
import { VIEWS } from "../views";

function MomentPicker({ close }: { close: () => void }): JSX.Element {
  const [text, setText] = useState("");
  const run = async (): Promise<void> => {
    const moment = parseMoment(text);
    await read(["inspect", null, { limit: 0 }], { asOf: moment }); // refuses a moment that history does not have
    const params = { asOf: moment instanceof Date ? moment.toISOString() : moment };
    navigate(
      VIEWS.find(({ name }) => name === route.value.view)?.hasPast ? hrefWith(params) : href("objects", [], params),
    );
  };
  return (
    <Dialog title="See the past" close={close} action={{ label: "Show", run }}>
      <label class="field">
        <span class="field-name">A commit, a time in UTC, or an age</span>
        <input
          value={text}
          placeholder="1204, 2025-01-31 14:00 or 2h"
          onInput={(event) => {
            setText(event.currentTarget.value);
          }}
        />
      </label>
      <div class="row">
        {["5m", "1h", "1d"].map((age) => (
          <button
            type="button"
            onClick={() => {
              setText(age);
            }}
          >
            {age} ago
          </button>
        ))}
      </div>
      <p class="quiet">Objects, tables and the console then show that moment. Nothing can be changed there.</p>
    </Dialog>
  );
}

export function MomentButton(): JSX.Element {
  const open = (): void => {
    openDialog((close) => <MomentPicker close={close} />);
  };
  return (
    <button class="moment" onClick={open}>
      <Icon name="clock" />
      <span>See the past</span>
    </button>
  );
}

export function PastBanner({ moment }: { moment: NonNullable<typeof asOf.value> }): JSX.Element {
  const isFixed = commandMoment.value !== undefined;
  const { value: last } = useLoad(
    async () =>
      isFixed
        ? undefined
        : (
            await request<{ rows: { commit: number; at: Date | null }[] }>("log", [{ until: moment, limit: 1 }])
          ).rows.at(0),
    [],
  );
  const commit = typeof moment === "number" ? moment : last?.commit;
  const time = moment instanceof Date ? moment : last?.commit === moment ? last.at : undefined;
  const words = [commit !== undefined && `commit ${commit}`, time && dateText(time).replace(/\.\d+/, "")].filter(
    Boolean,
  );
  return (
    <section class="banner past" aria-label="The moment">
      <Icon name="clock" />
      <span>
        <b>You are looking at the past:</b> {words.join(", ") || String(moment)}
      </span>
      {isFixed ? (
        <span>Set by --as-of</span>
      ) : (
        <span class="row">
          {commit !== undefined && commit > 0 && <a href={hrefWith({ asOf: commit - 1 })}>Earlier</a>}
          {commit !== undefined && commit < (newestCommit.value ?? 0) && (
            <a href={hrefWith({ asOf: commit + 1 })}>Later</a>
          )}
          <a class="button" href={hrefWith({ asOf: undefined })}>
            Back to the present
          </a>
        </span>
      )}
    </section>
  );
}
