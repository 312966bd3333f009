import type { JSX } from "preact";

import { Heading } from "../../ui/parts";

export function ObjectsView(): JSX.Element {
  return <Heading title="Objects" />;
}
