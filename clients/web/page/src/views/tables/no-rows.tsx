/** Why a table shows no rows. */
import type { JSX } from "preact";

import { read } from "../../data/connection";
import { useLoad } from "../../data/live";
import { hrefWith } from "../../router";
import { Empty } from "../../ui/parts";
import { FilterText, pathText } from "./filter-dialog";
import { KINDS, nearMisses, takesValue, testOf, type Filter } from "./filters";
import { asking, matching, textIndexOf, withFilters, type Page, type Question } from "./question";

/** The first filter that matches nothing by itself, and one like it that does match. */
async function diagnose({ cls, filters }: Question, signal: AbortSignal): Promise<{ index: number; instead?: Filter }> {
  const matches = async (filter: Filter): Promise<boolean> =>
    (await read<Page>(["query", cls.ref, { where: [testOf(filter)], limit: 1 }], {}, signal)).rows.length > 0;
  for (const [index, filter] of filters.entries()) {
    if (await matches(filter)) continue;
    for (const instead of nearMisses(filter)) if (await matches(instead).catch(() => false)) return { index, instead };
    return { index };
  }
  return { index: -1 };
}

export function NoRows({ question, start }: { question: Question; start: number }): JSX.Element {
  const { cls, filters, search, searched } = question;
  const { index = -1, instead } =
    useLoad((signal) => diagnose(question, signal), [cls.ref, matching(question)]).value ?? {};
  if (start > 0)
    return (
      <Empty>
        The rows end before this one. <a href={hrefWith({ row: undefined })}>Go to the first row</a>
      </Empty>
    );
  if (cls.count === 0 || (filters.length === 0 && search === undefined)) return <Empty>{cls.name} has no rows.</Empty>;
  const culprit = index < 0 ? undefined : filters[index];
  const indexed = textIndexOf(cls);
  return (
    <div class="empty stack">
      {culprit === undefined ? (
        <p>No row matches {filters.length + Number(search !== undefined) > 1 ? "all of this at once" : "this"}.</p>
      ) : (
        <p>
          No row has <FilterText filter={culprit} />
          {takesValue(culprit.operator) && `, read as ${KINDS[culprit.kind]}`}.
        </p>
      )}
      {instead && (
        <p>
          Some have{" "}
          <a href={withFilters(filters.with(index, instead))}>
            <FilterText filter={instead} />
          </a>
          .
        </p>
      )}
      {search !== undefined && culprit === undefined && (
        <p>
          The search looks for {indexed ? "whole words" : "each word"} in{" "}
          {(indexed ?? [...(searched?.numbers ?? []), ...(searched?.texts ?? [])].map(pathText)).join(", ")}.
          {indexed ? " End a word with * to find those that start so." : " Case and accents do not count."}
        </p>
      )}
      <p>
        <a href={asking({ where: undefined, search: undefined })}>Show all rows</a>
      </p>
    </div>
  );
}
