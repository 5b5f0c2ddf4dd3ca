// Places a directed graph in columns, from left to right.

/** Gives each node a `column`, by the longest path to it. An edge that closes a cycle is marked `isBack`. */
function rank(nodes, edges) {
  const [open, order] = [new Set(), new Set()];
  const visit = (node) => {
    if (order.has(node)) return;
    open.add(node);
    for (const edge of edges.filter((it) => it.from === node)) {
      edge.isBack = open.has(edge.to);
      if (!edge.isBack) visit(edge.to);
    }
    open.delete(node);
    order.add(node);
  };
  nodes.forEach(visit);
  const after = (node) => edges.filter((it) => it.from === node && !it.isBack).map((it) => it.to);
  nodes.forEach((node) => (node.column = 0));
  for (const node of [...order].reverse()) after(node).forEach((to) => (to.column = Math.max(to.column, node.column + 1)));
  nodes.filter((node) => !edges.some((it) => it.from === node || it.to === node)).forEach((node) => (node.column = edges.length ? 1 : 0));
  // A source stands right before its first reader.
  for (const node of nodes.filter((it) => it.column === 0 && after(it).length)) {
    node.column = Math.min(...after(node).map((it) => it.column)) - 1;
  }
}

/**
 * Gives each node, which has a `width` and a `height`, its `x` and the `y` of its middle. Gives each edge the points
 * that it passes `via`, one in each column between its ends. Returns the size of the whole.
 */
export function layout(nodes, edges, gapX, gapY) {
  rank(nodes, edges);
  const [all, links] = [[...nodes], []];
  for (const edge of edges) {
    const [left, right] = edge.isBack ? [edge.to, edge.from] : [edge.from, edge.to];
    const length = Math.max(0, right.column - left.column - 1);
    edge.via = Array.from({ length }, (_, index) => ({ column: left.column + 1 + index, width: 0, height: 0 }));
    all.push(...edge.via);
    [left, ...edge.via].forEach((from, index) => links.push({ from, to: edge.via[index] ?? right }));
  }
  const columns = Array.from({ length: Math.max(...all.map((it) => it.column)) + 1 }, (_, at) => all.filter((it) => it.column === at));

  // Each node goes level with its neighbours on one side, as far as there is room.
  const place = (column, neighbours) => {
    for (const node of column) {
      const known = neighbours(node).filter((it) => it.y != null);
      node.y = known.length ? known.reduce((sum, it) => sum + it.y, 0) / known.length : node.y;
    }
    column.sort((a, b) => (a.y ?? Number.MAX_VALUE) - (b.y ?? Number.MAX_VALUE));
    let free = 0;
    for (const node of column) {
      node.y = Math.max(node.y ?? 0, free + node.height / 2);
      free = node.y + node.height / 2 + gapY;
    }
  };
  const before = (node) => links.filter((it) => it.to === node).map((it) => it.from);
  const after = (node) => links.filter((it) => it.from === node).map((it) => it.to);
  columns.forEach((column) => place(column, before));
  columns.toReversed().forEach((column) => place(column, after));
  columns.forEach((column) => place(column, before));

  const top = Math.min(...all.map((it) => it.y - it.height / 2));
  let x = 0;
  for (const column of columns) {
    const width = Math.max(0, ...column.map((it) => it.width));
    column.forEach((node) => Object.assign(node, { x, width, y: node.y - top }));
    x += width + gapX;
  }
  return { width: x - gapX, height: Math.max(...all.map((it) => it.y + it.height / 2)) };
}
