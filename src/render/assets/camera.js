// The panes, and the one camera that they share.

const ZOOM = { least: 0.05, most: 2.5, legible: 0.5, far: 0.58 }; // From afar, a node shows only its operator.

/** `x` is at the middle of each pane, less that pane's own `shift`. `y` is at the top. */
const camera = { x: 0, y: 0, scale: 1 };

const panes = sides.map((side, index) => {
  const contents = contentsOf(outline, index);
  const role = !isDiff ? "" : (report ? ["Original", "Optimized"] : ["Before", "After"])[index];
  const canvas = svg("svg", { role: "img", "aria-label": `The graph of ${side.file}` });
  const heading = html("h2", {}, html("b", {}, role), html("span", {}, side.file), counted(contents.nodes.length, "node"));
  byId("ruler").before(html("div", { class: "pane" }, heading, canvas));
  return { canvas, shift: 0, drawing: null };
});

const paneSize = () => panes[0].canvas.getBoundingClientRect();

function applyCamera() {
  const { width } = paneSize();
  byId("panes").classList.toggle("far", camera.scale < ZOOM.far);
  for (const { drawing, shift } of panes) {
    const left = camera.x + shift - width / 2 / camera.scale;
    drawing.world.setAttribute("transform", `scale(${camera.scale}) translate(${-left},${-camera.y})`);
    for (const band of drawing.bands) band.label.setAttribute("x", Math.max(band.left, left) + 8);
  }
}

/** By so many pixels. */
function pan(right, down) {
  camera.x += right / camera.scale;
  camera.y += down / camera.scale;
  applyCamera();
}

/** About a point, in pixels from the top middle of a pane. */
function zoom(factor, x = 0, y = paneSize().height / 2) {
  const scale = Math.min(ZOOM.most, Math.max(ZOOM.least, camera.scale * factor));
  camera.x += x / camera.scale - x / scale;
  camera.y += y / camera.scale - y / scale;
  camera.scale = scale;
  applyCamera();
}

/** Brings items into sight. If they do not fit at `leastScale`, their top does, and the result is false. */
function frame(items, leastScale = ZOOM.legible) {
  const margin = { x: 16, y: 44 };
  const { width, height } = paneSize();
  const top = items.reduce((least, item) => Math.min(least, item.top), Infinity) - margin.y;
  const bottom = items.reduce((most, item) => Math.max(most, item.top + item.height), -Infinity) + margin.y;
  const extents = panes.map((pane) => {
    const vertices = items.flatMap((item) => pane.drawing.layout.vertexOf(item) ?? []);
    const left = vertices.reduce((least, vertex) => Math.min(least, vertex.x - vertex.left), Infinity);
    const right = vertices.reduce((most, vertex) => Math.max(most, vertex.x + vertex.right), -Infinity);
    return vertices.length > 0 ? [left - margin.x, right + margin.x] : [-1, 1];
  });
  const widest = Math.max(...extents.map(([left, right]) => right - left));
  camera.scale = Math.max(leastScale, Math.min(1, width / widest, height / (bottom - top)));
  extents.forEach(([left, right], side) => {
    const play = Math.max(0, width / camera.scale - (right - left)) / 2; // Within it, the model's spine is centred.
    const middle = (left + right) / 2;
    panes[side].shift = Math.max(middle - play, Math.min(middle + play, 0));
  });
  camera.x = 0;
  camera.y = Math.min(top, Math.max(-margin.y / 2, (top + bottom - height / camera.scale) / 2));
  applyCamera();
  return Math.min(width / widest, height / (bottom - top)) >= leastScale;
}

/** Dragging pans, as the wheel does. A press that does not move runs the `action` of what is under it. */
function listenToPointer(canvas, onBackground) {
  const slack = 4;
  let press = null;
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    press = { target: event.target, x: event.clientX, y: event.clientY, isDrag: false };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!press) return;
    const [right, down] = [press.x - event.clientX, press.y - event.clientY];
    if (!press.isDrag && Math.hypot(right, down) < slack) return;
    Object.assign(press, { x: event.clientX, y: event.clientY, isDrag: true });
    pan(right, down);
  });
  canvas.addEventListener("pointerup", () => {
    if (press && !press.isDrag) {
      let target = press.target;
      while (target && !target.action) target = target.parentElement;
      (target?.action ?? onBackground)();
    }
    press = null;
  });
  canvas.addEventListener("pointercancel", () => (press = null));
  const onWheel = (event) => {
    event.preventDefault();
    const box = canvas.getBoundingClientRect();
    if (!event.ctrlKey && !event.metaKey) return pan(event.deltaX, event.deltaY);
    const step = Math.max(-30, Math.min(30, event.deltaY)); // A wheel's notch is far larger than a pinch's step.
    zoom(Math.exp(-step / 120), event.clientX - box.left - box.width / 2, event.clientY - box.top);
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
}
