import type { JSX } from "preact";

import { Heading } from "../../ui/parts";

export function WorkflowsView(): JSX.Element {
  return <Heading title="Workflows" />;
}
