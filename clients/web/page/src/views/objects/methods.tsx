/** An object's methods, as their source. */
import type { JSX } from "preact";
import { Ref } from "slotdb/wire";

import { Source, outdented } from "../../code/source";
import { useLive } from "../../data/live";
import { mayChange } from "../../data/rights";
import type { Inspection } from "../../data/schema";
import { confirmMethodRemoval, openMethodEditor } from "../../editing/method";
import { Icon } from "../../ui/icon";
import { Card, Empty, IconButton, Problem } from "../../ui/parts";
import { typeNameOf } from "../../values/glance";
import { MarkedText } from "../../values/value";

function typeOf(object: Inspection, value: unknown): string | undefined {
  return value instanceof Ref ? object.types[value.id] : undefined;
}

function isBuiltInMethod(object: Inspection, value: unknown): boolean {
  return typeOf(object, value) === "CFunction";
}

export function isMethod(object: Inspection, value: unknown): boolean {
  return typeOf(object, value) === "Block" || isBuiltInMethod(object, value);
}

function Method({
  holder,
  owner,
  name,
  method,
}: {
  holder: Ref;
  owner: string;
  name: string;
  method: Ref;
}): JSX.Element {
  const { value: seen, error } = useLive<Inspection>(["inspect", method, { limit: 0 }]);
  const source = seen?.source;
  return (
    <div class="method">
      <div class="method-head">
        <h3>
          <MarkedText text={name} />
        </h3>
        {seen?.label !== undefined && (
          <span class="quiet">
            {seen.label}:{seen.line}
          </span>
        )}
        {/* A name with a space is a rule's, which only its class's definition changes. */}
        {mayChange("admin") && !name.includes(" ") && (
          <span class="row-actions">
            {/* A block has the variables of the place that made it, which its source would not bring back. */}
            {!source?.startsWith("block") && (
              <IconButton
                icon="edit"
                label={`Edit ${name}`}
                onClick={() => {
                  if (seen) openMethodEditor({ holder, owner, name, seen });
                }}
              />
            )}
            <IconButton
              icon="remove"
              label={`Remove ${name}`}
              onClick={() => {
                if (source) confirmMethodRemoval(holder, name, source);
              }}
            />
          </span>
        )}
      </div>
      <Problem error={error} />
      {source !== undefined && <Source text={outdented(source)} />}
    </div>
  );
}

export function MethodList({ self, object }: { self: Ref; object: Inspection }): JSX.Element {
  const methods = Object.entries(object.slots)
    .filter(([, value]) => isMethod(object, value))
    .sort(([one], [other]) => one.localeCompare(other, "en"));
  const builtIn = methods.filter(([, value]) => isBuiltInMethod(object, value));
  return (
    <>
      {methods
        .filter((method) => !builtIn.includes(method))
        .map(([name, method]) => (
          <Method key={name} holder={self} owner={typeNameOf(object)} name={name} method={method as Ref} />
        ))}
      {builtIn.length > 0 && (
        <div class="method">
          <div class="method-head">
            <h3>Built in</h3>
          </div>
          <div class="row">
            {builtIn.map(([name]) => (
              <code class="badge">{name}</code>
            ))}
          </div>
        </div>
      )}
    </>
  );
}

export function Methods({ self, object }: { self: Ref; object: Inspection }): JSX.Element {
  return (
    <Card
      title="Methods"
      actions={
        mayChange("admin") &&
        object.keys === undefined && (
          <button
            onClick={() => {
              openMethodEditor({ holder: self, owner: typeNameOf(object) });
            }}
          >
            <Icon name="add" />
            Add method
          </button>
        )
      }
    >
      {Object.values(object.slots).some((value) => isMethod(object, value)) ? (
        <MethodList self={self} object={object} />
      ) : (
        <Empty>It has no methods of its own.</Empty>
      )}
    </Card>
  );
}
