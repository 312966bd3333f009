/** A proxy's slots are on the server, so JavaScript's synchronous reflection cannot answer truthfully. */

/** Traps that throw, where `in`, spreading and `Object.keys` would find an object to be empty. */
export function refuseReflection(remedy: string): ProxyHandler<object> {
  const refuse = (what: string) => (): never => {
    throw new TypeError(`${what} cannot wait for the database; ${remedy}`);
  };
  const refuseTest = refuse("testing for a property");
  return {
    // Libraries test any value for symbols and for `then`.
    has: (target, name) => typeof name === "symbol" || name === "then" ? Reflect.has(target, name) : refuseTest(),
    getOwnPropertyDescriptor: (_, name) => typeof name === "symbol" ? undefined : refuseTest(),
    ownKeys: refuse("listing or spreading properties"),
    defineProperty: refuse("defining a property"),
    setPrototypeOf: refuse("setting the prototype"),
    preventExtensions: refuse("freezing"),
  };
}

/** The key of the method by which Node's console shows an object. */
export const INSPECT = Symbol.for("nodejs.util.inspect.custom");
