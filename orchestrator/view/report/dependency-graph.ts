/** Renders the report's dependency graph as SVG. Each todo is placed to the right of its dependencies. */
import { toSingleLine } from "../../system/text.ts";
import { formatTodoId } from "../../todos/todo.ts";
import type { TodoReport } from "./data.ts";
import { html, type Markup } from "./markup.ts";

interface GraphEdge {
  readonly from: string;
  readonly to: string;
  /** True for the edge from a todo to its parent, which closes after it. */
  readonly isToParent: boolean;
}

interface Point {
  readonly x: number;
  readonly y: number;
}

const NODE_SIZE = { width: 200, height: 42 };
const GRID_SPACING = { x: 248, y: 54 };
const MAX_TITLE_CHARS = 28;

/** Omits todos without edges. Returns undefined if there are no edges. */
export function renderDependencyGraph(todos: readonly TodoReport[], epic: string): Markup | undefined {
  const todosById = new Map(todos.map((todo) => [todo.id, todo]));
  const edges = todos
    .flatMap(({ id, parent, dependsOn }): GraphEdge[] => [
      ...dependsOn.map((from) => ({ from, to: id, isToParent: false })),
      ...(parent && parent !== epic ? [{ from: id, to: parent, isToParent: true }] : []),
    ])
    .filter(({ from, to }) => todosById.has(from) && todosById.has(to));
  if (edges.length === 0) return undefined;

  const layers = computeTopologicalLayers(edges);
  const positions = new Map(
    layers.flatMap((ids, columnIndex) =>
      ids.map((id, rowIndex) => [id, { x: columnIndex * GRID_SPACING.x, y: rowIndex * GRID_SPACING.y }] as const),
    ),
  );
  const edgePaths = edges.map(({ from, to, isToParent }) => {
    const source = positions.get(from);
    const target = positions.get(to);
    if (!source || !target) return undefined;
    return html`<path class="${isToParent && "to-parent"}" d="${formatEdgePath(source, target)}"/>`;
  });
  const nodes = [...positions].map(([id, { x, y }]) => {
    const { title = "", standing: status } = todosById.get(id) ?? {};
    return html`<a href="#${formatTodoId(id)}" class="${status}"><title>${title}</title><svg x="${x}" y="${y}" width="${NODE_SIZE.width}" height="${NODE_SIZE.height}">
<rect x=".5" y=".5" width="${NODE_SIZE.width - 1}" height="${NODE_SIZE.height - 1}" rx="6"/><text x="9" y="18">${toSingleLine(title, MAX_TITLE_CHARS)}</text><text x="9" y="34" class="id">${id} · ${status}</text></svg></a>`;
  });
  const width = layers.length * GRID_SPACING.x - GRID_SPACING.x + NODE_SIZE.width;
  const height = layers.reduce((maxCount, ids) => Math.max(maxCount, ids.length), 0) * GRID_SPACING.y;
  return html`<div class="graph card"><svg width="${width}" height="${height}">${edgePaths}${nodes}</svg></div>`;
}

/**
 * Kahn's algorithm, by layer. Nodes keep the order in which their in-degree reached zero, which avoids most edge
 * crossings.
 */
function computeTopologicalLayers(edges: readonly GraphEdge[]): string[][] {
  const outgoingEdges = Map.groupBy(edges, ({ from }) => from);
  const inDegrees = new Map([...Map.groupBy(edges, ({ to }) => to)].map(([id, incoming]) => [id, incoming.length]));
  const layers: string[][] = [];
  for (let layer = [...outgoingEdges.keys()].filter((id) => !inDegrees.has(id)); layer.length > 0;) {
    layers.push(layer);
    layer = layer
      .flatMap((id) => outgoingEdges.get(id) ?? [])
      .map(({ to }) => to)
      .filter((to) => {
        const inDegree = (inDegrees.get(to) ?? 0) - 1;
        inDegrees.set(to, inDegree);
        return inDegree === 0;
      });
  }
  return layers;
}

/** Returns SVG path data. `source` and `target` are the top left corners of the two nodes. */
function formatEdgePath(source: Point, target: Point): string {
  const start = { x: source.x + NODE_SIZE.width, y: source.y + NODE_SIZE.height / 2 };
  const end = { x: target.x, y: target.y + NODE_SIZE.height / 2 };
  const moveToStart = `M${start.x} ${start.y}`;
  if (target.x - source.x <= GRID_SPACING.x) return moveToStart + formatBezierCurve(start, end);
  // An edge that spans several columns is routed between two rows, so that it does not pass behind other nodes.
  const columnGap = GRID_SPACING.x - NODE_SIZE.width;
  const gapY = target.y + (NODE_SIZE.height + GRID_SPACING.y) / 2;
  const gapStart = { x: start.x + columnGap, y: gapY };
  const gapEnd = { x: end.x - columnGap, y: gapY };
  return `${moveToStart}${formatBezierCurve(start, gapStart)}H${gapEnd.x}${formatBezierCurve(gapEnd, end)}`;
}

function formatBezierCurve(start: Point, end: Point): string {
  const middleX = (start.x + end.x) / 2;
  return `C${middleX} ${start.y} ${middleX} ${end.y} ${end.x} ${end.y}`;
}
