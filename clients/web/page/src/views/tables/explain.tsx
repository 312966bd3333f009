/** How the server finds a table's rows. */
import type { JSX } from "preact";

import { useCostly } from "../../data/costly";
import { count, counted } from "../../format";
import { hrefWith, navigate } from "../../router";
import { Await, Card, IconButton } from "../../ui/parts";
import { ordered, type Page, type Plan, type Question } from "./question";
import { WINDOW_ROWS } from "./window";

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
