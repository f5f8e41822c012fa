// A list to search and pick from.
import { Fragment, type KeyboardEvent, useId, useState } from "react";

export interface Choice {
  key: string;
  title: string;
  category: string;
  help: string;
}

interface Props {
  label: string;
  choices: Choice[];
  onPick: (key: string) => void;
  onClose: () => void;
}

const MOST_SHOWN = 200;

/** Whether the letters occur in this order, as "clsf" does in "classifier". */
function isScatteredIn(word: string, text: string): boolean {
  let at = -1;
  return [...word].every((letter) => {
    at = text.indexOf(letter, at + 1);
    return at >= 0;
  });
}

/** Zero unless every word is found. */
function score({ key, title: shown, category, help }: Choice, query: string): number {
  const [title, rest] = [shown.toLowerCase(), `${key} ${category} ${help}`.toLowerCase()];
  let total = title === query ? 100 : 1;
  for (const word of query.split(/\s+/).filter(Boolean)) {
    const scattered = word.length > 2 && isScatteredIn(word, title) ? (title[0] === word[0] ? 3 : 1) : 0;
    const points = title.startsWith(word)
      ? 12
      : title.includes(word)
        ? 6
        : Math.max(scattered, rest.includes(word) ? 2 : 0);
    if (!points) return 0;
    total += points;
  }
  return total;
}

export function Picker({ label, choices, onPick, onClose }: Props) {
  const [query, setQuery] = useState("");
  const [cursor, setCursor] = useState(0);
  const listId = useId();
  const matches = choices
    .map((choice) => ({ ...choice, points: score(choice, query.trim().toLowerCase()) }))
    .filter(({ points }) => points)
    .sort((a, b) => b.points - a.points)
    .slice(0, MOST_SHOWN);
  const chosen = matches[cursor];

  function onKeyDown(event: KeyboardEvent) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      const next = (cursor + step + matches.length) % (matches.length || 1);
      setCursor(next);
      document.getElementById(`${listId}-${next}`)?.scrollIntoView({ block: "nearest" });
    } else if (event.key === "Enter" && chosen) onPick(chosen.key);
    else if (event.key === "Escape") onClose();
    else return;
    event.preventDefault();
  }

  return (
    <div className="nt-palette nt-panel">
      <input
        className="nt-input"
        ref={focusOnMount}
        role="combobox"
        aria-label={label}
        aria-expanded="true"
        aria-controls={listId}
        aria-activedescendant={`${listId}-${cursor}`}
        placeholder={label}
        value={query}
        onChange={(event) => {
          setQuery(event.target.value);
          setCursor(0);
        }}
        onKeyDown={onKeyDown}
      />
      <div id={listId} className="nt-palette-list" role="listbox" aria-label="Matches">
        {matches.map(({ key, title, category }, index) => (
          <Fragment key={key}>
            {!query && category !== matches[index - 1]?.category && (
              <div className="nt-palette-heading nt-muted">{category}</div>
            )}
            <button
              id={`${listId}-${index}`}
              type="button"
              role="option"
              tabIndex={-1}
              aria-selected={index === cursor}
              className="nt-palette-item"
              onPointerMove={() => setCursor(index)}
              onClick={() => onPick(key)}
            >
              <span className="nt-clipped">{title}</span>
              {query && <span className="nt-muted">{category}</span>}
            </button>
          </Fragment>
        ))}
        {!matches.length && <div className="nt-palette-item nt-muted">No node matches.</div>}
      </div>
      {chosen && (
        <div className="nt-palette-help nt-muted">
          <div className="nt-lines">{chosen.help}</div>
          <code className="nt-clipped">{chosen.key}</code>
        </div>
      )}
    </div>
  );
}

function focusOnMount(input: HTMLInputElement | null) {
  input?.focus({ preventScroll: true });
}
