/** #/workflows/tasks, /queues and /schedules; one of the first two at /task/ID and /queue/ID. */
import type { JSX } from "preact";

import { route } from "../../router";
import { OneQueue, Queues } from "./queues";
import { Schedules } from "./schedules";
import { OneTask } from "./task";
import { Tasks } from "./tasks";
import "./workflows.css";

export function WorkflowsView(): JSX.Element {
  const [kind, text = ""] = route.value.path;
  const id = Number(/^@?(\d{1,15})$/.exec(text)?.[1]);
  if (kind === "task" && id > 0) return <OneTask id={id} />;
  if (kind === "queue" && id > 0) return <OneQueue id={id} />;
  return kind === "queues" ? <Queues /> : kind === "schedules" ? <Schedules /> : <Tasks />;
}
