import type { JSX } from "preact";

import { Heading } from "../../ui/parts";

export function ConsoleView(): JSX.Element {
  return <Heading title="Console" />;
}
