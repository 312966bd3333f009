/** How the server is doing. */
import type { JSX } from "preact";
import { useState } from "preact/hooks";

import { request } from "../../data/connection";
import { useLoad } from "../../data/live";
import { hasRole } from "../../data/rights";
import { bytes, count, counted, duration } from "../../format";
import { href } from "../../router";
import { Facts } from "../../ui/facts";
import { Icon } from "../../ui/icon";
import { Await, Card, Empty, Heading, Problem, useAction } from "../../ui/parts";
import { Time } from "../../ui/time";
import { Scrolling } from "../workflows/parts";
import { Chart, type ChartProps } from "./chart";
import { SAMPLE_MS, level, rate, sample, type Reading, type Stats } from "./samples";
import "./monitor.css";

const latency: Reading = (point) =>
  point.before ? (rate("request_seconds")(point) ?? 0) / (rate("requests")(point) || Infinity) : null;

const CHARTS: readonly ChartProps[] = [
  {
    title: "Throughput per second",
    format: count,
    series: [
      ["requests", rate("requests")],
      ["commits", rate("commits")],
    ],
  },
  { title: "Latency", format: duration, least: 1e-4, series: [["mean", latency]] },
  { title: "Log per second", format: bytes, isBytes: true, least: 2048, series: [["written", rate("log_bytes")]] },
  { title: "Cache", format: bytes, isBytes: true, series: [["heap", level("heap_bytes")]] },
  {
    title: "Cache traffic per second",
    format: count,
    series: [
      ["loads", rate("loads")],
      ["evictions", rate("evictions")],
    ],
  },
  {
    title: "Task steps per second",
    format: count,
    series: [
      ["steps", rate("task_steps")],
      ["failures", rate("task_failures")],
    ],
  },
];

function Warnings({ stats }: { stats: Stats }): JSX.Element {
  const warnings = [
    stats.full && "The database is full, and takes only writes that drop data.",
    stats.history_damaged > 0 && "A file of history is damaged. Run slotdb check.",
    stats.tasks_failed > 0 && (
      <a href={href("workflows", [], { state: "failed" })}>
        {counted(stats.tasks_failed, "task has", "tasks have")} failed.
      </a>
    ),
    stats.migration_failed > 0 && (
      <a href={href("tables")}>{counted(stats.migration_failed, "row")} could not be updated.</a>
    ),
    stats.timer_overdue_seconds > 10 && `A timer is ${duration(stats.timer_overdue_seconds)} overdue.`,
  ];
  return (
    <>
      {warnings.map(
        (text) =>
          text && (
            <p class="notice warn alarm">
              <Icon name="warning" />
              {text}
            </p>
          ),
      )}
    </>
  );
}

function Tiles({ stats }: { stats: Stats }): JSX.Element {
  const tiles = [
    ["Objects", count(stats.objects), `${count(stats.resident)} in memory`],
    ["Swept data", bytes(stats.data_bytes), `${bytes(stats.room_bytes)} free`],
    ["Heap", bytes(stats.heap_bytes), `of ${bytes(stats.cache_bytes)}`],
    ["Connections", count(stats.connections), counted(stats.watches, "watch", "watches")],
    ["Unfinished tasks", count(stats.tasks_unfinished), `${count(stats.tasks_failed)} failed`],
    ["Rows to update", count(stats.migration_pending), `${count(stats.index_pending)} to index`],
  ];
  return (
    <dl class="tiles">
      {tiles.map(([name, figure, detail]) => (
        <div class="card">
          <dt>{name}</dt>
          <dd class="figure">{figure}</dd>
          <dd class="quiet">{detail}</dd>
        </div>
      ))}
    </dl>
  );
}

function Panels({ stats }: { stats: Stats }): JSX.Element {
  return (
    <div class="charts">
      <Card title="Readers">
        <div class="body">
          <Facts
            facts={[
              ["Busy", `${count(stats.reads_running)} of ${count(stats.readers)}`],
              ["Waiting", counted(stats.reads_queued, "read")],
              ["So far", counted(stats.reader_runs, "read")],
              ["Snapshots", `${count(stats.snapshots)}, which hold ${bytes(stats.snapshot_bytes)}`],
            ]}
          />
        </div>
      </Card>
      <Card title="History">
        <div class="body">
          {stats.history_limit_bytes === 0 ? (
            <p class="quiet">History is turned off.</p>
          ) : (
            <Facts
              facts={[
                ["Reaches back", stats.history_seconds < 1 ? "under 1 s" : duration(stats.history_seconds)],
                ["Oldest commit", String(stats.history_oldest_commit)],
                ["Newest commit", String(stats.commit)],
                ["Takes", `${bytes(stats.history_bytes)} of ${bytes(stats.history_limit_bytes)}`],
              ]}
            />
          )}
        </div>
      </Card>
      <Card title="Storage">
        <div class="body">
          <Facts
            facts={[
              ["Log files", bytes(stats.log_file_bytes)],
              ["Not yet swept", counted(stats.dirty, "record")],
              ["Free on disk", bytes(stats.disk_free_bytes)],
              [
                "Live backups",
                stats.backup_followers === 0
                  ? "none"
                  : `${count(stats.backup_followers)}, ${counted(stats.backup_lag_commits, "commit")} behind`,
              ],
            ]}
          />
        </div>
      </Card>
    </div>
  );
}

interface Member {
  node: number;
  role: string;
  votes: boolean;
  commit: number | null;
  lag: number | null;
  address?: string | null;
  /** Why it cannot be reached. */
  trouble?: string;
  damaged?: boolean;
  full?: boolean;
}

function Cluster({ term }: { term: number }): JSX.Element {
  const loaded = useLoad((signal) => request<readonly Member[]>("cluster", ["status"], { signal }), [], 2 * SAMPLE_MS);
  const tone = (role: string): string =>
    role === "leader" ? "good" : role === "follower" ? "" : role === "unreachable" ? "bad" : "warn";
  return (
    <Card title="Cluster" detail={`term ${count(term)}`}>
      <Await loaded={loaded}>
        {(members) => (
          <Scrolling label="The cluster's members">
            <thead>
              <tr>
                <th>Node</th>
                <th>Role</th>
                <th>Votes</th>
                <th>Address</th>
                <th class="numeric">Commit</th>
                <th class="numeric">Behind by</th>
              </tr>
            </thead>
            <tbody>
              {members.map(({ node, role, votes, commit, lag, address, trouble, damaged, full }) => (
                <tr key={node}>
                  <th scope="row">{node}</th>
                  <td>
                    <span class={`badge ${tone(role)}`}>{role}</span>{" "}
                    {damaged && <span class="badge bad">damaged</span>}
                    {full && <span class="badge bad">full</span>}
                    {trouble && <div class="task-error wraps">{trouble}</div>}
                  </td>
                  <td>{votes ? "yes" : "no"}</td>
                  <td class="mono">{address}</td>
                  {[commit, lag].map((number) => (
                    <td class="numeric">{number == null ? "–" : count(number)}</td>
                  ))}
                </tr>
              ))}
            </tbody>
          </Scrolling>
        )}
      </Await>
    </Card>
  );
}

interface SlowRequest {
  method: string;
  summary: string;
  ms: number;
  at: Date;
  examined: number;
  scanned: string | null;
}

function SlowRequests(): JSX.Element {
  const loaded = useLoad((signal) => request<readonly SlowRequest[]>("slowlog", [], { signal }), [], 5 * SAMPLE_MS);
  return (
    <Card title="Slowest recent requests">
      <Await loaded={loaded}>
        {(rows) =>
          rows.length === 0 ? (
            <Empty>No request has been slow.</Empty>
          ) : (
            <Scrolling label="Slow requests">
              <thead>
                <tr>
                  <th class="numeric">Took</th>
                  <th>When</th>
                  <th>Request</th>
                  <th>Rows examined</th>
                </tr>
              </thead>
              <tbody>
                {rows.slice(0, 10).map(({ method, summary, ms, at, examined, scanned }) => (
                  <tr>
                    <td class="numeric">{duration(ms / 1000)}</td>
                    <td>
                      <Time date={at} />
                    </td>
                    <td class="mono wraps">
                      <b>{method}</b> {summary}
                    </td>
                    <td>
                      {examined > 0 && count(examined)}{" "}
                      {scanned !== null && <span class="badge warn">scanned {scanned}</span>}
                    </td>
                  </tr>
                ))}
              </tbody>
            </Scrolling>
          )
        }
      </Await>
    </Card>
  );
}

type CensusRow = { type: string } & Record<"stored" | "stored_bytes" | "resident" | "resident_bytes", number>;

function Census(): JSX.Element {
  const [rows, setRows] = useState<readonly CensusRow[]>();
  const { isBusy, error, run } = useAction();
  const take = (): void => {
    run(async () => {
      setRows(await request<readonly CensusRow[]>("census"));
    });
  };
  return (
    <Card
      title="Census"
      actions={
        <button aria-disabled={isBusy} onClick={take}>
          {isBusy ? "Counting…" : "Count the objects"}
        </button>
      }
    >
      <Problem error={error} />
      {rows === undefined ? (
        <Empty>A census reads the whole database, so it is taken only when you ask.</Empty>
      ) : (
        <Scrolling label="Census">
          <thead>
            <tr>
              <th>Type</th>
              {["Stored", "Bytes on disk", "In memory", "Bytes in memory"].map((name) => (
                <th class="numeric">{name}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.map((row) => (
              <tr>
                <th scope="row">{row.type}</th>
                {[count(row.stored), bytes(row.stored_bytes), count(row.resident), bytes(row.resident_bytes)].map(
                  (text) => (
                    <td class="numeric">{text}</td>
                  ),
                )}
              </tr>
            ))}
          </tbody>
        </Scrolling>
      )}
    </Card>
  );
}

export function MonitorView(): JSX.Element {
  const loaded = useLoad(sample, [], SAMPLE_MS);
  return (
    <>
      <Heading
        title="Monitor"
        detail={loaded.value && `SlotDB ${loaded.value.version} · up for ${duration(loaded.value.uptime_seconds)}`}
      />
      <Await loaded={loaded}>
        {(stats) => (
          <>
            <Warnings stats={stats} />
            <Tiles stats={stats} />
            <div class="charts">
              {CHARTS.map((chart) => (
                <Chart {...chart} />
              ))}
            </div>
            <Panels stats={stats} />
            {"node" in stats && <Cluster term={stats.term} />}
            {hasRole("admin") && <SlowRequests />}
            <Census />
          </>
        )}
      </Await>
    </>
  );
}
