/** One object: `#/objects/@17`, or a path from Lobby such as `#/objects/accounts/a:17`. */
import "./objects.css";

import type { JSX } from "preact";
import { Ref } from "slotdb/wire";

import { Source, outdented } from "../../code/source";
import { useLive } from "../../data/live";
import { targetOf } from "../../data/paths";
import { hasRole, mayChange } from "../../data/rights";
import { useClasses, type ClassInfo, type Inspection } from "../../data/schema";
import { openDeleteRows } from "../../editing/rows";
import { counted } from "../../format";
import { href, route } from "../../router";
import { Icon } from "../../ui/icon";
import { Await, Card, Heading, IconButton, Problem } from "../../ui/parts";
import { nameOf, typeNameOf } from "../../values/glance";
import { Value } from "../../values/value";
import { openWhole } from "../../values/whole";
import { Collection } from "./collection";
import { Graph } from "./graph";
import { Declarations, InstanceSlots } from "./instance";
import { Inherited, useAncestors } from "./inherited";
import { Methods, isMethod } from "./methods";
import { OwnSlots, slotsOp } from "./slots";
import { Trail, lastStep } from "./trail";
import { WhyAlive } from "./why";

const WORKFLOW_PAGES = new Map([
  ["Task", "task"],
  ["Queue", "queue"],
]);

function Plain({ head }: { head: Inspection }): JSX.Element {
  return (
    <Card
      title="Value"
      actions={
        <IconButton
          icon="expand"
          label="Show the whole value"
          onClick={() => {
            openWhole("Value", head.value);
          }}
        />
      }
    >
      <div class="body">
        <Value value={head.value} />
      </div>
    </Card>
  );
}

function Links({
  self,
  head,
  cls,
  isDeletable,
}: {
  self: Ref;
  head: Inspection;
  cls: ClassInfo | undefined;
  isDeletable: boolean;
}): JSX.Element {
  const workflow = cls === undefined ? WORKFLOW_PAGES.get(head.type) : undefined;
  return (
    <>
      {cls && (
        <a class="button" href={href("tables", [cls.name])}>
          <Icon name="table" />
          Table
        </a>
      )}
      {workflow && (workflow === "queue" || hasRole("admin")) && (
        <a class="button" href={href("workflows", [workflow, self.id])}>
          <Icon name="workflow" />
          Workflow
        </a>
      )}
      <a class="button" href={href("history", [], { object: self.id })}>
        <Icon name="history" />
        Changes
      </a>
      {isDeletable && (
        <button
          onClick={() => {
            openDeleteRows([self]);
          }}
        >
          <Icon name="remove" />
          Delete
        </button>
      )}
    </>
  );
}

/** `head` is an inspection with no slots or items. */
function Stored({ self, head, isRoot }: { self: Ref; head: Inspection; isRoot: boolean }): JSX.Element {
  const named = useClasses().value?.find(({ name }) => name === head.type);
  const isClass = named?.ref.id === self.id;
  const classOfInstance = !isClass && named?.ref.id === head.protos.at(0)?.id ? named : undefined;
  const isSpecial = head.keys !== undefined || head.source !== undefined || "value" in head;
  const hasSlots = (head.next as unknown[] | null)?.[0] === "slot";
  const loaded = useLive<Inspection>(isSpecial && !hasSlots ? undefined : slotsOp(self));
  const isDeleted = useLive<boolean>(classOfInstance && ["send", self, "isDeleted"]).value === true;
  const [object, ancestors] = [loaded.value, useAncestors(head)];
  const isProto = head.builtin !== undefined || (!classOfInstance && object !== undefined && "type" in object.slots);
  const name =
    isProto || isClass ? undefined : ((object && nameOf(object)) ?? (classOfInstance ? undefined : lastStep()));
  const hasMethods = object !== undefined && Object.values(object.slots).some((value) => isMethod(object, value));
  // Unless it is readOnly, a slot is protected for the code that it leads to, which a deletion would drop too.
  const holdsCode = classOfInstance?.slots.some((slot) => !slot.readOnly && object?.protected?.includes(slot.name));
  const title = name === undefined ? typeNameOf(head) : /^\d+$/.test(name) ? `${head.type} ${name}` : name;
  const detail = [title === name && head.type, isClass && `Class of ${counted(named.count, "row")}`, `@${self.id}`];
  return (
    <>
      <Heading
        title={title}
        detail={
          <>
            {detail.filter(Boolean).join(" · ")} {isDeleted && <span class="badge bad">deleted</span>}
          </>
        }
      >
        <Links
          self={self}
          head={head}
          cls={isClass ? named : classOfInstance}
          isDeletable={holdsCode === false && !isDeleted && mayChange("write")}
        />
      </Heading>
      <Problem error={loaded.error} />
      <div class="columns">
        <div class="stack">
          {"value" in head && <Plain head={head} />}
          {head.source !== undefined && (
            <Card title="Source" detail={head.label}>
              <div class="body">
                <Source text={outdented(head.source)} firstLine={head.line} />
              </div>
            </Card>
          )}
          {head.keys !== undefined && head.builtin === undefined && <Collection self={self} head={head} />}
          {isClass && <Declarations cls={named} />}
          {object &&
            (classOfInstance ? (
              <InstanceSlots self={self} object={object} cls={classOfInstance} isDeleted={isDeleted} />
            ) : (
              <OwnSlots self={self} object={object} />
            ))}
          {object && !classOfInstance && (hasMethods || (mayChange("admin") && !isSpecial)) && (
            <Methods self={self} object={object} />
          )}
          {ancestors.map((ancestor) => (
            <Inherited key={ancestor.ref.id} ancestor={ancestor} />
          ))}
        </div>
        <div class="stack">
          <Graph self={self} title={title} object={object} ancestors={ancestors} />
          {!isRoot && <WhyAlive self={self} />}
        </div>
      </div>
    </>
  );
}

export function ObjectsView(): JSX.Element {
  const { path } = route.value;
  const loaded = useLive<Inspection>(["inspect", targetOf(path), { limit: 0, rights: true }]);
  const isRoot = path.length === 0 || loaded.value?.builtin === "Lobby";
  return (
    <>
      {!isRoot && <Trail />}
      {loaded.value === undefined && loaded.error && <Heading title={path.join("/") || "Lobby"} />}
      <Await loaded={loaded}>
        {(head) =>
          head.id === null ? (
            <>
              <Heading title={path.at(-1) ?? ""} detail={head.type} />
              <Plain head={head} />
            </>
          ) : (
            <Stored key={head.id} self={new Ref(head.id)} head={head} isRoot={isRoot} />
          )
        }
      </Await>
    </>
  );
}
