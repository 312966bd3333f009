import type { JSX } from "preact";

import { Heading } from "../../ui/parts";

export function DeploysView(): JSX.Element {
  return <Heading title="Deploys" />;
}
