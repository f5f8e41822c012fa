// The stored script behind a Code node.
import { use, useMemo, useReducer, useState } from "react";
import { Button } from "../Button";
import { Diffs } from "../Code";
import { ActionsContext } from "../editor/actions";
import { useQuery } from "../hooks";

interface History {
  name: string;
  isSaved: boolean;
  versions: { version: number; author: string; label: string }[];
}

export function ScriptPanel({ node, version: nodeVersion }: { node: string; version: unknown }) {
  const { act } = use(ActionsContext);
  // A cell or a file can change the script and leave the node as it is, so the panel asks again before each use.
  const [refreshCount, refresh] = useReducer((count: number) => count + 1, 0);
  const version = useMemo(() => [nodeVersion, refreshCount], [nodeVersion, refreshCount]);
  const script = useQuery<History | { error: string } | null>("script_versions", { node }, version);
  const [compared, setCompared] = useState(0);
  const diff = useQuery<string>("script_diff", compared ? { node, version: compared } : null, version);
  const [report, setReport] = useState<{ ok: boolean; text: string }>();
  const [name, setName] = useState(node);
  const [notes, setNotes] = useState<string>();
  const changeVersion = async (action: string, details: object) =>
    setNotes((await act(action, { node, ...details })) as string | undefined);

  if (script === undefined) return null;
  if (!script) {
    return (
      <div className="nt-beside">
        <input
          className="nt-input"
          aria-label="Script name"
          value={name}
          onChange={({ target }) => setName(target.value)}
        />
        <Button
          label="Save as a script"
          hint="Store it, to give it tests and versions"
          onClick={() => act("script_save", { node, name })}
        />
      </div>
    );
  }
  if ("error" in script) return <pre className="nt-section nt-error">{script.error}</pre>;
  return (
    <section className="nt-stack" aria-label="Script" onPointerEnter={refresh} onFocus={refresh}>
      <div className="nt-beside">
        <select
          className="nt-input"
          aria-label="Compare with a version"
          value={compared}
          onChange={({ target }) => setCompared(Number(target.value))}
        >
          <option value={0}>
            {script.name}, version {script.versions[0]?.version}
            {!script.isSaved && ", differs"}
          </option>
          {script.versions.map(({ version: number, author, label }) => (
            <option key={number} value={number}>
              Compare with {number}: {label || author}
            </option>
          ))}
        </select>
        <Button label="Test" onClick={async () => setReport((await act("script_test", { node })) as typeof report)} />
        <Button label="Save version" unavailable={script.isSaved} onClick={() => changeVersion("script_save", {})} />
      </div>
      {compared > 0 && diff && (
        <>
          <Diffs diffs={{ [`From version ${compared} to this node`]: diff }} />
          <Button
            label={`Use version ${compared}`}
            onClick={() => changeVersion("script_use", { version: compared })}
          />
        </>
      )}
      {compared > 0 && diff === "" && <div className="nt-muted">This node has the code of version {compared}.</div>}
      {notes && <div className="nt-muted">{notes}</div>}
      {report && <pre className={`nt-section ${report.ok ? "nt-success" : "nt-error"}`}>{report.text}</pre>}
    </section>
  );
}
