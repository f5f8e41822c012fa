// JavaScript in CodeMirror, with the kernel's own completions and errors.
import { autocompletion, type CompletionContext, closeBrackets } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap, indentWithTab } from "@codemirror/commands";
import { javascriptLanguage, localCompletionSource } from "@codemirror/lang-javascript";
import { bracketMatching, indentOnInput, syntaxHighlighting } from "@codemirror/language";
import { type Diagnostic, linter } from "@codemirror/lint";
import { EditorView, keymap, lineNumbers } from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";
import { useEffect, useRef } from "react";
import { useMirror, useQuery } from "../hooks";
import type { Mirror } from "../mirror";
import type { Editing } from "./field";

interface Facts {
  globals: Record<string, { help: string | null; members: string[] | null }>;
  modules: Record<string, string>;
}

interface Issue {
  severity: "error" | "warning";
  message: string;
  line: number | null;
  column: number | null;
}

function complete(context: CompletionContext, facts: Facts | undefined, inputs: string[]) {
  const specifier = context.matchBefore(/(from|import) ?["'][^"']*/);
  if (specifier) {
    const options = Object.entries(facts?.modules ?? {}).map(([label, info]) => ({ label, info }));
    return { from: specifier.from + specifier.text.search(/["']/) + 1, options };
  }
  const word = context.matchBefore(/[\w$.]+/);
  if (!word) return null;
  const [owner = "", member, ...deeper] = word.text.split(".");
  if (member === undefined) {
    const known = Object.entries(facts?.globals ?? {});
    return {
      from: word.from,
      options: known.map(([label, { help }]) => ({ label, info: help ?? undefined, boost: help ? 5 : 0 })),
    };
  }
  const members = deeper.length ? [] : owner === "inputs" ? inputs : (facts?.globals[owner]?.members ?? []);
  return { from: word.to - member.length, options: members.map((label) => ({ label })) };
}

async function check(mirror: Mirror, { state }: EditorView): Promise<Diagnostic[]> {
  const { result } = await mirror.request("check_code", { text: state.doc.toString() });
  return ((result ?? []) as Issue[]).map(({ severity, message, line, column }) => {
    const { from: start, to: end } = state.doc.line(Math.min(line ?? 1, state.doc.lines));
    const from = Math.min(start + (column ?? 1) - 1, Math.max(start, end - 1));
    return { severity, message, from, to: state.wordAt(from)?.to ?? Math.min(from + 1, end) };
  });
}

export function CodeField({ inputs, ...editing }: Editing & { inputs: string[] }) {
  const mirror = useMirror();
  const facts = useQuery<Facts>("code_facts", {});
  const parent = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(undefined);
  const latest = useRef({ editing, facts, inputs });
  latest.current = { editing, facts, inputs };

  useEffect(() => {
    const commit = () => {
      latest.current.editing.commit();
      return true;
    };
    const leave = () => {
      parent.current?.closest<HTMLElement>(".nt")?.focus();
      return true;
    };
    const own = (context: CompletionContext) => complete(context, latest.current.facts, latest.current.inputs);
    const editor = new EditorView({
      parent: parent.current as HTMLElement,
      doc: latest.current.editing.text,
      extensions: [
        [javascriptLanguage, syntaxHighlighting(classHighlighter), lineNumbers(), EditorView.lineWrapping],
        [history(), indentOnInput(), bracketMatching(), closeBrackets()],
        autocompletion({ override: [own, localCompletionSource], icons: false }),
        linter((checked) => check(mirror, checked), { delay: 400 }),
        keymap.of([
          { key: "Mod-Enter", run: commit },
          { key: "Escape", run: leave },
          indentWithTab,
          ...defaultKeymap,
          ...historyKeymap,
        ]),
        EditorView.contentAttributes.of({ "aria-label": latest.current.editing.field.name }),
        EditorView.domEventHandlers({ blur: () => !commit() }),
        EditorView.updateListener.of(({ docChanged, state }) => {
          const text = docChanged && state.doc.toString();
          if (text !== false && text !== latest.current.editing.text.replaceAll("\r\n", "\n"))
            latest.current.editing.type(text);
        }),
      ],
    });
    view.current = editor;
    return () => editor.destroy();
  }, [mirror]);

  useEffect(() => {
    const doc = view.current?.state.doc;
    if (doc && doc.toString() !== editing.text)
      view.current?.dispatch({ changes: { from: 0, to: doc.length, insert: editing.text } });
  }, [editing.text]);

  return <div ref={parent} className="nt-code-field" />;
}
