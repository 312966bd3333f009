/** The schedules, with their next and last runs. */
import type { JSX } from "preact";
import type { Ref } from "slotdb/wire";

import { write } from "../../data/connection";
import { useLive } from "../../data/live";
import { hasRole, mayChange } from "../../data/rights";
import { count } from "../../format";
import { route } from "../../router";
import { confirm, toast } from "../../ui/dialog";
import { Pager } from "../../ui/pager";
import { Await, Card, Empty } from "../../ui/parts";
import { Time } from "../../ui/time";
import { Scrolling, State, TaskActions, Top, taskHref } from "./parts";

const MISSED = { once: "Makes up one missed run", all: "Makes up all missed runs", skip: "Skips missed runs" };
const OVERLAP = { wait: "waits for the run before", skip: "skips while one runs", allow: "runs may overlap" };

interface Schedule {
  name: string;
  cron: string;
  zone: string;
  missed: keyof typeof MISSED;
  overlap: keyof typeof OVERLAP;
  method: string;
  user: string | null;
  next: Date | null;
  runs: number;
  last: Date | null;
  task: Ref | null;
  outcome: string | null;
  error: string | null;
}

function askToEnd(name: string): void {
  confirm(
    `End the schedule ${name}?`,
    <p>It has no more runs, until a file or a script schedules it again. A run that has begun goes on.</p>,
    {
      label: "End the schedule",
      isDangerous: true,
      run: async () => {
        await write([["eval", "unschedule(name)", { name }]]);
        toast(`Ended ${name}.`);
      },
    },
  );
}

function ScheduleRow({ schedule }: { schedule: Schedule }): JSX.Element {
  const { name, cron, zone, missed, overlap, method, user, next, runs, last, task, outcome, error } = schedule;
  return (
    <tr>
      <th scope="row">
        {name}
        <div class="quiet small">
          <code>{method}</code>
          {user !== null && ` for ${user}`}
        </div>
      </th>
      <td data-label="When">
        <code>{cron}</code> {zone}
        <div class="quiet small">
          {MISSED[missed]} · {OVERLAP[overlap]}
        </div>
      </td>
      <td data-label="Next run" class="wraps">
        {next === null ? <span class="badge bad">stopped</span> : <Time date={next} isExact />}
      </td>
      <td class="numeric" data-label="Runs">
        {count(runs)}
      </td>
      <td data-label="Last run">
        <div class="row">
          {outcome !== null && <State state={outcome} />}
          {last &&
            (task && hasRole("admin") ? (
              <a href={taskHref(task)}>
                <Time date={last} />
              </a>
            ) : (
              <Time date={last} />
            ))}
        </div>
        {error !== null && <div class="task-error wraps">{error}</div>}
        {task && outcome === "failed" && (
          <div class="row">
            <TaskActions task={{ ref: task, state: outcome, method }} what="this run" isPlain />
          </div>
        )}
      </td>
      {mayChange("admin") && (
        <td class="last-actions">
          <button
            class="plain"
            aria-label={`End the schedule ${name}`}
            onClick={() => {
              askToEnd(name);
            }}
          >
            End the schedule
          </button>
        </td>
      )}
    </tr>
  );
}

export function Schedules(): JSX.Element {
  const after = route.value.params.get("after");
  const loaded = useLive<{ rows: readonly Schedule[]; next: string | null }>(["schedules", { after }]);
  return (
    <>
      <Top tab="schedules" />
      <Card>
        <Await loaded={loaded}>
          {({ rows, next }) => (
            <>
              {rows.length === 0 ? (
                <Empty>
                  There are no schedules. <code>schedule(name, cron, zone, call)</code> makes one.
                </Empty>
              ) : (
                <Scrolling label="Schedules" stacks>
                  <thead>
                    <tr>
                      <th>Schedule</th>
                      <th>When</th>
                      <th>Next run</th>
                      <th class="numeric">Runs</th>
                      <th>Last run</th>
                      {mayChange("admin") && (
                        <th>
                          <span class="unseen">Actions</span>
                        </th>
                      )}
                    </tr>
                  </thead>
                  <tbody>
                    {rows.map((schedule) => (
                      <ScheduleRow key={schedule.name} schedule={schedule} />
                    ))}
                  </tbody>
                </Scrolling>
              )}
              <Pager next={next}>By name</Pager>
            </>
          )}
        </Await>
      </Card>
    </>
  );
}
