/** Aggregates of all the rows that match, and of each group of them. */
import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import { Decimal } from "slotdb/decimal";
import { Float } from "slotdb/wire";

import { useClasses } from "../../data/schema";
import { count, counted } from "../../format";
import { hrefWith, navigate, route, type Params } from "../../router";
import { openDialog } from "../../ui/dialog";
import { Icon } from "../../ui/icon";
import { Card, Empty, IconButton, Problem } from "../../ui/parts";
import { bareText } from "../../values/text";
import { Value } from "../../values/value";
import { useColumnKind } from "./columns";
import { ExportDialog } from "./export";
import { GridEnd } from "./grid";
import { handleGridKey } from "./grid-keys";
import { PERIODS, type Period } from "./groups";
import { namingSlotOf, type Question } from "./question";
import { sheetOfTotals } from "./sheets";
import { Slow } from "./slow";
import { inOrder, useGroups, useWhole, type Group, type Summary } from "./summary";

const PAGE_GROUPS = 200;

function Choice({
  label,
  param,
  none,
  names,
  resets,
}: {
  label: string;
  param: string;
  none: string;
  names: readonly string[];
  resets?: Params;
}): JSX.Element {
  return (
    <label class="row quiet">
      {label}
      <select
        value={route.value.params.get(param) ?? ""}
        onChange={(event) => {
          navigate(hrefWith({ ...resets, group: undefined, [param]: event.currentTarget.value }));
        }}
      >
        <option value="">{none}</option>
        {names.map((name) => (
          <option value={name}>{name}</option>
        ))}
      </select>
    </label>
  );
}

/** An average often has endless digits. Six significant ones, and at least two places, are shown. */
function Average({ value }: { value: unknown }): JSX.Element {
  const exact = bareText(value);
  const [, whole = "", fraction = ""] = /^-?(\d+)\.(\d+)$/.exec(exact) ?? [];
  const places = whole === "0" ? fraction.search(/[1-9]/) + 6 : Math.max(2, 6 - whole.length);
  if (fraction.length <= places) return <Value value={value} isBrief />;
  const rounded = value instanceof Decimal ? value.round(places) : new Float(Number(Number(exact).toFixed(places)));
  return (
    <span class="rounded" title={exact}>
      <span class="quiet">≈ </span>
      <Value value={rounded} isBrief />
    </span>
  );
}

function Measures({ measures, group }: { measures: readonly string[]; group: Group }): JSX.Element {
  return (
    <>
      {group.values.map((value, at) => (
        <td class="numeric">
          {measures[at] === "rows" ? (
            count(value as number)
          ) : measures[at] === "average" ? (
            <Average value={value} />
          ) : (
            <Value value={value} isBrief />
          )}
        </td>
      ))}
    </>
  );
}

/** `measure` is empty for the groups' keys. A measure starts with its greatest. */
function Head({ title, measure, order }: { title: string; measure: string; order: string }): JSX.Element {
  const direction = order === measure ? "ascending" : order === `-${measure}` ? "descending" : undefined;
  const descends = direction === undefined ? measure !== "" : direction === "ascending";
  return (
    <th scope="col" class={measure && "numeric"} aria-sort={direction}>
      <button
        class="plain"
        aria-label={`Order the groups by ${title}`}
        onClick={() => {
          navigate(hrefWith({ groups: `${descends ? "-" : ""}${measure}` || undefined, group: undefined }));
        }}
      >
        {title}
        {direction && <Icon name={direction === "ascending" ? "up" : "down"} />}
      </button>
    </th>
  );
}

function GroupPager({ start, total }: { start: number; total: number }): JSX.Element {
  const end = Math.min(start + PAGE_GROUPS, total);
  const from = (first: number): string => hrefWith({ group: first > 0 ? first + 1 : undefined });
  return (
    <div class="pager">
      <span class="quiet">
        Groups {count(start + 1)}–{count(end)} of {count(total)}
      </span>
      {start > 0 && (
        <a class="button" href={from(start - PAGE_GROUPS)}>
          Previous groups
        </a>
      )}
      {end < total && (
        <a class="button" href={from(end)}>
          Next groups
        </a>
      )}
    </div>
  );
}

function Figures({
  summary,
  groups,
  whole,
}: {
  summary: Summary;
  groups: readonly Group[];
  whole: Group;
}): JSX.Element {
  const { by, period, measures, order } = summary;
  const asked = Math.floor(Number(route.value.params.get("group"))) - 1;
  const start = asked > 0 && asked < groups.length ? asked : 0;
  return (
    <>
      <div
        key={start}
        class="scrolls totals"
        tabIndex={0}
        role="region"
        aria-label="Totals"
        onKeyDown={(event) => {
          handleGridKey(event, event.currentTarget);
        }}
      >
        <table>
          <thead>
            <tr>
              {by && <Head title={by.name} measure="" order={order} />}
              {measures.map((name) =>
                by ? <Head title={name} measure={name} order={order} /> : <th class="numeric">{name}</th>,
              )}
            </tr>
          </thead>
          <tbody>
            {groups.slice(start, start + PAGE_GROUPS).map((group) => (
              <tr>
                <th scope="row">
                  {period && typeof group.key === "string" ? group.key : <Value value={group.key} isBrief />}
                </th>
                <Measures measures={measures} group={group} />
              </tr>
            ))}
          </tbody>
          <tfoot>
            <tr>
              {by && <th scope="row">All {counted(groups.length, "group")}</th>}
              <Measures measures={measures} group={whole} />
            </tr>
          </tfoot>
        </table>
        <GridEnd label="End of the totals" />
      </div>
      {groups.length > PAGE_GROUPS && <GroupPager start={start} total={groups.length} />}
    </>
  );
}

export function Totals({ question }: { question: Question }): JSX.Element {
  const [{ params }, { cls }] = [route.value, question];
  const slots = cls.slots.filter(({ inverse }) => inverse === undefined);
  const [of, by] = ["totals", "by"].map((param) => slots.find(({ name }) => name === params.get(param)));
  const [kind, byKind] = [useColumnKind(cls, of ?? slots[0]), useColumnKind(cls, by ?? of ?? slots[0])];
  const sums = kind === "number" || kind === "decimal" ? ["sum", "average"] : [];
  const period = Object.keys(PERIODS).find((each) => each === params.get("per")) as Period | undefined;
  const summary: Summary = {
    question,
    measures: of === undefined ? ["rows"] : ["rows", ...sums, "min", "max"],
    of,
    by,
    naming: namingSlotOf(by, useClasses().value ?? []),
    period,
    order: params.get("groups") ?? "",
  };
  const [whole, groups] = [useWhole(summary, kind !== undefined), useGroups(summary, kind !== undefined)];
  const sorted = useMemo(() => inOrder(summary, groups.value ?? []), [groups.value, summary.order]);
  const [names, error] = [slots.map(({ name }) => name), whole.error ?? groups.error];
  const isLoaded = whole.value !== undefined && (by === undefined || groups.value !== undefined);
  const openExport = (): void => {
    const total = Math.max(sorted.length, 1);
    openDialog((close) => <ExportDialog sheet={sheetOfTotals(summary)} total={total} close={close} />);
  };
  return (
    <Card
      title="Totals"
      actions={
        <>
          <Choice label="of" param="totals" none="the rows" names={names} />
          <Choice label="by" param="by" none="nothing" names={names} resets={{ per: undefined }} />
          {by && (byKind === "date" || period) && (
            <Choice label="per" param="per" none="value" names={Object.keys(PERIODS)} />
          )}
          {isLoaded && <IconButton icon="download" label="Export the totals" onClick={openExport} />}
          <IconButton
            icon="close"
            label="Close the totals"
            onClick={() => {
              navigate(
                hrefWith({ totals: undefined, by: undefined, per: undefined, groups: undefined, group: undefined }),
              );
            }}
          />
        </>
      }
    >
      <Problem error={error} />
      {isLoaded && whole.value && <Figures summary={summary} groups={sorted} whole={whole.value} />}
      {!isLoaded && error === undefined && (
        <>
          <p class="empty loading">Loading…</p>
          <Slow>Still adding up. Closing the totals stops this.</Slow>
        </>
      )}
      {of && kind === "mixed" && (
        <Empty>There is no sum, since {of.name} holds values that are not all numbers of one kind.</Empty>
      )}
    </Card>
  );
}
