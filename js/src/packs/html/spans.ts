// HTML's table model, for both turndown's DOM and cheerio's.

const MAX_COLSPAN = 1000; // As in the HTML standard.

/**
 * The grid of one row group (thead, tbody or tfoot). A cell appears in each slot that it spans, and a slot
 * that no cell covers is a hole.
 */
export function expandSpans<Cell>(
  rows: Cell[][],
  getAttribute: (cell: Cell, name: string) => string | null | undefined,
): (Cell | undefined)[][] {
  const grid = rows.map((): (Cell | undefined)[] => []);
  const parseSpan = (cell: Cell, name: string) => Number(/^\s*\+?(\d+)/.exec(getAttribute(cell, name) ?? "")?.[1] ?? 1);
  rows.forEach((cells, rowIndex) => {
    let column = 0;
    for (const cell of cells) {
      while (grid[rowIndex]?.[column]) column++;
      const end = column + Math.min(parseSpan(cell, "colspan") || 1, MAX_COLSPAN);
      // rowspan="0" reaches the end of the group.
      for (const slots of grid.slice(rowIndex, rowIndex + (parseSpan(cell, "rowspan") || rows.length))) {
        for (let index = column; index < end; index++) slots[index] ??= cell;
      }
      column = end;
    }
  });
  return grid;
}
