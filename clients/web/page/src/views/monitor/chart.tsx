/** A line chart of the samples. Its legend has the latest values, or those under the pointer. */
import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";

import { points, type Reading } from "./samples";

const HEIGHT = 132;
const LEAST_SECONDS = 30;
const COLOURS = ["--accent", "--number"];
const BYTE_STEPS = Array.from({ length: 50 }, (_, power) => 2 ** power);

export interface ChartProps {
  title: string;
  format: (value: number) => string;
  series: readonly (readonly [name: string, read: Reading])[];
  /** The top of the scale is at least this. */
  least?: number;
  isBytes?: boolean;
}

function colour(name: string, alpha = ""): () => string {
  return () => getComputedStyle(document.documentElement).getPropertyValue(name).trim() + alpha;
}

function optionsOf(
  { format, series, least = 4, isBytes }: ChartProps,
  onPoint: (index?: number) => void,
): uPlot.Options {
  const axis = { stroke: colour("--quiet"), font: "11px system-ui, sans-serif", ticks: { show: false } };
  return {
    width: 0,
    height: HEIGHT,
    padding: [8, 14, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false }, points: { size: 6 } },
    scales: {
      x: { time: false, range: (_, min) => [Math.min(min, -LEAST_SECONDS), 0] },
      y: { range: (_, __, max) => [0, Math.max(least, 1.1 * max)] },
    },
    axes: [
      {
        ...axis,
        size: 26,
        space: 70,
        incrs: [10, 30, 60, 120],
        grid: { show: false },
        values: (_, ticks) => ticks.map((tick) => (tick === 0 ? "now" : `${-tick} s`)),
      },
      {
        ...axis,
        size: 58,
        space: 28,
        incrs: isBytes ? BYTE_STEPS : undefined,
        grid: { stroke: colour("--line"), width: 1 },
        values: (_, ticks) => ticks.map((tick) => (tick === 0 ? "0" : format(tick))),
      },
    ],
    series: [
      {},
      ...series.map((_, at) => ({
        stroke: colour(COLOURS[at]),
        fill: colour(COLOURS[at], "1a"),
        width: 1.75,
        points: { show: false },
      })),
    ],
    hooks: {
      setCursor: [
        ({ cursor }) => {
          onPoint(cursor.idx ?? undefined);
        },
      ],
    },
  };
}

export function Chart(props: ChartProps): JSX.Element {
  const { title, format, series } = props;
  const [holder, plot] = [useRef<HTMLDivElement>(null), useRef<uPlot>(undefined)];
  const [pointed, setPointed] = useState<number>();
  const all = points.value;
  useLayoutEffect(() => {
    const element = holder.current as HTMLElement;
    const made = (plot.current = new uPlot(optionsOf(props, setPointed), [[], ...series.map(() => [])], element));
    const sizing = new ResizeObserver(() => {
      made.setSize({ width: element.clientWidth, height: HEIGHT });
    });
    sizing.observe(element);
    return () => {
      sizing.disconnect();
      made.destroy();
    };
  }, []);
  useEffect(() => {
    const end = all.at(-1)?.time ?? 0;
    plot.current?.setData([all.map(({ time }) => time - end), ...series.map(([, read]) => all.map(read))]);
  }, [all]);
  const point = all.at(pointed ?? -1);
  return (
    <section class="card chart">
      <div class="row">
        <h2>{title}</h2>
        {series.map(([name, read], at) => {
          const value = point && read(point);
          return (
            <span class={`legend series-${at}`}>
              {name} <b>{value == null ? "–" : format(value)}</b>
            </span>
          );
        })}
      </div>
      <div ref={holder} class="plot" role="img" aria-label={`${title}, over the last minutes`} />
    </section>
  );
}
