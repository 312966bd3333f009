/** The views, in the order of the menu. Each reads `route` for the rest of its address. */
import type { FunctionComponent } from "preact";

import type { Role } from "../data/rights";
import type { IconName } from "../ui/icon";
import { ConsoleView } from "./console";
import { DeploysView } from "./deploys";
import { HistoryView } from "./history";
import { MonitorView } from "./monitor";
import { ObjectsView } from "./objects";
import { TablesView } from "./tables";
import { WorkflowsView } from "./workflows";

export interface View {
  name: string;
  title: string;
  icon: IconName;
  /** The lowest that has a use for it. */
  role: Role;
  /** Whether it can show a past moment. */
  hasPast: boolean;
  Component: FunctionComponent;
}

export const VIEWS: readonly View[] = [
  { name: "objects", title: "Objects", icon: "objects", role: "read", hasPast: true, Component: ObjectsView },
  { name: "tables", title: "Tables", icon: "table", role: "read", hasPast: true, Component: TablesView },
  { name: "history", title: "History", icon: "history", role: "read", hasPast: true, Component: HistoryView },
  { name: "workflows", title: "Workflows", icon: "workflow", role: "read", hasPast: false, Component: WorkflowsView },
  { name: "deploys", title: "Deploys", icon: "deploy", role: "admin", hasPast: false, Component: DeploysView },
  { name: "console", title: "Console", icon: "console", role: "admin", hasPast: true, Component: ConsoleView },
  { name: "monitor", title: "Monitor", icon: "monitor", role: "read", hasPast: false, Component: MonitorView },
];
