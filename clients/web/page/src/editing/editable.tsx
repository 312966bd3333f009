/** A stored value that can be changed where it is shown. */
import type { JSX } from "preact";
import type { Ref } from "slotdb/wire";

import type { SlotInfo } from "../data/schema";
import { Value, type ValueProps } from "../values/value";

export interface EditableProps extends ValueProps {
  holder: Ref;
  /** A slot's name, a key or an index. */
  step: unknown;
  /** If the holder is an instance, what its class says of the slot. */
  slot?: SlotInfo;
}

export function Editable({ value, isBrief }: EditableProps): JSX.Element {
  return <Value value={value} isBrief={isBrief} />;
}
