/** A dry run's report, as a difference. */
import { diffLines } from "diff";
import type { JSX } from "preact";
import type { Ref } from "slotdb/wire";

import type { ClassInfo, SlotInfo } from "../../data/schema";
import { count, counted } from "../../format";
import { href } from "../../router";
import { Card } from "../../ui/parts";
import { objectHref } from "../../values/value";

interface Finding {
  id: number;
  error: string;
}

interface ClassReport {
  name: string;
  change: "created" | "new version" | "same version";
  affected: number;
  checked: number;
  changed: string[];
  dropped: string[];
  revealed?: string[];
  slotsBefore: SlotInfo[];
  slots: SlotInfo[];
  members?: ClassInfo["members"];
  steps: number[];
  indexesAdded: string[];
  indexesRemoved: string[];
  failed: number;
  failures: Finding[];
  duplicates: number;
  duplicateRows: Finding[];
}

export interface Report {
  refusals: string[];
  classes: ClassReport[];
  methods: { of: string; name: string; change: string; source?: string; sourceBefore?: string }[];
  replaced: string[];
  tasks: { ref: Ref; method: string }[];
  tasksNotListed: number;
  strandedTasks: Finding[];
}

type Line = readonly [sign: "+" | "−" | " ", text: string, note?: string];

function Difference({ lines }: { lines: readonly Line[] }): JSX.Element {
  return (
    <div class="difference mono">
      {lines.map(([sign, text, note]) => {
        const Tag = sign === "+" ? "ins" : sign === "−" ? "del" : "div";
        return (
          <Tag>
            <span class="sign">{sign}</span>
            <span>
              {text}
              {note && <i>{note}</i>}
            </span>
          </Tag>
        );
      })}
    </div>
  );
}

function slotText({
  name,
  allocation,
  required,
  hasDefault,
  readOnly,
  hidden,
  ofType,
  references,
  onDelete,
  inverse,
}: SlotInfo): string {
  const call = (option: string, ...texts: string[]): string =>
    `${option}(${texts.map((text) => JSON.stringify(text)).join(", ")})`;
  return [
    call("slot", name),
    inverse
      ? call("inverse", inverse.class, inverse.slot)
      : allocation === "virtual"
        ? "virtual(…)"
        : allocation !== "instance" && call("allocation", allocation),
    references !== undefined ? call("references", references) : !inverse && ofType !== null && `ofType(${ofType})`,
    onDelete !== undefined && onDelete !== "restrict" && call("onDelete", onDelete),
    required && "required",
    readOnly && "readOnly",
    hidden && "hidden",
    hasDefault && "with a default",
  ]
    .filter(Boolean)
    .join(" ");
}

function linesOfClass(report: ClassReport): Line[] {
  const { slotsBefore, slots, changed, dropped, revealed = [], members = [] } = report;
  const before = new Map(slotsBefore.map((slot) => [slot.name, slotText(slot)]));
  const loss = (name: string): string | undefined => (dropped.includes(name) ? "its values are lost" : undefined);
  return [
    ...slots.flatMap((slot): Line[] => {
      const [old, text] = [before.get(slot.name), slotText(slot)];
      if (old === undefined) return [["+", text]];
      if (old === text && !changed.includes(slot.name)) return [[" ", text]];
      const note = revealed.includes(slot.name)
        ? "end users can then read it"
        : old === text
          ? "its default, keyword or code changes"
          : undefined;
      return [
        ["−", old, loss(slot.name)],
        ["+", text, note],
      ];
    }),
    ...[...before]
      .filter(([name]) => !slots.some((slot) => slot.name === name))
      .map(([name, text]): Line => ["−", text, loss(name)]),
    ...report.indexesRemoved.map((index): Line => ["−", `index ${index}`]),
    ...report.indexesAdded.map((index): Line => ["+", `index ${index}`]),
    ...report.steps.map((step): Line => ["+", `migrate(${step}, …)`]),
    ...members.map(({ name, parameters }): Line => [
      "+",
      parameters === null ? `${name} := …` : `${name} := method(${[...parameters, "…"].join(", ")})`,
    ]),
  ];
}

function linesOfMethod(before = "", now = ""): Line[] {
  const ended = (text: string): string => text && `${text}\n`;
  return diffLines(ended(before), ended(now)).flatMap(({ added, removed, value }) =>
    value
      .split("\n")
      .slice(0, -1)
      .map((text): Line => [added ? "+" : removed ? "−" : " ", text]),
  );
}

function Findings({
  title,
  total,
  rows,
  hrefOf = objectHref,
}: {
  title: string;
  total: number;
  rows: readonly Finding[];
  hrefOf?: (id: number) => string;
}): JSX.Element | null {
  if (total === 0) return null;
  const byCause = new Map<string, number[]>();
  for (const { id, error } of rows) {
    const cause = error.replace(/^\S+ #\d+ cannot be updated: /, "");
    byCause.set(cause, [...(byCause.get(cause) ?? []), id]);
  }
  return (
    <div class="body stack refused-rows">
      <h3>{title}</h3>
      <ul>
        {[...byCause].map(([cause, ids]) => (
          <li>
            {cause}
            <div class="row">
              {ids.map((id) => (
                <a class="mono" href={hrefOf(id)}>
                  @{id}
                </a>
              ))}
            </div>
          </li>
        ))}
      </ul>
      {total > rows.length && <p class="quiet">… and {count(total - rows.length)} more</p>}
    </div>
  );
}

function ClassCard({ report }: { report: ClassReport }): JSX.Element {
  const { name, change, affected, checked, failed, duplicates } = report;
  return (
    <Card
      title={name}
      actions={<span class={`badge ${change === "created" ? "good" : "accent"}`}>{change}</span>}
      detail={
        affected > 0 && `${counted(affected, "row")} to update${checked < affected ? `, ${count(checked)} tried` : ""}`
      }
    >
      <Difference lines={linesOfClass(report)} />
      <Findings title={`The update fails for ${counted(failed, "row")}`} total={failed} rows={report.failures} />
      <Findings
        title={`The unique key is taken for ${counted(duplicates, "row")}`}
        total={duplicates}
        rows={report.duplicateRows}
      />
    </Card>
  );
}

export function ReportView({ report }: { report: Report }): JSX.Element {
  const { methods, replaced, tasks, tasksNotListed, strandedTasks } = report;
  const classes = report.classes.filter(
    (each) => each.change !== "same version" || linesOfClass(each).some(([sign]) => sign !== " "),
  );
  const taskHref = (id: number): string => href("workflows", ["task", id]);
  return (
    <>
      {classes.length + methods.length + replaced.length === 0 && (
        <p class="notice">It changes no class, index or method.</p>
      )}
      {classes.map((each) => (
        <ClassCard report={each} />
      ))}
      {methods.map(({ of, name, change, sourceBefore, source }) => (
        <Card
          title={`${of} ${name}`}
          actions={
            <span class={`badge ${change === "added" ? "good" : change === "removed" ? "bad" : "accent"}`}>
              {change}
            </span>
          }
        >
          <Difference lines={linesOfMethod(sourceBefore, source)} />
        </Card>
      ))}
      {replaced.length > 0 && (
        <Card title="Slots that get another value">
          <p class="body mono">{replaced.join(", ")}</p>
        </Card>
      )}
      {tasks.length + strandedTasks.length > 0 && (
        <Card title="Waiting tasks">
          <Findings
            title="These still need what the file removes"
            total={strandedTasks.length}
            rows={strandedTasks}
            hrefOf={taskHref}
          />
          <Findings
            title="These finish their present call on the old code"
            total={tasks.length + tasksNotListed}
            hrefOf={taskHref}
            rows={tasks.slice(0, 20).map(({ ref, method }) => ({ id: ref.id, error: method }))}
          />
        </Card>
      )}
    </>
  );
}
