import type { JSX } from "preact";

import { Heading } from "../../ui/parts";

export function TablesView(): JSX.Element {
  return <Heading title="Tables" />;
}
