// A request for a secret. The value goes to the kernel's store in one message, and into no widget state.
import { useState } from "react";
import { Button } from "./Button";
import { useMirror, useTable } from "./hooks";

interface RequestRow {
  name: string;
  reason: string;
  helpUrl: string;
}

export function SecretRequests() {
  const [first] = useTable<RequestRow>("secrets");
  const [note, setNote] = useState<string>();
  if (first) return <SecretDialog key={first[0]} id={first[0]} row={first[1]} onNote={setNote} />;
  return (
    note && (
      <div className="nt-banner" role="status">
        <span>{note}</span>
        <Button label="Dismiss" icon="close" iconOnly onClick={() => setNote(undefined)} />
      </div>
    )
  );
}

function SecretDialog({ id, row, onNote }: { id: string; row: RequestRow; onNote: (note?: string) => void }) {
  const mirror = useMirror();
  const [value, setValue] = useState("");

  async function answer(given: string | null) {
    const { result, error } = await mirror.request("secret", { request: id, secret: given });
    onNote(error ?? (result as string | undefined));
  }

  return (
    <div className="nt-banner nt-secret" role="dialog" aria-label={`Secret ${row.name}`}>
      <span>
        <strong>{row.name}</strong> is asked for. {row.reason && `The reason given: “${row.reason}” `}
        {row.helpUrl && (
          <a href={row.helpUrl} target="_blank" rel="noopener noreferrer">
            {row.helpUrl}
          </a>
        )}
      </span>
      <input
        className="nt-input"
        type="password"
        autoComplete="off"
        aria-label={`Value for ${row.name}`}
        value={value}
        onChange={(event) => setValue(event.target.value)}
        onKeyDown={(event) => event.key === "Enter" && value && answer(value)}
      />
      <Button label="Store" primary unavailable={!value} onClick={() => answer(value)} />
      <Button label="Decline" onClick={() => answer(null)} />
    </div>
  );
}
