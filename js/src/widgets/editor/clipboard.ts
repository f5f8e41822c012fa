// Copied nodes. The browser's storage reaches every notebook of this server, with no permission and on plain HTTP.
const KEY = "nodetool-jupyter:clipboard";

// The kernel makes the text, and a busy one takes a while. A paste meanwhile must not get the copy before.
let copying: Promise<unknown> = Promise.resolve();

export const clipboard = {
  async read(): Promise<string> {
    await copying;
    return localStorage.getItem(KEY) ?? "";
  },
  /** Whether there was a text. */
  write(coming: Promise<unknown>): Promise<boolean> {
    localStorage.removeItem(KEY);
    const written = coming.then((text) => {
      if (text) localStorage.setItem(KEY, text as string);
      return !!text;
    });
    copying = written.catch(() => {});
    return written;
  },
};
