/** A picture of one object: its protos above it, and what it refers to on its right. */
import type { JSX } from "preact";
import { Ref } from "slotdb/wire";

import { useLive, useLiveAll } from "../../data/live";
import type { Inspection } from "../../data/schema";
import { labelOf } from "../../editing/editable";
import { cut } from "../../format";
import { Card } from "../../ui/parts";
import { glanceOp, nameOf, sizeText, typeNameOf } from "../../values/glance";
import type { Ancestor } from "./inherited";
import { isMethod } from "./methods";
import { sortedSlots } from "./slots";
import { onwardHref } from "./trail";

const WIDTH = 350;
const BOX = { width: 124, height: 40 };
const [LEFT, RIGHT] = [14, WIDTH - BOX.width - 2];
const [ROW, PROTO_ROW] = [48, 64];
const MOST_NEIGHBOURS = 9;
const MOST_PROTOS = 4;

type Edge = readonly [step: string, to: Ref];

function Box({
  x,
  y,
  kind,
  title,
  caption,
  to,
}: {
  x: number;
  y: number;
  kind: string;
  title: string;
  caption: string;
  to?: string;
}): JSX.Element {
  const parts = (
    <g class={`node ${kind}`} transform={`translate(${x} ${y})`}>
      <rect {...BOX} rx={8} />
      <text class="title" x={10} y={17}>
        {cut(title, 15)}
      </text>
      <text class="caption" x={10} y={31}>
        {cut(caption, 19)}
      </text>
    </g>
  );
  return to === undefined ? (
    parts
  ) : (
    <a href={to}>
      <title>
        {title} {caption}
      </title>
      {parts}
    </a>
  );
}

function Neighbour({
  self,
  edge: [step, ref],
  x,
  y,
  kind,
}: {
  self: Ref;
  edge: Edge;
  x: number;
  y: number;
  kind: string;
}): JSX.Element {
  const { value: glance } = useLive<Inspection>(glanceOp(ref));
  const name = glance && kind !== "proto" && !glance.isClass ? nameOf(glance) : undefined;
  const caption = [name && glance?.type, `@${ref.id}`, glance && sizeText(glance)].filter(Boolean).join(" · ");
  return (
    <Box
      x={x}
      y={y}
      kind={kind}
      title={name ?? (glance ? typeNameOf(glance) : "")}
      caption={caption}
      to={onwardHref(self, step, ref)}
    />
  );
}

/** A short List of objects is drawn as its members. */
function useEdges(self: Ref, object: Inspection | undefined): Edge[] {
  const { items = [], keys } = useLive<Inspection>(glanceOp(self)).value ?? {};
  const steps = [
    ...items.map((item, index) => (keys === "index" ? [index, item] : (item as unknown[]))),
    ...(object ? sortedSlots(object).filter(([, value]) => !isMethod(object, value)) : []),
  ];
  const edges = steps
    .flatMap(([step, value]): Edge[] => (value instanceof Ref && value.id !== self.id ? [[labelOf(step), value]] : []))
    .slice(0, MOST_NEIGHBOURS + 1);
  return useLiveAll<Inspection>(edges.map(([, ref]) => glanceOp(ref))).flatMap(({ value: glance }, index) => {
    const members = keys === undefined && glance?.keys === "index" ? (glance.items ?? []) : [];
    const isShort =
      members.length > 0 && members.length < MOST_NEIGHBOURS / 2 && members.every((item) => item instanceof Ref);
    return isShort ? members.map((member, at): Edge => [`${edges[index][0]}/${at}`, member]) : [edges[index]];
  });
}

export function Graph({
  self,
  title,
  object,
  ancestors,
}: {
  self: Ref;
  title: string;
  object: Inspection | undefined;
  ancestors: readonly Ancestor[];
}): JSX.Element {
  const edges = useEdges(self, object);
  const [shown, protos] = [edges.slice(0, MOST_NEIGHBOURS), ancestors.slice(0, MOST_PROTOS)];
  const selfY = Math.max(protos.length * PROTO_ROW, ((shown.length - 1) * ROW) / 2) + 2;
  const firstY = selfY - ((shown.length - 1) * ROW) / 2;
  const bottom = Math.max(selfY + ROW, firstY + shown.length * ROW);
  const [fromX, fromY] = [LEFT + BOX.width, selfY + BOX.height / 2];
  const hasMore = edges.length > shown.length;
  return (
    <Card title="Protos and neighbours">
      <div class="body">
        <svg class="graph" viewBox={`0 0 ${WIDTH} ${bottom + (hasMore ? 12 : -6)}`} role="group" aria-label="Picture">
          <marker id="arrow" viewBox="0 0 8 8" refX={7} refY={4} markerWidth={6} markerHeight={6} orient="auto">
            <path d="M0 0 8 4 0 8z" />
          </marker>
          {protos.map(({ ref, isDirect, object: proto }, index) => {
            const y = selfY - (index + 1) * PROTO_ROW;
            const [middle, side] = [LEFT + BOX.width / 2, y + BOX.height / 2];
            return (
              <g key={ref.id}>
                <path
                  class="edge proto"
                  d={
                    index > 0 && isDirect
                      ? `M${LEFT} ${fromY}C-3 ${fromY} -3 ${side} ${LEFT - 2} ${side}`
                      : `M${middle} ${y + PROTO_ROW}V${y + BOX.height + 2}`
                  }
                />
                <Neighbour self={self} edge={[proto ? typeNameOf(proto) : "proto", ref]} x={LEFT} y={y} kind="proto" />
              </g>
            );
          })}
          {shown.map((edge, index) => {
            const y = firstY + index * ROW + BOX.height / 2;
            return (
              <g key={edge[0]}>
                <path
                  class="edge"
                  d={`M${fromX} ${fromY}C${fromX + 14} ${fromY} ${fromX + 4} ${y} ${fromX + 22} ${y}H${RIGHT - 2}`}
                />
                <text class="caption step" x={RIGHT - 9} y={y - 6}>
                  {cut(edge[0], 10)}
                </text>
                <Neighbour self={self} edge={edge} x={RIGHT} y={y - BOX.height / 2} kind="neighbour" />
              </g>
            );
          })}
          <Box x={LEFT} y={selfY} kind="self" title={title} caption={`@${self.id}`} />
          {hasMore && (
            <text class="caption" x={RIGHT + 10} y={bottom + 7}>
              and more
            </text>
          )}
        </svg>
      </div>
    </Card>
  );
}
