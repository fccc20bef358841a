// Draws one side of a scene as SVG.

const FONTS = { large: "600 20px", title: "600 12px", small: "10px" }; // As in graph.css.
const measurer = document.createElement("canvas").getContext("2d");

/** Cuts text down to a width: at its end, or at its start if `keepEnd`. */
function fit(content, width, font, keepEnd = false) {
  measurer.font = `${FONTS[font]} system-ui, sans-serif`;
  const characters = [...content];
  const measured = measurer.measureText(content).width;
  if (measured <= width) return content;
  const kept = Math.max(1, Math.floor((characters.length * width) / measured) - 2);
  return keepEnd ? `…${characters.slice(-kept).join("")}` : `${characters.slice(0, kept).join("")}…`;
}

const text = (x, y, kind, content) => svg("text", { x, y, class: kind }, content);
const tooltip = (content) => svg("title", {}, content);

/** From pale to hot. The root keeps cheap nodes apart when one dwarfs them. */
const heatColour = (share) => `hsl(${48 - 36 * Math.sqrt(share)} 100% ${96 - 34 * Math.sqrt(share)}%)`;

function drawNode(node, { width, height }) {
  const time = node.ms === undefined ? "" : timeText(node.ms);
  const title = (node.change ? `${SIGNS[node.change]} ` : "") + node.op;
  const left = node.port ? 16 : 9;
  const [room, roomBesideTime] = [width - left - 5, width - left - (time ? 56 : 5)];
  const isLong = fit(title, roomBesideTime, "title") !== title; // Then the time goes under it.
  return [
    svg("rect", { class: "face", width, height, rx: node.port ? height / 2 : 6 }),
    node.change === "changed" && svg("rect", { class: "inner", x: 3, y: 3, width: width - 6, height: height - 6, rx: 4 }),
    text(left, 16, "title", fit(title, room, "title")),
    text(left, 30, "small", fit(node.detail ?? node.name, isLong ? roomBesideTime : room, "small", !node.detail)),
    text(left, 26, "large", fit(title, room, "large")),
    time && text(width - 8, isLong ? 30 : 16, "time", time),
    tooltip(`${node.op} ${node.name}`),
  ];
}

function drawFolded(group, contents, { width, height }) {
  const marks = Object.keys(SIGNS).filter((change) => contents[change] > 0);
  const mark = (change) => svg("tspan", { class: change }, `${SIGNS[change]}${numberText(contents[change])} ${change} `);
  const count = group.count > 1 ? ` ×${numberText(group.count)}` : "";
  return [
    svg("rect", { class: "back", x: 4, y: 4, width, height, rx: 6 }),
    svg("rect", { class: "face", width, height, rx: 6 }),
    text(9, 17, "title", `▸ ${fit(group.label, width - 28 - 9 * count.length, "title")}${count}`),
    text(9, 32, "small", fit(`${counted(contents.nodes.length, "node")}: ${operatorsText(contents.nodes)}`, width - 14, "small")),
    text(9, 47, "marks", marks.map(mark)),
    contents.ms !== undefined && text(width - 8, 47, "time", timeText(contents.ms)),
    tooltip(`${titleOf(group)}: ${operatorsText(contents.nodes, 20)}. Click to open.`),
  ];
}

/** Tensors that come from far away, as a tag beside their reader. It leads to where the first is made. */
function drawStub(tensors, item, x) {
  const [first] = tensors;
  const left = x + item.width / 2 + STUB.gap;
  const element = svg(
    "g",
    { class: "stub", transform: `translate(${left},${item.top + item.height / 2})` },
    svg("path", { d: `M0,0 h${-STUB.gap}`, class: "tie" }),
    svg("path", { d: `M0,0 l9,-14 H${STUB.width} v28 H9 z` }),
    text(12, -2, "small", fit(first.name, STUB.width - 14, "small", true)),
    text(12, 10, "small", tensors.size > 1 ? `and ${tensors.size - 1} more` : fit(first.shape, STUB.width - 14, "small")),
    tooltip([...tensors].slice(0, 20).map((tensor) => `${tensor.name} ${tensor.shape}`).join("\n")),
  );
  element.action = () => showNode(first.producer);
  return element;
}

/** A tag on the upper edge. */
const drawPrecision = ({ precision, form }, { width }) =>
  svg("g", { class: "precision", transform: `translate(${width - 50},-7)` }, svg("rect", { width: 44, height: 13, rx: 6 }), text(22, 10, "", precision), tooltip(form));

function drawItem(item, side, x, slowest) {
  const subject = item.group ? contentsOf(item.group, side) : rows[item.row][side];
  const isTouched = item.group?.contents.some((each) => each.removed + each.added + each.changed > 0);
  const kinds = item.group ? ["folded", isTouched && "touched"] : ["node", subject.port && "port", subject.change];
  const element = svg(
    "g",
    { class: kinds.filter(Boolean).join(" "), transform: `translate(${x - item.width / 2},${item.top})` },
    svg("rect", { class: "halo", x: -4, y: -4, width: item.width + 8, height: item.height + 8, rx: 9 }),
    item.group ? drawFolded(item.group, subject, item) : drawNode(subject, item),
    subject.lowered && drawPrecision(subject.lowered, item),
  );
  if (subject.ms !== undefined) element.style.setProperty("--heat", heatColour(subject.ms / slowest));
  if (subject.highlight) element.style.setProperty("--fill", CSS.supports("color", subject.highlight) ? subject.highlight : "gold");
  element.action = item.group ? () => toggleGroup(item.group) : () => selectNode(subject);
  return element;
}

function drawEdge(scene, { from, to, tensor }, route) {
  let [x, y] = [route[0].x, from.top + from.height];
  let path = `M${x},${y}`;
  for (const vertex of route.slice(1)) {
    const isEnd = vertex === route.at(-1);
    const { top, height } = scene.ranks[vertex.rank];
    // Edges enter a node on the side that they come from.
    const next = vertex.x + (isEnd ? Math.max(-50, Math.min(50, (x - vertex.x) / 4)) : 0);
    const bottom = isEnd ? to.top - 5 : top;
    const middle = (y + bottom) / 2;
    path += `C${x},${middle} ${next},${middle} ${next},${bottom}`;
    [x, y] = [next, top + height];
    path += isEnd ? "v5m-3,-5l3,5l3,-5" : `V${y}`;
  }
  return svg("path", { class: "edge", d: path }, tooltip(`${tensor.name}: ${tensor.dtype} ${tensor.shape}`));
}

/** One label under each item, with the shapes that leave it. */
function drawShapes(scene, side, layout) {
  const shapes = new Map();
  for (const { from, tensor } of scene.edges[side]) shapes.set(from, (shapes.get(from) ?? new Set()).add(tensor.shape));
  return scene.items.map((item) => {
    const [far] = item.farOutputs[side];
    const [x, y] = [layout.vertexOf(item)?.x, item.top + item.height + (item.group ? 15 : 11)];
    if (shapes.has(item)) return text(x + 7, y, "shape", fit([...shapes.get(item)].join(", "), NODE.width, "small"));
    return far && text(x - item.width / 2 + 9, y, "shape", `⇣ ${far.shape} to ${counted(far.readers.length, "reader")}`);
  });
}

/** Returns the band's frame, and its label, which the camera keeps in sight. */
function drawBand(scene, band, layout) {
  let [left, right] = [-FOLDED.width / 2, FOLDED.width / 2];
  for (const item of scene.items.slice(band.first, band.last + 1)) {
    const vertex = layout.vertexOf(item);
    if (vertex) [left, right] = [Math.min(left, vertex.x - vertex.left), Math.max(right, vertex.x + vertex.right)];
  }
  const margin = BAND.margin * band.nesting + 26;
  [left, right] = [left - margin, right + margin];
  const frame = svg("rect", { class: "band", x: left, y: band.top, width: right - left, height: band.bottom - band.top, rx: 8 });
  const label = text(left + 8, band.top + 16, "band-label", [`▾ ${fit(titleOf(band.group), right - left - 24, "title", true)}`, tooltip("Click to fold")]);
  label.action = () => toggleGroup(band.group);
  return { frame, label, left };
}

/** `slowest` is the time that gets the hottest colour. */
function drawSide(scene, side, slowest) {
  const layout = layOut(scene, side);
  const bands = scene.bands.map((band) => drawBand(scene, band, layout));
  const elements = new Map();
  const stubs = [];
  for (const item of scene.items) {
    const vertex = layout.vertexOf(item);
    if (vertex) elements.set(item, drawItem(item, side, vertex.x, slowest));
    if (item.stubs[side].size > 0) stubs.push(drawStub(item.stubs[side], item, vertex.x));
  }
  const world = svg(
    "g",
    {},
    bands.map((band) => band.frame),
    scene.edges[side].map((edge, index) => drawEdge(scene, edge, layout.routes[index])),
    drawShapes(scene, side, layout),
    [...elements.values()],
    stubs,
    bands.map((band) => band.label),
  );
  return { world, layout, bands, elements };
}
