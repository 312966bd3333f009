/** The log at #/history, narrowed by `object`, `class` and others, and one commit at #/history/commit/NUMBER. */
import type { JSX } from "preact";
import { Ref } from "slotdb/wire";

import { useRested } from "../../data/costly";
import { useLive, useLoad } from "../../data/live";
import { asOf } from "../../data/moment";
import { useClasses, type Inspection } from "../../data/schema";
import { counted } from "../../format";
import { href, hrefWith, navigate, route } from "../../router";
import { Icon } from "../../ui/icon";
import { Pager } from "../../ui/pager";
import { ParamInput } from "../../ui/param-input";
import { Await, Card, Empty, Heading } from "../../ui/parts";
import { Time } from "../../ui/time";
import { parseMoment } from "../../values/parse";
import { Value } from "../../values/value";
import { Changes } from "./changes";
import { Commits, RevertButton, loadCommits } from "./commits";

const PAGE_COMMITS = 25;
const NARROWING = ["object", "slot", "class", "user", "label", "since", "until"];

function objectOf(text: string): Ref {
  if (!/^@?\d{1,15}$/.test(text)) throw new Error("Write an object's id, such as @1043.");
  return new Ref(Number(text.replace("@", "")));
}

async function loadPage(params: URLSearchParams, signal: AbortSignal): ReturnType<typeof loadCommits> {
  const [object, slot, name, user, label, since, until, after] = [...NARROWING, "after"].map(
    (param) => params.get(param) ?? undefined,
  );
  const options = {
    user,
    label,
    limit: PAGE_COMMITS,
    after: after && Number(after),
    since: since && parseMoment(since),
    until: until === undefined ? asOf.value : parseMoment(until, true),
    ...(object === undefined ? { class: name, changes: true } : { slot }),
  };
  const target = object === undefined ? undefined : objectOf(object);
  return loadCommits(target, options, signal).catch((error: unknown) => {
    // "Since last year" is a fair question of a history that is a week long.
    if ((error as { code?: string }).code !== "gap" || since === undefined) throw error;
    return loadCommits(target, { ...options, since: undefined }, signal);
  });
}

function ClassChoice(): JSX.Element {
  const classes = useClasses().value ?? [];
  return (
    <label class="field param">
      <span class="quiet">Table</span>
      <select
        value={route.value.params.get("class") ?? ""}
        onChange={(event) => {
          navigate(hrefWith({ class: event.currentTarget.value || undefined, after: undefined }));
        }}
      >
        <option value="">any</option>
        {classes.map(({ name }) => (
          <option value={name}>{name}</option>
        ))}
      </select>
    </label>
  );
}

/** A List or a Map is an object, so its edits are not among those of what holds it. */
function Collections({ holder }: { holder: Ref }): JSX.Element | null {
  const { slots = {}, types = {} } = useLive<Inspection>(["inspect", holder, { limit: 200, cut: 0 }]).value ?? {};
  const held = Object.entries(slots).flatMap(([name, value]) =>
    value instanceof Ref && ["List", "Map", "SortedMap"].includes(types[value.id] ?? "")
      ? [{ name, id: value.id }]
      : [],
  );
  if (held.length === 0) return null;
  return (
    <p class="row quiet">
      Edits inside a List or a Map are listed apart:
      {held.map(({ name, id }) => (
        <a class="button" href={hrefWith({ object: id, slot: undefined, after: undefined })}>
          Changes of {name}
        </a>
      ))}
    </p>
  );
}

function Log(): JSX.Element {
  const { params } = route.value;
  const loaded = useRested((signal) => loadPage(params, signal), [params.toString()], !params.has("after"));
  const [id, name] = [/^@?(\d{1,15})$/.exec(params.get("object") ?? "")?.[1], params.get("class")];
  const hrefAsOf = (commit: number): string =>
    id !== undefined
      ? href("objects", [`@${id}`], { asOf: commit })
      : href("tables", name === null ? [] : [name], { asOf: commit });
  const resets = { after: undefined };
  return (
    <>
      <Heading
        title="History"
        detail={
          id !== undefined ? (
            <>
              The changes of <Value value={new Ref(Number(id))} isBrief />
            </>
          ) : name !== null ? (
            <>
              The changes of <a href={href("tables", [name])}>{name}</a>
            </>
          ) : (
            "Every commit, newest first"
          )
        }
      >
        {NARROWING.some((param) => params.has(param)) && (
          <a class="button" href={href("history")}>
            All commits
          </a>
        )}
      </Heading>
      <div class="params">
        <ParamInput
          param="object"
          label="Object"
          placeholder="@1043"
          check={objectOf}
          resets={{ ...resets, class: undefined, slot: undefined }}
        />
        {params.has("object") ? <ParamInput param="slot" label="Slot or key" resets={resets} /> : <ClassChoice />}
        <ParamInput param="user" label="User" resets={resets} />
        <ParamInput param="label" label="Label starts with" placeholder="exec, send, task" resets={resets} />
        <ParamInput param="since" label="Since" placeholder="2h, 2025-01-31" check={parseMoment} resets={resets} />
        <ParamInput param="until" label="Until" placeholder="A time or a commit" check={parseMoment} resets={resets} />
      </div>
      {id !== undefined ? (
        <Collections holder={new Ref(Number(id))} />
      ) : (
        name !== null && (
          <p class="quiet">
            Edits inside a row's Lists and Maps are not listed here. The row's own Changes lead to them.
          </p>
        )
      )}
      <Card>
        <Await loaded={loaded}>
          {({ rows, next, oldest }) => (
            <>
              {rows.length === 0 ? (
                <Empty>No commit in history matches this.</Empty>
              ) : (
                <Commits rows={rows} hrefAsOf={hrefAsOf} hidesObject={id !== undefined} />
              )}
              {next === null && oldest > 0 && <Empty>History begins after commit {oldest}.</Empty>}
              <Pager next={next} labels={["Newest", "Older"]} />
            </>
          )}
        </Await>
      </Card>
    </>
  );
}

function OneCommit({ commit }: { commit: number }): JSX.Element {
  const loaded = useLoad(
    (signal) => loadCommits(undefined, { since: commit, until: commit, changes: true }, signal),
    [commit],
  );
  const row = loaded.value?.rows.at(0);
  return (
    <>
      <Heading
        title={`Commit ${commit}`}
        detail={
          <>
            <a href={href("history")}>History</a>
            {row?.user != null && ` · by ${row.user}`}
            {row?.at && (
              <>
                {" "}
                · <Time date={row.at} isExact />
              </>
            )}
          </>
        }
      >
        {row && (
          <a class="button" href={href("tables", [], { asOf: commit - 1 })}>
            <Icon name="clock" />
            Tables before
          </a>
        )}
        {row && (
          <a class="button" href={href("tables", [], { asOf: commit })}>
            <Icon name="clock" />
            Tables after
          </a>
        )}
        {row && <RevertButton row={row} isMain />}
      </Heading>
      <Await loaded={loaded}>
        {() =>
          row === undefined ? (
            <Card>
              <Empty>There is no such commit.</Empty>
            </Card>
          ) : (
            <Card title={row.label ?? "Changes"} detail={counted(row.writes ?? 0, "write")}>
              <div class="body stack">
                {row.changes?.length ? <Changes changes={row.changes} /> : <p class="quiet">It changed no object.</p>}
                {row.cut && (
                  <p class="quiet">
                    These are its first {row.changes?.length} changes. Each object's own history has all of that
                    object's.
                  </p>
                )}
              </div>
            </Card>
          )
        }
      </Await>
    </>
  );
}

export function HistoryView(): JSX.Element {
  const [kind, number = ""] = route.value.path;
  return kind === "commit" && /^[1-9]\d{0,14}$/.test(number) ? <OneCommit commit={Number(number)} /> : <Log />;
}
