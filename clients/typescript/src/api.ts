/** What the package offers on every platform. */
export { QueryBuilder, type Field, type Key, type Selected, type Test } from "./builder.js";
export { StoredList, StoredMap } from "./collections.js";
export { Database, View, connect, type ChangeBatch } from "./database.js";
export * from "./errors.js";
export { Job } from "./job.js";
export { Pipeline, type PipelineOptions, type Placeholder } from "./pipeline.js";
export type { Condition, Page, Query, Summary } from "./query.js";
export type { Options } from "./settings.js";
export type { Dynamic, Path, QueueRow, Schedule, SchedulePage, Stored } from "./types.js";
export { Watch } from "./watch.js";
export { Decimal, type DecimalLike, type Rounding } from "./decimal.js";
export { Float, NanoDate, Ref } from "./wire.js";
export type { TakeOptions, WorkOptions } from "./worker.js";
export type { HistoryOptions, HistoryRow, LogOptions, LogRow, RevertReport } from "./history.js";
export type { TaskFilter, TaskRow } from "./tasks.js";
