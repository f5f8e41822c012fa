// `output` and `emit`: the ways that values leave a body.
import { tellNamed } from "./host";
import { encode } from "./values";

export class Handles {
  private finals = new Map<string, string>();

  /** `names` is null where any name will do. */
  constructor(private names: string[] | null) {}

  emit(name: string, value: unknown): void {
    tellNamed("emit", name, this.encoded("emit", name, value));
  }

  output(name: string, value: unknown): void {
    if (this.finals.has(name)) {
      throw new Error(`output("${name}") was called twice. Use emit() to send many values`);
    }
    this.finals.set(name, this.encoded("output", name, value));
  }

  /** Outputs leave together, and only when the body has succeeded. */
  release(): void {
    for (const [name, encoded] of this.finals) tellNamed("output", name, encoded);
    this.finals.clear();
  }

  /** The older contract: a plain object gives one value for each key, and anything else goes to "output". */
  giveReturned(value: unknown, give: "emit" | "output"): void {
    if (value == null) return;
    const isRecord = Object.getPrototypeOf(value) === Object.prototype;
    const whole = this.names?.includes("output") && !Object.hasOwn(value, "output") ? { output: value } : {};
    for (const [name, item] of Object.entries(isRecord ? { ...value, ...whole } : { output: value })) {
      if (item !== undefined && (this.names?.includes(name) ?? true)) this[give](name, item);
    }
  }

  private encoded(verb: string, name: string, value: unknown): string {
    if (typeof name !== "string") throw new TypeError(`${verb}() takes the name of an output first`);
    if (this.names && !this.names.includes(name)) {
      throw new Error(`"${name}" is not a declared output. The outputs are: ${this.names.join(", ") || "none"}`);
    }
    return encode(value, verb, name);
  }
}
