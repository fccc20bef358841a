// What is visible when some groups are open, and how far down. Both panes share this, so a node that both models have
// is at the same height in both.

const NODE = { width: 166, height: 38 };
const FOLDED = { width: 256, height: 56 };
const RANK_GAP = 24;
const BAND = { header: 24, margin: 9 };
const LONGEST_EDGE = 60; // In items passed. A longer one is a stub.

/**
 * An item is a row or a folded group. A band is an open group. A segment is a run of items that no band's border
 * divides; it has ranks of its own, so bands never overlap. An `excerpt` lists the only rows to show.
 */
function listItems(open, excerpt) {
  const scene = { items: [], bands: [], segments: [], itemOfRow: new Array(rows.length) };
  let segment;
  let space = 0;
  const add = (item, begin, end) => {
    if (!segment) scene.segments.push((segment = { items: [], space }));
    space = 0;
    const [stubs, farOutputs] = [sides.map(() => new Set()), sides.map(() => new Set())];
    Object.assign(item, { index: scene.items.length, sources: [], readers: [], stubs, farOutputs });
    segment.items.push(item);
    scene.items.push(item);
    scene.itemOfRow.fill(item, begin, end);
  };
  const addInside = (group) => {
    let row = group.begin;
    let nesting = 0;
    const addRows = (end) => {
      for (; row < end; row++) add({ row, ...NODE }, row, row + 1);
    };
    for (const inner of group.groups) {
      addRows(inner.begin);
      if (open.has(inner)) nesting = Math.max(nesting, addBand(inner));
      else add({ group: inner, ...FOLDED }, inner.begin, inner.end);
      row = inner.end;
    }
    addRows(group.end);
    return nesting;
  };
  const addBand = (group) => {
    const band = { group, first: scene.items.length };
    scene.bands.push(band);
    segment = null;
    band.above = space += BAND.header;
    band.nesting = addInside(group) + 1;
    band.last = scene.items.length - 1;
    segment = null;
    band.below = space += BAND.margin;
    return band.nesting;
  };
  if (excerpt) excerpt.forEach((row) => add({ row, ...NODE }, row, row + 1));
  else addInside(outline);
  return scene;
}

/** The edges of one side, one for each pair of items. */
function linkItems(scene, side) {
  const edges = new Map();
  for (const node of side.nodes) {
    const to = scene.itemOfRow[node.row];
    if (!to) continue;
    for (const tensor of node.in) {
      const from = tensor?.producer && scene.itemOfRow[tensor.producer.row];
      if (!from || from === to) continue;
      const key = from.index * scene.items.length + to.index;
      if (to.index - from.index > (tensor.shared ? 1 : LONGEST_EDGE)) {
        to.stubs[node.side].add(tensor);
        from.farOutputs[node.side].add(tensor);
      } else if (!edges.has(key)) {
        edges.set(key, { from, to, tensor });
        from.readers.push(to);
        to.sources.push(from);
      }
    }
  }
  return [...edges.values()];
}

/**
 * Each item goes right under its sources, and one with none right over its readers. A group that reads only stubs stays
 * under the item before it.
 */
function rankItems(scene) {
  const ranks = (scene.ranks = []);
  let top = 0;
  for (const segment of scene.segments) {
    const floor = ranks.length;
    let last = floor;
    for (const item of segment.items) {
      const isAdrift = item.group && item.sources.length === 0 && item.stubs.some((stubs) => stubs.size > 0);
      const least = Math.max(floor, isAdrift ? scene.items[item.index - 1].rank + 1 : 0);
      item.rank = item.sources.reduce((rank, source) => Math.max(rank, source.rank + 1), least);
      last = Math.max(last, item.rank);
    }
    for (const item of segment.items) {
      if (item.sources.length > 0 || item.readers.length === 0) continue;
      item.rank = item.readers.reduce((rank, reader) => Math.min(rank, (reader.rank ?? Infinity) - 1), last);
    }
    while (ranks.length <= last) ranks.push({ height: 0 });
    for (const item of segment.items) ranks[item.rank].height = Math.max(ranks[item.rank].height, item.height);
    top += segment.space;
    segment.top = top;
    for (const rank of ranks.slice(floor)) {
      rank.top = top;
      top += rank.height + RANK_GAP;
    }
    for (const item of segment.items) {
      item.segment = segment;
      item.top = ranks[item.rank].top + (ranks[item.rank].height - item.height) / 2;
    }
    segment.bottom = top - RANK_GAP;
  }
  scene.height = top;
  for (const band of scene.bands) {
    const [first, last] = [scene.items[band.first].segment, scene.items[band.last].segment];
    band.top = first.top - (first.space - band.above) - BAND.header - 4;
    band.bottom = last.bottom + band.below + 4;
  }
}

function sceneOf(open, excerpt) {
  const scene = listItems(open, excerpt);
  scene.edges = sides.map((side) => linkItems(scene, side));
  rankItems(scene);
  return scene;
}
