// What a body reads and gives, found with real scopes: a local named `output` is not the global.
import type { AnyNode, Expression, Node } from "acorn";
import { fullAncestor } from "acorn-walk";
import { analyze } from "eslint-scope";
import type { ParsedBody, Place } from "./parse";
import { importedName, Rewriter, type Rewritten } from "./rewrite";

/** A name used at a place. It is null where the code computes it. */
export interface Use extends Place {
  name: string | null;
}

/** Each list holds uses. */
const LISTS = [
  "globals",
  // Properties read from a global, as "format.number".
  "members",
  "inputs",
  "outputs",
  "emits",
  // Inputs named to `stream`, `stream.first` or `stream.open`.
  "streams",
  "secrets",
  // Keys of returned or yielded object literals. Any other value is "output", or null if it may be an object.
  "returns",
  // The specifiers of static imports, and what they import, as "specifier name".
  "modules",
  "imported",
  // Module syntax that a body cannot have, by its keyword.
  "forbidden",
] as const;

type List = (typeof LISTS)[number];
export type Facts = Record<List, Use[]> & Rewritten & { yields: boolean; returns_last_expression: boolean };

const FUNCTIONS = new Set(["FunctionDeclaration", "FunctionExpression", "ArrowFunctionExpression"]);
const NEVER_OBJECTS = new Set(["Literal", "TemplateLiteral", "ArrayExpression", "BinaryExpression", "UnaryExpression"]);
/** Calls whose first argument is a name, and the list that it goes to. */
const NAMING_CALLS = new Map<string, List>([
  ["output", "outputs"],
  ["emit", "emits"],
  ["stream", "streams"],
  ["stream.first", "streams"],
  ["stream.open", "streams"],
  ["getSecret", "secrets"],
  ["nodetool.secrets.get", "secrets"],
  ["nodetool.secrets.tryGet", "secrets"],
]);

/** A name, and the node that gives its place. */
type Found = [name: string | null, node: Node];

export function findFacts(parsed: ParsedBody): Facts {
  const { source, program, body } = parsed;
  const scopes = analyze(program as never, { ecmaVersion: 2024, sourceType: "module" });
  const free = new Set<unknown>(scopes.globalScope?.through.map((reference) => reference.identifier));
  const lists = Object.fromEntries(LISTS.map((list) => [list, [] as Use[]])) as Record<List, Use[]>;
  const rewriter = new Rewriter(parsed);
  let yields = false;

  function note(list: List, ...found: Found[]): void {
    for (const [name, node] of found) lists[list].push({ name, ...source.place(node.start) });
  }

  function noteGlobal(node: AnyNode & { type: "Identifier" }, ancestors: AnyNode[]): void {
    const parent = ancestors.at(-2);
    if (parent?.type === "UnaryExpression" && parent.operator === "typeof") return;
    note(node.name === "require" ? "forbidden" : "globals", [node.name, node]);
    if (node.name === "inputs") note("inputs", ...membersRead(node, parent));
    let [path, end, above] = [node.name, node as AnyNode, parent];
    for (let up = 3; above?.type === "MemberExpression" && above.object === end; up++) {
      path += `.${keyName(above.property, above.computed) ?? "?"}`;
      if (up === 3 && !path.endsWith("?")) note("members", [path, above.property]);
      [end, above] = [above, ancestors.at(-up)];
    }
    // `emit.call(...)` and `emit.bind(...)` give values too, under names that we cannot tell.
    const list = NAMING_CALLS.get(path.replace(/^(emit|output)\..*/, "$1"));
    const first =
      above?.type === "CallExpression" && above.callee === end && NAMING_CALLS.has(path) && above.arguments[0];
    if (list) note(list, first ? [literalText(first), first] : [null, node]);
  }

  fullAncestor(program, (node, _, ancestors) => {
    const parent = ancestors.at(-2);
    const atTop = () => !ancestors.some((outer) => outer !== body && FUNCTIONS.has(outer.type));
    if (node.type === "Identifier" && free.has(node)) {
      noteGlobal(node, ancestors);
    } else if ((node.type === "ReturnStatement" || node.type === "YieldExpression") && atTop()) {
      yields ||= node.type === "YieldExpression";
      if (node.argument) note("returns", ...returned(node.argument));
    } else if (node.type === "ImportDeclaration" && parent === body.body) {
      note("modules", [String(node.source.value), node.source]);
      for (const specifier of node.specifiers) {
        const name = importedName(specifier);
        if (name !== null) note("imported", [`${node.source.value} ${name}`, specifier]);
      }
      rewriter.hoist(node);
    } else if (/^(Import(Declaration|Expression)|Export\w+Declaration|MetaProperty)$/.test(node.type)) {
      const keyword = source.text.slice(node.start, node.start + "import".length);
      if (keyword === "import" || keyword === "export") note("forbidden", [keyword, node]);
    } else if ("async" in node && node.async && !node.generator) {
      rewriter.trackPromiseOf(node, parent);
    }
  });

  const last = body.body.body.at(-1);
  const returnsLast = !lists.outputs.length && !lists.emits.length && !yields && last?.type === "ExpressionStatement";
  if (returnsLast) {
    rewriter.open(last.start, ";return ");
    note("returns", ...returned(last.expression));
  }
  return { ...lists, ...rewriter.finish(yields), yields, returns_last_expression: returnsLast };
}

function membersRead(object: Node, parent: AnyNode | undefined): Found[] {
  if (parent?.type === "MemberExpression" && parent.object === object) {
    return [[keyName(parent.property, parent.computed), parent.property]];
  }
  if (parent?.type === "VariableDeclarator" && parent.id.type === "ObjectPattern") return keysOf(parent.id);
  return [[null, object]];
}

function returned(value: Expression): Found[] {
  if (value.type === "ObjectExpression") return keysOf(value);
  if (value.type === "ConditionalExpression") return [value.consequent, value.alternate].flatMap(returned);
  if (value.type === "Literal" && value.raw === "null") return [];
  return [[NEVER_OBJECTS.has(value.type) ? "output" : null, value]];
}

function keysOf(object: AnyNode & { type: "ObjectExpression" | "ObjectPattern" }): Found[] {
  return object.properties.map((entry) => [
    entry.type === "Property" ? keyName(entry.key, entry.computed) : null,
    entry,
  ]);
}

function keyName(key: AnyNode, computed: boolean): string | null {
  return key.type === "Identifier" && !computed ? key.name : literalText(key);
}

function literalText(node: AnyNode | null | undefined): string | null {
  if (node?.type === "Literal" && typeof node.value === "string") return node.value;
  if (node?.type === "TemplateLiteral" && !node.expressions.length) return node.quasis[0]?.value.cooked ?? null;
  return null;
}
