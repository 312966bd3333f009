import type { JSX } from "preact";

import { Heading } from "../../ui/parts";

export function MonitorView(): JSX.Element {
  return <Heading title="Monitor" />;
}
