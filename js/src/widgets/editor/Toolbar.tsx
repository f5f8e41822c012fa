import { memo } from "react";
import { Button } from "../Button";
import { Pause } from "../chat/Pause";
import { useRow, useUnsentEdits, useWaiting } from "../hooks";
import { CommandButton } from "./CommandButton";
import type { Perform } from "./commands";
import { FileBanners } from "./FileBanners";
import { type Act, type DocumentRow, duration, type RunRow } from "./rows";

const SAVE_STATES: Record<DocumentRow["save"], string> = {
  no_file: "No file",
  draft: "No file · draft kept",
  saving: "Saving…",
  saved: "Saved",
  changed_on_disk: "Changed on disk",
  failed: "Not saved",
};

function runText(run: RunRow): string {
  if (run.status === "running") return run.holdsCell ? "Running in a cell. Interrupt the kernel to stop" : "Running…";
  if (run.outdated) return "Edited since the last run";
  if (run.status === "completed") return `Completed in ${duration(run.seconds ?? 0)}${run.cost ? `, ${run.cost}` : ""}`;
  return run.status === "failed" ? "Failed" : "Stopped";
}

interface Props {
  act: Act;
  perform: Perform;
  inputsAreOpen: boolean;
  chatIsOpen: boolean;
}

export const Toolbar = memo(function Toolbar({ act, perform, inputsAreOpen, chatIsOpen }: Props) {
  const doc = useRow<DocumentRow>("state", "document");
  const run = useRow<RunRow>("state", "run");
  const waiting = useWaiting();
  const hasUnsentEdits = useUnsentEdits();
  if (!doc) return null;
  const saveState = hasUnsentEdits && doc.save === "saved" ? "Not saved yet" : SAVE_STATES[doc.save];
  const agentIsBusy = doc.agentWorking && !doc.agentPause;
  const activity = waiting ? "Waiting for the kernel…" : agentIsBusy ? "The agent is editing…" : run && runText(run);

  return (
    <div className="nt-bar nt-toolbar" role="toolbar" aria-label="Editor">
      <CommandButton name="add" perform={perform} iconOnly={false} />
      <CommandButton name="undo" perform={perform} detail={doc.undo} unavailable={!doc.undo} />
      <CommandButton name="redo" perform={perform} detail={doc.redo} unavailable={!doc.redo} />
      <div className="nt-bar-text nt-document" title={doc.saveDetail || doc.name}>
        <span className="nt-clipped">{doc.name}</span>
        <span className="nt-save-state nt-muted">{saveState}</span>
      </div>
      <output className={`nt-activity nt-clipped ${activity === "Failed" ? "nt-error" : "nt-muted"}`}>
        {activity}
      </output>
      <CommandButton name="inputs" perform={perform} iconOnly={false} pressed={inputsAreOpen} />
      {doc.inputsSet > 0 && (
        <span className="nt-count" title="Inputs whose values for a run come from the form, not from their nodes">
          {doc.inputsSet}
        </span>
      )}
      <CommandButton name="chat" perform={perform} iconOnly={false} pressed={chatIsOpen} />
      {run?.status === "running" ? (
        <Button label="Stop" icon="stop" primary onClick={() => act("stop")} />
      ) : (
        <CommandButton name="run" perform={perform} iconOnly={false} primary />
      )}
    </div>
  );
});

export const ViewTools = memo(function ViewTools({ perform, hasMap }: { perform: Perform; hasMap: boolean }) {
  return (
    <div className="nt-view-tools nt-panel" role="toolbar" aria-label="View">
      {(["fit", "find", "tidy", "minimap", "fullScreen", "shortcuts"] as const).map((name) => (
        <CommandButton key={name} name={name} perform={perform} pressed={name === "minimap" ? hasMap : undefined} />
      ))}
    </div>
  );
});

/** What the user must know or decide about the file, and the last run's notes. */
export function Banners({ act, chatIsOpen }: { act: Act; chatIsOpen: boolean }) {
  const doc = useRow<DocumentRow>("state", "document");
  const run = useRow<RunRow>("state", "run");
  return (
    <>
      {doc?.agentPause && doc.agentPause.kind !== "question" && !chatIsOpen && (
        <Pause pause={doc.agentPause} respond={(response) => act("decide", response)} />
      )}
      {doc && <FileBanners doc={doc} act={act} />}
      {run && !run.outdated && run.notes.length > 0 && (
        <div className="nt-banner">
          <span>{run.notes.join("\n")}</span>
        </div>
      )}
    </>
  );
}
