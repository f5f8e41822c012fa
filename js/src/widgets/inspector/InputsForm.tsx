// Values for the runs that the canvas starts. They do not change the file.
import { useState } from "react";
import { Button } from "../Button";
import type { DocumentRow } from "../editor/rows";
import { useMirror, useQuery, useRow } from "../hooks";
import { FieldEditor } from "./FieldEditor";
import type { Field } from "./field";

export function InputsForm({ onClose }: { onClose: () => void }) {
  const mirror = useMirror();
  const [changes, setChanges] = useState(0);
  const doc = useRow<DocumentRow>("state", "document");
  const fields = useQuery<(Field & { node: string })[]>("input_fields", {}, `${changes} ${doc?.revision}`);

  async function send(node: string, text?: string) {
    const reply = await mirror.request("set_input", { node, text });
    setChanges((count) => count + 1);
    return reply;
  }

  return (
    <section className="nt-inputs nt-panel" aria-label="Inputs">
      <div className="nt-bar">
        <strong className="nt-bar-text nt-clipped">Inputs for the next run</strong>
        <Button label="Close the inputs" icon="close" iconOnly onClick={onClose} />
      </div>
      <div className="nt-inspector-body">
        {fields?.map((field) => (
          <FieldEditor key={field.node} node={field.node} field={field} send={(text) => send(field.node, text)} />
        ))}
        {fields?.length === 0 && <div className="nt-muted">This workflow has no input node.</div>}
      </div>
    </section>
  );
}
