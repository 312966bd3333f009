/** Aggregates of all the rows that match, and how the server finds those rows. */
import type { JSX } from "preact";
import { Decimal } from "slotdb/decimal";
import { Float } from "slotdb/wire";

import { useCostly } from "../../data/costly";
import type { SlotInfo } from "../../data/schema";
import { count, counted } from "../../format";
import { hrefWith, navigate, route } from "../../router";
import { Await, Card, Empty, IconButton } from "../../ui/parts";
import { bareText } from "../../values/text";
import { Value } from "../../values/value";
import { cellOf, useColumnKind } from "./columns";
import { matching, ordered, type Page, type Plan, type Question } from "./question";
import { WINDOW_ROWS } from "./window";

const MOST_GROUPS = 200;

function SlotChoice({
  label,
  param,
  none,
  slots,
}: {
  label: string;
  param: string;
  none: string;
  slots: readonly SlotInfo[];
}): JSX.Element {
  return (
    <label class="row quiet">
      {label}
      <select
        value={route.value.params.get(param) ?? ""}
        onChange={(event) => {
          navigate(hrefWith({ [param]: event.currentTarget.value }));
        }}
      >
        <option value="">{none}</option>
        {slots.map(({ name }) => (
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

export function Totals({ question }: { question: Question }): JSX.Element {
  const slots = question.cls.slots.filter(({ inverse }) => inverse === undefined);
  const [of, by] = ["totals", "by"].map((param) => slots.find(({ name }) => name === route.value.params.get(param)));
  const kind = useColumnKind(question.cls, of ?? slots[0]);
  const functions =
    of === undefined ? [] : [...(kind === "number" || kind === "decimal" ? ["sum", "average"] : []), "min", "max"];
  // A slot may be called `count` or `sum`, but no slot's name is likely to end in brackets.
  const summarize = {
    by: by && [by.name],
    "count()": "count",
    ...Object.fromEntries(functions.map((name) => [`${name}()`, [name, of?.name]])),
  };
  if (by === undefined) delete summarize.by;
  const loaded = useCostly<Page>(kind && ["query", question.cls.ref, { ...matching(question), summarize }]);
  return (
    <Card
      title="Totals"
      actions={
        <>
          <SlotChoice label="of" param="totals" none="the rows" slots={slots} />
          <SlotChoice label="by" param="by" none="nothing" slots={slots} />
          <IconButton
            icon="close"
            label="Close the totals"
            onClick={() => {
              navigate(hrefWith({ totals: undefined, by: undefined }));
            }}
          />
        </>
      }
    >
      <Await loaded={loaded}>
        {({ rows }) => (
          <div class="scrolls totals" tabIndex={0} role="region" aria-label="Totals">
            <table>
              <thead>
                <tr>
                  {by && <th>{by.name}</th>}
                  {["rows", ...functions].map((name) => (
                    <th class="numeric">{name}</th>
                  ))}
                </tr>
              </thead>
              <tbody>
                {rows.slice(0, MOST_GROUPS).map((row) => (
                  <tr>
                    {by && (
                      <th scope="row">
                        <Value value={cellOf(row, by.name)} isBrief />
                      </th>
                    )}
                    <td class="numeric">{count(row["count()"] as number)}</td>
                    {functions.map((name) => (
                      <td class="numeric">
                        {name === "average" ? (
                          <Average value={row["average()"]} />
                        ) : (
                          <Value value={row[`${name}()`]} isBrief />
                        )}
                      </td>
                    ))}
                  </tr>
                ))}
              </tbody>
            </table>
            {of && kind === "mixed" && (
              <Empty>There is no sum, since {of.name} holds values that are not all numbers of one kind.</Empty>
            )}
            {rows.length > MOST_GROUPS && (
              <Empty>
                These are the first {MOST_GROUPS} of {count(rows.length)} groups. Add a filter to see others.
              </Empty>
            )}
          </div>
        )}
      </Await>
    </Card>
  );
}

function PlanText({ plan: { index, scan, through, sorts, examined, rows } }: { plan: Plan }): JSX.Element {
  return (
    <ul class="plan">
      <li>
        {index !== null ? (
          <>
            It reads the index <code>{index}</code>.
          </>
        ) : (
          `No index serves it, so it scans the ${scan === "objects" ? "rows, and loads each" : "stored records"}.`
        )}
      </li>
      {Object.entries(through ?? {}).map(([slot, plan]) => (
        <li>
          It first finds the targets of <code>{slot}</code>:<PlanText plan={plan} />
        </li>
      ))}
      {sorts && <li>It sorts the matches, since no index gives this order.</li>}
      <li>
        It examines <b>{counted(examined, "row")}</b> to give <b>{count(rows)}</b>.
      </li>
    </ul>
  );
}

export function Explain({ question }: { question: Question }): JSX.Element {
  const loaded = useCostly<Page>([
    "query",
    question.cls.ref,
    { ...ordered(question), limit: WINDOW_ROWS, explain: true },
  ]);
  const indexes = question.cls.indexes.map(({ name, unique }) => (unique ? `unique ${name}` : name));
  return (
    <Card
      title="Explain"
      detail="how the first page is found"
      actions={
        <IconButton
          icon="close"
          label="Close the explanation"
          onClick={() => {
            navigate(hrefWith({ explain: undefined }));
          }}
        />
      }
    >
      <Await loaded={loaded}>
        {({ explain }) => (
          <div class="body stack">
            {explain && <PlanText plan={explain} />}
            <div class="row quiet">
              {indexes.length === 0 ? "The class has no index." : "Indexes"}
              {indexes.map((name) => (
                <span class="badge">{name}</span>
              ))}
            </div>
          </div>
        )}
      </Await>
    </Card>
  );
}
