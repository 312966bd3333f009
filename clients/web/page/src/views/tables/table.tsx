/** One class's instances. */
import { useSignal } from "@preact/signals";
import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Ref } from "slotdb/wire";

import { useCostly } from "../../data/costly";
import { keyOf } from "../../data/live";
import { mayChange } from "../../data/rights";
import { useClasses, type ClassInfo } from "../../data/schema";
import { openDeleteRows, openNewRow } from "../../editing/rows";
import { count, counted } from "../../format";
import { href, hrefWith, navigate, route } from "../../router";
import { openDialog } from "../../ui/dialog";
import { Icon } from "../../ui/icon";
import { ParamInput } from "../../ui/param-input";
import { Heading, Problem } from "../../ui/parts";
import { objectHref } from "../../values/value";
import { ColumnsDialog, OrderDialog } from "./arrange";
import { useSearched } from "./columns";
import { ExportDialog } from "./export";
import { FilterChips, openFilter } from "./filter-dialog";
import { Grid, type Selection } from "./grid";
import { Migration } from "./migration";
import { NoRows } from "./no-rows";
import { asking, matching, ordered, questionOf, textIndexOf, type Page, type Question } from "./question";
import { Explain } from "./explain";
import { sheetOfRows } from "./sheets";
import { SlowRows } from "./slow";
import { Totals } from "./totals";
import { useWindow, type RowWindow } from "./window";

function Toggle({ param, children }: { param: string; children: string }): JSX.Element {
  const isOn = route.value.params.has(param);
  return (
    <button
      aria-pressed={isOn}
      onClick={() => {
        navigate(hrefWith({ [param]: isOn ? undefined : "" }));
      }}
    >
      {children}
    </button>
  );
}

function Tools({ question, total }: { question: Question; total?: number }): JSX.Element {
  const { cls, order, columns, allColumns } = question;
  const [hasValues, hidden] = [
    cls.slots.some(({ inverse }) => inverse === undefined),
    allColumns.length - columns.length,
  ];
  return (
    <>
      {hasValues && (
        <>
          <button
            id="add-filter"
            onClick={() => {
              openFilter(question);
            }}
          >
            <Icon name="filter" />
            Filter
          </button>
          <button
            onClick={() => {
              openDialog((close) => <OrderDialog question={question} close={close} />);
            }}
          >
            Order{order.length > 0 && <span class="badge accent">{order.length}</span>}
          </button>
          <button
            onClick={() => {
              openDialog((close) => <ColumnsDialog question={question} close={close} />);
            }}
          >
            Columns{hidden > 0 && <span class="badge accent">{hidden} hidden</span>}
          </button>
          <Toggle param="totals">Totals</Toggle>
        </>
      )}
      <Toggle param="explain">Explain</Toggle>
      <button
        onClick={() => {
          openDialog((close) => <ExportDialog sheet={sheetOfRows(question)} total={total} close={close} />);
        }}
      >
        <Icon name="download" />
        Export
      </button>
    </>
  );
}

function Foot({
  shown: { start, page },
  total,
  selection,
}: {
  shown: RowWindow;
  total?: number;
  selection: Selection;
}): JSX.Element {
  const chosen = [...selection.value];
  const isPart = start > 0 || page.next !== null;
  const ofAll = total === undefined ? "" : ` of ${count(total)}`;
  const range = `Rows ${count(start + 1)}–${count(start + page.rows.length)}${ofAll}`;
  const goTo = (event: Event): void => {
    event.preventDefault();
    const row = (event.currentTarget as HTMLFormElement).querySelector("input")?.valueAsNumber ?? 1;
    navigate(hrefWith({ row: row > 1 ? row : undefined }));
  };
  return (
    <div class="grid-foot">
      <span id="row-count">{isPart ? page.rows.length > 0 && range : counted(page.rows.length, "row")}</span>
      {chosen.length > 0 && mayChange("write") && (
        <span class="row">
          <button
            class="danger"
            onClick={() => {
              openDeleteRows(chosen.map((id) => new Ref(id)));
            }}
          >
            <Icon name="remove" />
            Delete {counted(chosen.length, "row")}
          </button>
          <button
            onClick={() => {
              selection.value = new Set();
            }}
          >
            Clear
          </button>
        </span>
      )}
      {isPart && (
        <form class="row" onSubmit={goTo}>
          {start > 0 && <a href={hrefWith({ row: undefined })}>First row</a>}
          <label class="row">
            Go to row
            <input type="number" min={1} max={total} required />
          </label>
        </form>
      )}
    </div>
  );
}

/** A selection holds only rows that are loaded, so nothing out of reach of the eye is deleted. */
function useSelection(shown: RowWindow | undefined): Selection {
  const selection = useSignal<ReadonlySet<number>>(new Set());
  const ids = shown?.page.rows.map((row) => row["@ref"].id) ?? [];
  useEffect(() => {
    const kept = ids.filter((id) => selection.value.has(id));
    if (kept.length < selection.value.size) selection.value = new Set(kept);
  }, [keyOf(ids)]);
  return selection;
}

function useTotal(question: Question, shown: RowWindow | undefined): number | undefined {
  const isNarrowed = question.filters.length > 0 || question.search !== undefined;
  const isWhole = shown?.start === 0 && shown.page.next === null;
  const counting = useCostly<Page>(
    isNarrowed && shown && !isWhole
      ? ["query", question.cls.ref, { ...matching(question), limit: 0, total: true }]
      : undefined,
  );
  return !isNarrowed ? question.cls.count : isWhole ? shown.page.rows.length : counting.value?.total;
}

function SearchBox({ cls }: { cls: ClassInfo }): JSX.Element {
  const slots = textIndexOf(cls);
  return (
    <ParamInput
      param="search"
      label={`Search ${cls.name}`}
      isSearch
      resets={{ row: undefined }}
      placeholder={slots === undefined ? `Search ${cls.name}` : `Search ${slots.join(", ")}`}
    />
  );
}

function Rows({
  question,
  isSettling,
  onTotal,
}: {
  question: Question;
  isSettling: boolean;
  onTotal: (total?: number) => void;
}): JSX.Element {
  const { params } = route.value;
  const start = /^[1-9]\d{0,11}$/.test(params.get("row") ?? "") ? Number(params.get("row")) - 1 : 0;
  const { shown, isStale, error } = useWindow(question, start);
  const [total, selection] = [useTotal(question, shown), useSelection(shown)];
  const matches = isStale || isSettling ? undefined : total;
  useEffect(() => {
    onTotal(matches);
    return onTotal;
  }, [matches]);
  return (
    <>
      <div class="row table-tools">
        <SearchBox cls={question.cls} />
        <Tools question={question} total={total} />
      </div>
      {question.filters.length > 0 && (
        <div class="row">
          <FilterChips question={question} />
        </div>
      )}
      {params.has("totals") && <Totals question={question} />}
      {params.has("explain") && <Explain question={question} />}
      {params.has("byId") && question.order.length > 0 && (
        <p class="quiet">
          References are sorted by id.{" "}
          <a class="underlined" href={asking({ byId: undefined })}>
            Sort them by name
          </a>
        </p>
      )}
      {isStale && error === undefined && <SlowRows key={keyOf(ordered(question))} question={question} />}
      <section class="card table-card">
        <Problem error={error} />
        {shown === undefined ? (
          error === undefined ? (
            <p class="empty loading">Loading…</p>
          ) : (
            <StartOver />
          )
        ) : (
          <>
            <Grid question={question} shown={shown} isStale={isStale || isSettling} selection={selection} />
            {shown.page.rows.length === 0 && !isStale && <NoRows question={question} start={start} />}
            <Foot shown={shown} total={total} selection={selection} />
          </>
        )}
      </section>
    </>
  );
}

function StartOver(): JSX.Element {
  return (
    <p class="empty">
      <a href={asking({ where: undefined, search: undefined, order: undefined })}>
        Show all rows, in the order of their ids
      </a>
    </p>
  );
}

export function Table({ cls }: { cls: ClassInfo }): JSX.Element {
  const params = new URLSearchParams(route.value.params);
  const classes = useClasses().value ?? [];
  const [matches, setMatches] = useState<number>();
  const isNarrowed = params.has("where") || params.has("search");
  const needsSlots = params.has("search") && textIndexOf(cls) === undefined;
  const searched = useSearched(cls, needsSlots);
  const isSettling = needsSlots && searched === undefined;
  if (isSettling) params.delete("search");
  let body;
  try {
    body = <Rows question={questionOf(cls, classes, params, searched)} isSettling={isSettling} onTotal={setMatches} />;
  } catch (error) {
    body = (
      <>
        <div class="row">
          <SearchBox cls={cls} />
        </div>
        <section class="card">
          <Problem error={error as Error} />
          <StartOver />
        </section>
      </>
    );
  }
  return (
    <div class="table-view">
      <Heading
        title={cls.name}
        detail={
          <>
            <a href={href("tables")}>Tables</a> ·{" "}
            {isNarrowed && `${matches === undefined ? "some" : count(matches)} of `}
            {counted(cls.count, "row")} · version {cls.version}
          </>
        }
      >
        <a class="button" href={objectHref(cls.ref)}>
          Methods
        </a>
        <a class="button" href={href("history", [], { class: cls.name })}>
          <Icon name="history" />
          Changes
        </a>
        {mayChange("write") && (
          <button
            class="primary"
            onClick={() => {
              openNewRow(cls);
            }}
          >
            <Icon name="add" />
            New row
          </button>
        )}
      </Heading>
      <Migration cls={cls} />
      {body}
    </div>
  );
}
