const PATHS = {
  add: "M8 3v10M3 8h10",
  undo: "M6 3 3 6l3 3M3 6h6.5a3.5 3.5 0 0 1 0 7H7",
  redo: "m10 3 3 3-3 3M13 6H6.5a3.5 3.5 0 0 0 0 7H9",
  run: "M4.5 3v10l8-5z",
  stop: "M4 4h8v8H4z",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  close: "m4 4 8 8M12 4l-8 8",
  chat: "M2.5 3h11v8h-6l-3 2.5V11h-2z",
  tidy: "M2 6.5h4v3H2zM10 2.5h4v3h-4zM10 10.5h4v3h-4zM6 8h2M10 4H8v8h2",
  find: "M7 11.5a4.5 4.5 0 1 0 0-9 4.5 4.5 0 0 0 0 9zM10.3 10.3l3.2 3.2",
  map: "M2 3.5h12v9H2zM8.5 8.5H12V11H8.5z",
  expand: "M9.5 2.5h4v4M13.5 2.5 9.5 6.5M6.5 13.5h-4v-4M2.5 13.5l4-4",
  keys: "M1.5 4h13v8h-13zM4 6.5h.1M7 6.5h.1M10 6.5h.1M12 6.5h.1M5 9.5h6",
  inputs: "M2 4.5h12M2 11.5h12M6 2.5v4M10.5 9.5v4",
  until: "M3 3.5v9L10 8zM12.5 3v10",
  onwards: "M6 3.5v9L13 8zM3.5 3v10",
  pin: "M6 2.5h4l-.5 4L12 9.5H4l2.5-3zM8 9.5V14",
  bypass: "M8 13.5a5.5 5.5 0 1 0 0-11 5.5 5.5 0 0 0 0 11zM4.2 4.2l7.6 7.6",
  copy: "M5.5 5.5h8v8h-8zM3.5 10.5h-1v-8h8v1",
  group: "M2 2.5h12v11H2zM2 5.5h12",
  back: "m10 3-5 5 5 5",
  next: "m6 3 5 5-5 5",
  trash: "M3 4.5h10M6.5 4.5v-2h3v2M4.5 4.5l.5 9h6l.5-9",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg className="nt-icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
