/** The classes, at #/tables, and the instances of one, at #/tables/CLASS. */
import type { JSX } from "preact";

import { asOf } from "../../data/moment";
import { useClasses, type ClassInfo } from "../../data/schema";
import { count, counted } from "../../format";
import { href, route } from "../../router";
import { Await, Card, Empty, Heading } from "../../ui/parts";
import { Table } from "./table";
import "./tables.css";

function ClassTile({ cls }: { cls: ClassInfo }): JSX.Element {
  const { name, slots, superclasses, outdated, failed } = cls;
  return (
    <li>
      <a class="card class-tile" href={href("tables", [name])}>
        <span class="row">
          <b>{name}</b>
          {superclasses.length > 0 && <span class="quiet">a {superclasses.join(", ")}</span>}
        </span>
        <span class="row">
          <span>
            <span class="figure">{count(cls.count)}</span> <span class="quiet">{cls.count === 1 ? "row" : "rows"}</span>
          </span>
          {outdated > failed && <span class="badge accent">{count(outdated - failed)} to update</span>}
          {failed > 0 && <span class="badge bad">{count(failed)} failed</span>}
        </span>
        <span class="quiet mono slots">{slots.map((slot) => slot.name).join(", ")}</span>
      </a>
    </li>
  );
}

export function TablesView(): JSX.Element {
  const [loaded, name] = [useClasses(), route.value.path.at(0)];
  const cls = loaded.value?.find((each) => each.name === name);
  if (cls !== undefined) return <Table key={cls.name} cls={cls} />;
  return (
    <>
      <Heading title="Tables" detail={loaded.value && counted(loaded.value.length, "class", "classes")} />
      <Await loaded={loaded}>
        {(classes) => (
          <>
            {name && (
              <p class="notice warn">
                There {asOf.value === undefined ? "is" : "was"} no class called {name}.
              </p>
            )}
            {classes.length === 0 && (
              <Card>
                <Empty>
                  There are no classes yet. <code>Class define</code> or <code>slotdb import</code> makes one.
                </Empty>
              </Card>
            )}
            <ul class="class-tiles">
              {classes.map((each) => (
                <ClassTile key={each.name} cls={each} />
              ))}
            </ul>
          </>
        )}
      </Await>
    </>
  );
}
