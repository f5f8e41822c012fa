import { Button } from "../Button";
import type { Act, ConflictRow, DocumentRow } from "./rows";

/** What the user must know or decide about the workflow's file. */
export function FileBanners({ doc, act }: { doc: DocumentRow; act: Act }) {
  return (
    <>
      {doc.fileProblem && (
        <div className="nt-banner" role="alert">
          <span>{doc.fileProblem} Edits go to a draft until it can be saved.</span>
          <Button label="Write this version" onClick={() => act("keep_mine")} />
        </div>
      )}
      {doc.save === "failed" && (
        <div className="nt-banner" role="alert">
          <span>{doc.saveDetail}</span>
        </div>
      )}
      {doc.conflicts.length > 0 && <Conflicts conflicts={doc.conflicts} act={act} />}
      {doc.draftOffer && (
        <div className="nt-banner" role="alert">
          <span>{doc.draftOffer}</span>
          <Button label="Restore" onClick={() => act("restore_draft")} />
          <Button label="Discard" onClick={() => act("discard_draft")} />
        </div>
      )}
      {doc.notices.length > 0 && (
        <div className="nt-banner" role="status">
          <span>{doc.notices.join("\n")}</span>
          <Button label="Dismiss the notice" icon="close" iconOnly onClick={() => act("dismiss_notices")} />
        </div>
      )}
    </>
  );
}

function Conflicts({ conflicts, act }: { conflicts: ConflictRow[]; act: Act }) {
  const resolve = (chosen: ConflictRow[], keepLocal: boolean) => () =>
    act("resolve_conflict", { labels: chosen.map(({ label }) => label), keepLocal });
  return (
    <div className="nt-conflicts" role="alert">
      <div className="nt-banner">
        <span>The file was also edited elsewhere. Choose a value for each conflict; all other edits were merged.</span>
        {conflicts.length > 1 && <Button label="Keep all mine" onClick={resolve(conflicts, true)} />}
        {conflicts.length > 1 && <Button label="Take all from disk" onClick={resolve(conflicts, false)} />}
      </div>
      <ul>
        {conflicts.map((conflict) => (
          <li key={conflict.label} aria-label={conflict.label}>
            <code>{conflict.label}</code>
            <div>
              <pre>{conflict.local}</pre>
              <Button label="Keep mine" onClick={resolve([conflict], true)} />
            </div>
            <div>
              <pre>{conflict.remote}</pre>
              <Button label="Take from disk" onClick={resolve([conflict], false)} />
            </div>
          </li>
        ))}
      </ul>
    </div>
  );
}
