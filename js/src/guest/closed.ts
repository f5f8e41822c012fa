// What `await` and the encoder look for on any value.
const PROBES = ["then", "toJSON"];

/** Reading a member that it lacks fails by name, where a call would only say "not a function". */
export function closed<T extends object>(name: string, members: T): T {
  return new Proxy(members, {
    get(target, key) {
      if (typeof key === "symbol" || key in target || PROBES.includes(key)) return Reflect.get(target, key);
      throw new TypeError(`${name}.${key} is not supported. There are: ${Object.keys(target).join(", ")}`);
    },
  });
}
