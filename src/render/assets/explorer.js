// What is open and selected, and the actions that change it.

const SMALL_GRAPH = 60; // In rows. It opens unfolded.
const MOST_REVEALED = 120; // Nodes of one site whose groups are opened. The rest are marked on their folded groups.

const MOST_READERS = 4; // Of one tensor, in an excerpt.

const state = { open: new Set(), excerpt: null, scene: null, selected: [], region: [] };

function groupsOpenAtFirst() {
  const open = new Set();
  const addInside = (group) => group.groups.forEach((inner) => open.add(inner) && addInside(inner));
  if (rows.length <= SMALL_GRAPH) addInside(outline);
  return open;
}

const itemsOf = (nodes) => [...new Set(nodes.map((node) => state.scene.itemOfRow[node.row]))];

function markSelection() {
  for (const [kind, nodes] of Object.entries({ selected: state.selected, region: state.region })) {
    for (const element of byId("panes").querySelectorAll(`.${kind}`)) element.classList.remove(kind);
    for (const node of nodes) panes[node.side].drawing.elements.get(state.scene.itemOfRow[node.row])?.classList.add(kind);
  }
}

function redraw() {
  const scene = (state.scene = sceneOf(state.open, state.excerpt));
  const timeOf = (item, side) => (item.group ? contentsOf(item.group, side) : rows[item.row][side])?.ms ?? 0;
  const slowest = scene.items.reduce((most, item) => Math.max(most, ...sides.map((_, side) => timeOf(item, side))), 1e-9);
  panes.forEach((pane, side) => {
    pane.drawing = drawSide(scene, side, slowest);
    pane.canvas.replaceChildren(pane.drawing.world);
  });
  markSelection();
  byId("context").hidden = !state.excerpt;
}

const earliest = (nodes) => [...nodes].sort((a, b) => a.row - b.row).slice(0, MOST_REVEALED);

/** Opens the groups around these nodes, and frames them. Returns whether they fit. */
function reveal(nodes) {
  const first = earliest(nodes);
  for (const node of first) groupsAround(node.row).forEach((group) => state.open.add(group));
  state.excerpt = null;
  redraw();
  return frame(first.length > 0 ? itemsOf(first) : state.scene.items);
}

/** Shows only these nodes and their neighbours. */
function showExcerpt(nodes) {
  const first = earliest(nodes);
  const remains = (node) => node.change === undefined || node.change === "changed"; // Others are other sites'.
  const neighbours = first.flatMap((node) => [
    ...node.in.flatMap((tensor) => tensor?.producer ?? []),
    ...node.out.flatMap((tensor) => tensor?.readers.filter(remains).slice(0, MOST_READERS) ?? []),
  ]);
  state.excerpt = [...new Set([...first, ...earliest(neighbours)].map((node) => node.row))].sort((a, b) => a - b);
  redraw();
  frame(state.scene.items, ZOOM.legible * 0.8);
}

/** The group stays where it is on the screen. Repeated blocks open with their first. */
function toggleGroup(group) {
  const topOf = ({ bands, itemOfRow }) => (bands.find((band) => band.group === group) ?? itemOfRow[group.begin]).top;
  const before = topOf(state.scene);
  if (!state.open.delete(group)) {
    state.open.add(group);
    if (group.kind === "repeat" && group.groups[0].kind !== "repeat") state.open.add(group.groups[0]);
  }
  redraw();
  camera.y += topOf(state.scene) - before;
  if (!state.open.has(group)) panes.forEach((pane) => (pane.shift = camera.x = 0));
  applyCamera();
}

/** Selects a node, its partner and its rewrite's site; or nothing. */
function selectNode(node) {
  state.selected = [node, node?.partner].filter(Boolean);
  if (node && !state.region.includes(node) && !state.excerpt) {
    const [rewrite, site] = node.rewrites?.at(-1) ?? [];
    markSite(rewrite, site);
  }
  markSelection();
  showDetails(node);
}

function showNode(node) {
  state.excerpt = null;
  selectNode(node);
  reveal(state.selected);
}

function markSite(rewrite, index) {
  const site = rewrite?.sites[index];
  state.region = site?.flat() ?? [];
  markRewrite(rewrite);
  if (!site) return setChildren(byId("caption"));
  const count = rewrite.sites.length;
  const step = (by, sign, title) =>
    count > 1 && html("button", { title, onclick: () => showSite(rewrite, (index + by + count) % count) }, sign);
  setChildren(
    byId("caption"),
    step(-1, "‹", "Previous site"),
    step(1, "›", "Next site"),
    html("span", {}, report && html("b", {}, `${rewrite.rule}, `), `site ${index + 1} of ${numberText(count)}: ${siteText(site)}`),
  );
}

/** In its place if it fits on the screen there, else as an excerpt. */
function showSite(rewrite, index) {
  selectNode(null);
  markSite(rewrite, index);
  state.open = groupsOpenAtFirst();
  if (!reveal(state.region) && state.region.length > 0) showExcerpt(state.region);
}

function showWholeModel(leastScale) {
  selectNode(null);
  markSite(null);
  state.open = groupsOpenAtFirst();
  state.excerpt = null;
  redraw();
  frame(state.scene.items, leastScale);
}

/** A strip beside the panes, with a tick for each change and highlight. */
function drawRuler() {
  const ruler = byId("ruler");
  const pen = ruler.getContext("2d");
  const style = getComputedStyle(ruler);
  const colours = Object.fromEntries(Object.keys(SIGNS).map((kind) => [kind, style.getPropertyValue(`--${kind}`)]));
  const marked = sides.flatMap((side) => side.nodes).filter((node) => node.change || node.highlight);
  const [width, height] = [ruler.width / sides.length, ruler.height / rows.length];
  for (const node of marked) {
    pen.fillStyle = node.highlight ?? colours[node.change];
    pen.fillRect(node.side * width, node.row * height, width, Math.max(1, height));
  }
  ruler.hidden = marked.length === 0;
  ruler.addEventListener("click", (event) => {
    const row = (event.offsetY / ruler.clientHeight) * rows.length;
    showNode(marked.reduce((best, node) => (Math.abs(node.row - row) < Math.abs(best.row - row) ? node : best)));
  });
}
