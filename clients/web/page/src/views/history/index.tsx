import type { JSX } from "preact";

import { Heading } from "../../ui/parts";

export function HistoryView(): JSX.Element {
  return <Heading title="History" />;
}
