// The panel about the selected node.

const MOST_LISTED = 24;

const link = (label, onclick) => html("button", { class: "link", onclick }, label);

function capped(list, describe) {
  const more = list.length - MOST_LISTED;
  return [list.slice(0, MOST_LISTED).map(describe), more > 0 && html("div", { class: "muted" }, `and ${numberText(more)} more`)].flat();
}

/** A tensor, with links to the nodes at its other end. */
function tensorEntry(tensor, ends) {
  if (!tensor) return html("li", { class: "muted" }, "omitted");
  const constant = tensor.weight === undefined ? "" : tensor.weight ? ` = ${tensor.weight}` : ", weight";
  return html(
    "li",
    {},
    html("code", {}, tensor.name),
    html("div", { class: "muted" }, `${tensor.dtype} ${tensor.shape}${constant}`),
    capped(ends(tensor), (node) => link(node.op, () => showNode(node))),
  );
}

/** With the other model's value beside any that differs. */
function attributeTable(node) {
  const own = new Map(node.attributes);
  const other = new Map(node.change === "changed" ? node.partner.attributes : node.attributes);
  const entry = (name) => {
    const differs = own.get(name) !== other.get(name);
    const note = differs && html("span", { class: "muted" }, ` (${node.side ? "was" : "now"} ${other.get(name) ?? "unset"})`);
    return html("tr", {}, html("th", {}, name), html("td", {}, own.get(name) ?? "unset", note));
  };
  const names = [...new Set([...own.keys(), ...other.keys()])];
  return names.length > 0 && [html("h3", {}, "Attributes"), html("table", {}, names.map(entry))];
}

function timeNote(node) {
  if (node.ms !== undefined) return `Measured kernels: ${node.kernels.map(([op, ms]) => `${op} ${timeText(ms)}`).join(", ")}`;
  const isTimed = contentsOf(outline, node.side).ms !== undefined;
  return isTimed && !node.port && "No kernel is put down to this node. The runtime may have fused or removed it.";
}

function showDetails(node) {
  const panel = byId("details");
  panel.hidden = !node;
  if (!node) return;
  const tensors = (title, list, ends) =>
    list.length > 0 && [html("h3", {}, title), html("ul", {}, capped(list, (tensor) => tensorEntry(tensor, ends)))];
  setChildren(
    panel,
    html("button", { class: "close", "aria-label": "Close", onclick: () => selectNode(null) }, "×"),
    html("h2", {}, node.domain ? `${node.domain}.${node.op}` : node.op),
    html("code", {}, node.name),
    node.change && html("p", {}, html("b", { class: node.change }, `${SIGNS[node.change]} ${node.change}`)),
    report && node.rewrites?.map(([rewrite, site]) => html("p", {}, "By ", link(rewrite.rule, () => showSite(rewrite, site)))),
    report && node.change && !node.rewrites && html("p", {}, "By a clean-up"),
    node.lowered && html("p", {}, `In ${node.lowered.precision}, as ${node.lowered.form}`),
    node.partner && html("p", {}, `In ${sides[1 - node.side].file}: `, link(node.partner.op, () => showNode(node.partner))),
    html("p", {}, timeNote(node)),
    attributeTable(node),
    tensors("Inputs", node.in, (tensor) => (tensor.producer ? [tensor.producer] : [])),
    tensors("Outputs", node.out, (tensor) => tensor.readers),
  );
}
