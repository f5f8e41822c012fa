import { createTwoFilesPatch } from "diff";
import { promised, textOf } from "./facade";

// textOf would strip a byte order mark, and with it a difference.
const readText = (data: unknown) => (typeof data === "string" ? data : textOf(data, "diff.unified"));

export const unified = promised((a: unknown, b: unknown, { oldName = "a", newName = "b", context = 3 } = {}) =>
  createTwoFilesPatch(oldName, newName, readText(a), readText(b), undefined, undefined, {
    context,
  }),
);

export default { unified };
