// What a waiting task needs: an approval, an answer, or a decision on its proposal.
import { Button } from "../Button";

export interface PauseRow {
  id: string;
  kind: "approval" | "question" | "proposal";
  text: string;
  choices: string[];
}

export function Pause({ pause, respond }: { pause: PauseRow; respond: (response: object) => void }) {
  const button = (label: string, response: object, primary = false, hint?: string) => (
    <Button key={label} {...{ label, primary, hint }} onClick={() => respond({ pause: pause.id, ...response })} />
  );
  const buttons = {
    approval: [
      button("Approve once", { approved: true }, true),
      button("Approve for this chat", { approved: true, forChat: true }, false, `Allow ${pause.choices.join(", ")}`),
      button("Deny", {}),
    ],
    proposal: [button("Accept", { approved: true }, true), button("Reject", {})],
    question: [...pause.choices.map((text) => button(text, { text })), button("Skip", {})],
  };
  return (
    <div className="nt-pause" role="alertdialog" aria-label="The agent waits for you">
      <span>{pause.text}</span>
      <div className="nt-pause-buttons">{buttons[pause.kind]}</div>
    </div>
  );
}
