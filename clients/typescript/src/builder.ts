/** Builds a query step by step. Given the declarations of `slotdb types`, the compiler checks each step. */
import { Is, check, checkOptions, takes } from "./arguments.js";
import type { Database } from "./database.js";
import type { Decimal } from "./decimal.js";
import type { Condition, Field as AnyField, Operator, Page, Query } from "./query.js";
import type { Dynamic, Returned, Scalar, Stored } from "./types.js";
import type { Watch } from "./watch.js";

type IsDynamic<T> = 0 extends 1 & T ? true : false;

/** The instances that a class's declaration makes. */
export type InstanceOf<Class> = IsDynamic<Class> extends true ? Dynamic
  : Class extends { find(...slots: never[]): infer Instance } ? NonNullable<Instance> : never;

export type ClassName<Root> = IsDynamic<Root> extends true ? string
  : { [Name in keyof Root & string]: IsDynamic<Root[Name]> extends true ? never
    : [InstanceOf<Root[Name]>] extends [never] ? never : Name }[keyof Root & string];

type Slot<T> = { [Name in keyof T & string]: IsDynamic<T[Name]> extends true ? Name
  : T[Name] extends (...args: never[]) => unknown ? never : Name }[keyof T & string];

interface Inverse<Row> { asList(): Row[] }

/** The instance that a slot of this type refers to. */
type One<Value> = IsDynamic<Value> extends true ? Dynamic
  : Exclude<Value, Scalar | Inverse<unknown> | readonly unknown[] | ReadonlyMap<unknown, unknown>>;

/** The instances that an inverse or a List leads to. */
type Many<Value> = Value extends Inverse<infer Row> ? Row : Value extends readonly (infer Item)[] ? Item : never;

/** The paths from T, each with the type at its end. The types go through three references. */
type Paths<T, Before extends readonly string[] = []> = { [Name in Slot<T>]: IsDynamic<T[Name]> extends true
  ? { path: readonly [...Before, Name, ...string[]]; value: Dynamic }
  : T[Name] extends Inverse<unknown> ? never
  : { path: readonly [...Before, Name]; value: T[Name] }
    | (Before["length"] extends 3 ? never : [One<T[Name]>] extends [never] ? never
      : Paths<One<T[Name]>, [...Before, Name]>)
}[Slot<T>];

type Operand<Value> = IsDynamic<Value> extends true ? unknown
  : Value extends Decimal ? Decimal | number | bigint : Value extends Scalar ? Value : Value | Stored<Value>;

type Comparison<Subject, Value> = IsDynamic<Value> extends true ? readonly [Subject, Operator, unknown]
  : readonly [Subject, "==" | "!=", Operand<Value> | null]
    | readonly [Subject, "in", readonly (Operand<Value> | null)[] | ReadonlySet<Operand<Value> | null>]
    | (NonNullable<Value> extends Scalar ? readonly [Subject, "<" | "<=" | ">" | ">=", Operand<NonNullable<Value>>]
      : never)
    | (NonNullable<Value> extends string
      ? readonly [Subject, "prefix" | "contains" | "equalsAnyCase" | "mentions", string] : never)
    | (NonNullable<Value> extends readonly unknown[] ? readonly [Subject, "contains", unknown] : never);

/** A path of one slot may be given as that slot's name. */
type Subject<Path> = Path | (Path extends readonly [infer Name] ? Name
  : Path extends readonly [infer Name, ...infer Rest] ? string[] extends Rest ? Name : never : never);

type Comparisons<Each> = Each extends { path: infer Path; value: infer Value } ? Comparison<Subject<Path>, Value>
  : never;

/** A test of an instance of type T. */
export type Test<T> = IsDynamic<T> extends true ? Condition : Comparisons<Paths<T>> | Joint<T>;
type Joint<T> = { any: readonly Test<T>[] } | { all: readonly Test<T>[] } | { not: Test<T> };

type Reversed<Key> = Key extends string ? `-${Key}`
  : Key extends readonly [infer Name extends string, ...infer Rest] ? readonly [`-${Name}`, ...Rest] : never;
type Keys<Each> = Each extends { path: infer Path } ? Subject<Path> | Reversed<Subject<Path>> : never;

/** A slot or a path to order by. A `-` before its first name reverses it. */
export type Key<T> = IsDynamic<T> extends true ? string | readonly string[] : Keys<Paths<T>>;

interface NestedQuery<T> {
  select?: readonly Field<T>[];
  where?: readonly Test<T>[];
  order?: readonly Key<T>[];
  search?: string;
  offset?: number;
  limit?: number;
  total?: boolean;
}

type Nesting<T> = { readonly [Name in Slot<T>]?: IsDynamic<T[Name]> extends true ? readonly AnyField[] | object
  : ([One<T[Name]>] extends [never] ? never : readonly Field<One<T[Name]>>[])
    | ([Many<T[Name]>] extends [never] ? never : readonly Field<Many<T[Name]>>[] | NestedQuery<Many<T[Name]>>) };

/** A slot to select, or slots with what to select of the rows that they lead to. */
export type Field<T> = IsDynamic<T> extends true ? AnyField : Slot<T> | Nesting<T>;

type Plain<Value> = IsDynamic<Value> extends true ? Dynamic
  : Value extends Inverse<infer Row> ? readonly Stored<Row>[] : Returned<Value>;

type RowsOf<T, Nested> = Nested extends readonly unknown[] ? readonly Selected<T, Nested>[]
  : { readonly rows: readonly (Nested extends { select: infer Fields } ? Selected<T, Fields> : Stored<T>)[] }
    & (Nested extends { total: true } ? { readonly total: number } : unknown);

type Deep<Value, Nested> = IsDynamic<Value> extends true ? Dynamic
  : Value extends null ? null : [Many<Value>] extends [never] ? Selected<Value, Nested> : RowsOf<Many<Value>, Nested>;

type NamesIn<Item> = Item extends string ? Item : keyof Item;
type NestedIn<Item, Name> = Item extends string ? never : Name extends keyof Item ? Item[Name] : never;

/** A row of T with these fields. A slot that is unbound is left out. */
export type Selected<T, Fields> = IsDynamic<T> extends true ? Dynamic
  : Fields extends readonly (infer Item)[] ? { readonly "@ref": Stored<T> } & {
    readonly [Name in NamesIn<Item> & keyof T]: (null extends T[Name] ? undefined : never)
      | ([NestedIn<Item, Name>] extends [never] ? Plain<T[Name]> : Deep<T[Name], NestedIn<Item, Name>>)
  } : never;

function needsValue(step: string): TypeError {
  return new TypeError(`${step} needs a value; leave that step out to do without`);
}

function rowCount(step: string, count: number | null | undefined): number {
  if (count == null) throw needsValue(step);
  check(`the count of ${step}`, count, Is.count);
  return count;
}

/** A question about the instances of a class, from `db.from`. Each step gives a new one. */
export class QueryBuilder<T = Dynamic, Row = Stored<T>> implements AsyncIterable<Row> {
  readonly #db: Database;
  readonly #cls: unknown;
  readonly #query: Query & { where: readonly Condition[] };

  /** Use `db.from`. */
  constructor(db: Database, cls: unknown, query: Query & { where: readonly Condition[] }) {
    this.#db = db;
    this.#cls = cls;
    this.#query = query;
  }

  /** Keeps the rows that pass all these tests, and those of any earlier `where`. */
  where(...tests: readonly Test<T>[]): QueryBuilder<T, Row> {
    return this.#with({ where: [...this.#query.where, ...tests as readonly Condition[]] });
  }

  /** Keeps the rows that the class's text index finds, the best first unless there is an order. */
  @takes(1)
  search(text: string): QueryBuilder<T, Row> {
    return this.#once("search", { search: text });
  }

  orderBy(...keys: readonly Key<T>[]): QueryBuilder<T, Row> {
    return this.#once("orderBy", { order: keys as Query["order"] });
  }

  /** Leaves out the first rows. As in SQL, it applies before the limit, whichever is given first. */
  @takes(1)
  offset(count: number): QueryBuilder<T, Row> {
    return this.#with({ offset: (this.#query.offset ?? 0) + rowCount("offset", count) });
  }

  /** Of several limits, the smallest counts. */
  @takes(1)
  limit(count: number): QueryBuilder<T, Row> {
    return this.#with({ limit: Math.min(this.#query.limit ?? Infinity, rowCount("limit", count)) });
  }

  /** Makes each row a plain object of these slots and of "@ref", in place of a proxy. */
  select<Fields extends readonly Field<T>[]>(...fields: Fields): QueryBuilder<T, Selected<T, Fields>> {
    return this.#once("select", { select: fields as readonly AnyField[] });
  }

  /** With `after`, the page starts there, whatever the offset. */
  page(options: { after?: string | null; total: true; explain?: boolean }): Promise<Page<Row> & { total: number }>;
  page(options?: Pick<Query, "after" | "total" | "explain">): Promise<Page<Row>>;
  @takes(1)
  page(given: Pick<Query, "after" | "total" | "explain"> = {}): Promise<Page<Row>> {
    const options = checkOptions("page", given, { after: Is.text, total: Is.boolean, explain: Is.boolean });
    const offset = options.after == null ? this.#query.offset : undefined;
    return this.#db.page(this.#cls, { ...this.#query, offset, ...options });
  }

  [Symbol.asyncIterator](): AsyncGenerator<Row, void> {
    return this.#db.query(this.#cls, this.#query);
  }

  @takes(0)
  async toArray(): Promise<Row[]> {
    const rows: Row[] = [];
    for await (const row of this) rows.push(row);
    return rows;
  }

  /** How many rows a loop would give. A page's `total` counts all the matches. */
  @takes(0)
  async count(): Promise<number> {
    const { where, search, offset = 0, limit = Infinity } = this.#query;
    return Math.min(Math.max(await this.#db.count(this.#cls, { where, search }) - offset, 0), limit);
  }

  /** The page now, and again whenever a commit changes it. */
  @takes(1)
  watch(options: Pick<Query, "total"> = {}): Watch<Page<Row>> {
    return this.#db.watchPage(this.#cls, { ...this.#query, ...checkOptions("watch", options, { total: Is.boolean }) });
  }

  #once<Next = Row>(step: string, option: Pick<Query, "search" | "order" | "select">): QueryBuilder<T, Next> {
    if (Object.values(option).some((value: unknown) => value == null)) throw needsValue(step);
    if (Object.keys(option).some((name) => name in this.#query)) {
      throw new TypeError(`a query has one ${step}, and a second would drop the first; give everything in one`);
    }
    return this.#with(option);
  }

  #with<Next = Row>(options: Omit<Query, "where"> & { where?: readonly Condition[] }): QueryBuilder<T, Next> {
    return new QueryBuilder(this.#db, this.#cls, { ...this.#query, ...options });
  }
}
