// Places one side of a scene from left to right, in the layered way: order each rank to avoid crossings, then pull
// every vertex towards its neighbours. An edge that passes a rank has a narrow vertex, a bend, in it.

const VERTEX_GAP = 16;
const STUB = { width: 104, gap: 14 };
const BEND_WEIGHT = 0.01; // Bends give way, so that chains of nodes stay straight.

const isOnSide = (item, side) => (item.group ? contentsOf(item.group, side).all.length > 0 : rows[item.row][side]);

function buildLayers(scene, side) {
  const layers = scene.ranks.map(() => []);
  const add = (rank, left, right, weight) => {
    const vertex = { rank, left, right, weight, x: 0, above: [], below: [] };
    layers[rank].push(vertex);
    return vertex;
  };
  const join = (upper, lower) => {
    upper.below.push(lower);
    lower.above.push(upper);
  };
  const vertices = new Map();
  for (const item of scene.items.filter((each) => isOnSide(each, side))) {
    const stub = item.stubs[side].size > 0 ? STUB.width + STUB.gap : 0;
    vertices.set(item, { bends: [], vertex: add(item.rank, item.width / 2, item.width / 2 + stub, 1) });
  }
  // The edges that leave an item share their bends.
  const routes = scene.edges[side].map((edge) => {
    const { vertex: start, bends } = vertices.get(edge.from);
    const passed = edge.to.rank - edge.from.rank - 1;
    while (bends.length < passed) {
      const bend = add(start.rank + bends.length + 1, 0, 0, BEND_WEIGHT);
      join(bends.at(-1) ?? start, bend);
      bends.push(bend);
    }
    const route = [start, ...bends.slice(0, passed), vertices.get(edge.to).vertex];
    join(route.at(-2), route.at(-1));
    return route;
  });
  return { layers, vertices, routes };
}

/** The weighted mean place of a vertex's neighbours in one direction, or its own if it has none. */
function pull(vertex, direction) {
  let [sum, weight] = [0, 0];
  for (const other of vertex[direction]) {
    sum += other.x * other.weight;
    weight += other.weight;
  }
  return weight > 0 ? sum / weight : vertex.x;
}

/** Moves each vertex as near to `wanted` as order and widths allow, by pooling adjacent violators. */
function spread(layer) {
  const pools = [];
  let offset = 0;
  layer.forEach((vertex, index) => {
    if (index > 0) offset += layer[index - 1].right + VERTEX_GAP + vertex.left;
    vertex.offset = offset;
    const pool = { first: index, weight: vertex.weight, sum: (vertex.wanted - offset) * vertex.weight };
    while (pools.length > 0 && pools.at(-1).sum / pools.at(-1).weight > pool.sum / pool.weight) {
      const before = pools.pop();
      Object.assign(pool, { first: before.first, weight: pool.weight + before.weight, sum: pool.sum + before.sum });
    }
    pools.push(pool);
  });
  pools.forEach((pool, index) => {
    for (const vertex of layer.slice(pool.first, pools[index + 1]?.first))
      vertex.x = pool.sum / pool.weight + vertex.offset;
  });
}

function sweep(layers, direction) {
  for (const layer of direction === "above" ? layers : [...layers].reverse()) {
    for (const vertex of layer) vertex.wanted = pull(vertex, direction);
    layer.sort((a, b) => Math.round(a.wanted - b.wanted));
    const nodes = layer.filter((vertex) => vertex.weight === 1);
    if (nodes.length === 1) nodes[0].wanted = 0; // The model's spine stays in the middle.
    spread(layer);
  }
}

/** Returns the centre of each item, and for each edge the vertices that it passes. */
function layOut(scene, side) {
  const { layers, vertices, routes } = buildLayers(scene, side);
  for (const direction of ["above", "below", "above", "below", "above"]) sweep(layers, direction);
  return { routes, vertexOf: (item) => vertices.get(item)?.vertex };
}
