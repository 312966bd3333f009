/** A class for each of the protocol's error codes, and two for the client's own failures. */

export interface ErrorDetails {
  code?: string;
  message?: string;
  /** The type of the Io exception. */
  type?: string;
  stack?: { label: string; line: number; column?: number; method?: string | null; source?: string }[];
  /** The index of the op that failed. */
  op?: number;
  leader?: string | null;
  /** The request had suspended, and its earlier steps stand. */
  committed?: boolean;
  task?: unknown;
  key?: string;
  /** Of a revert: what has been changed since. */
  conflicts?: readonly Record<string, unknown>[];
  /** The login's token has expired, and the request did not run. */
  expired?: boolean;
  /** Of a watch's error: the watch is over. */
  ended?: boolean;
  /** Trying again cannot help. */
  permanent?: boolean;
}

export class SlotDBError extends Error {
  static readonly code: string = "error";
  readonly code: string;

  constructor(message: string, readonly details: ErrorDetails = {}) {
    super(message);
    this.name = new.target.name;
    this.code = details.code ?? new.target.code;
  }

  static from(details: ErrorDetails): SlotDBError {
    const Class = CLASSES.find(({ code }) => code === details.code) ?? SlotDBError;
    return new Class(details.message ?? "", details);
  }
}

/** An unknown method, wrong parameters, or a value that the server cannot take. */
export class BadRequest extends SlotDBError {
  static override readonly code = "bad_request";
}

/** Io source does not parse. */
export class ScriptSyntaxError extends SlotDBError {
  static override readonly code = "syntax";
}

/** An Io exception was not caught. */
export class ScriptError extends SlotDBError {
  static override readonly code = "exception";
}

/** No such slot, key or object. */
export class NotFound extends SlotDBError {
  static override readonly code = "not_found";
}

/** A check failed, `transact` met conflicts until its deadline, or a lease was lost. */
export class Conflict extends SlotDBError {
  static override readonly code = "conflict";
}

/** A unique index or a required slot was violated. */
export class ConstraintViolated extends SlotDBError {
  static override readonly code = "constraint";
}

/** A script ran out of time, memory or depth, or was cancelled. */
export class BudgetExceeded extends SlotDBError {
  static override readonly code = "budget";
}

/** A stated size was passed. */
export class LimitExceeded extends SlotDBError {
  static override readonly code = "limit";
}

/** Not logged in, or not allowed. */
export class Denied extends SlotDBError {
  static override readonly code = "denied";
}

/** The server's disk is full, or a record is damaged. */
export class StorageError extends SlotDBError {
  static override readonly code = "storage";
}

/** The change feed no longer holds that commit. */
export class Gap extends SlotDBError {
  static override readonly code = "gap";
}

/** No leader could be found in time. */
export class NotLeader extends SlotDBError {
  static override readonly code = "not_leader";
}

/** A write may or may not have happened. Sending it again under `details.key` settles it. */
export class UnknownOutcome extends SlotDBError {
  static override readonly code = "unknown_outcome";
}

/** No server could be reached, or the connection was closed. The request changed nothing. */
export class ConnectionFailed extends SlotDBError {
  static override readonly code = "connection";
}

/** A read gave nothing in time. */
export class Timeout extends SlotDBError {
  static override readonly code = "timeout";
}

const CLASSES: (typeof SlotDBError)[] = [
  BadRequest, ScriptSyntaxError, ScriptError, NotFound, Conflict, ConstraintViolated, BudgetExceeded, LimitExceeded,
  Denied, StorageError, Gap, NotLeader, UnknownOutcome,
];
