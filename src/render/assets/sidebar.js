// The list of rewrites, and the search that takes its place.

const MOST_RESULTS = 200;

const VERDICTS = {
  proved: "A solver proved this rule over the reals",
  checked: "This rule was checked in exact arithmetic on random inputs",
  lossy: "This lowers precision. Only the measured error of the whole model admits it",
};

const REASONS = {
  slower: "not faster",
  size: "would make the file too large",
  precision: "out of tolerance in floating point",
  outliers: "would spread a NaN or an outlier (--fast-math allows that)",
  runtime: "refused by the runtime or the device",
  mismatch: "gave wrong answers: a bug in the rule",
};

function rewriteEntry(rewrite) {
  const { rule, verdict, saved, sites, typical, summary, layers } = rewrite;
  const savedText = typeof saved === "number" && (saved >= 0 ? `saves ${timeText(saved)}` : `costs ${timeText(-saved)}`);
  rewrite.entry = html(
    "button",
    { class: "entry rewrite", onclick: () => showSite(rewrite, typical) },
    html("b", {}, rule),
    summary && html("span", { class: "sentence" }, summary),
    report && sites.length > 0 && html("span", { class: "muted" }, siteText(sites[typical])),
    layers?.length > 0 && html("span", { class: "layers muted", title: layers.slice(0, MOST_RESULTS).join("\n") }, `In ${layersText(layers)}`),
    html(
      "span",
      { class: "facts" },
      html("span", { class: "muted" }, counted(sites.length, "site")),
      report && html("span", { class: "badge", title: VERDICTS[verdict] }, verdict || "clean-up"),
      savedText && html("b", { class: "saved", title: "From the measured times of its kernels" }, savedText),
    ),
  );
  return rewrite.entry;
}

function rejectionEntry({ rule, reason, sites }) {
  const where = sites > 0 ? `, at ${counted(sites, "site")}` : "";
  return html("div", { class: "entry rejected" }, rule, html("span", { class: "muted" }, (REASONS[reason] ?? reason) + where));
}

function searchNote() {
  if (report.stopReason === "plan") return "These rewrites were replayed from a plan.";
  const end = report.stopReason === "budget" ? "until its time ran out" : "until no move was left";
  return `The search priced ${counted(report.movesPriced, "move")} in ${report.searchSeconds.toFixed(1)} s, ${end}.`;
}

/** What stands in the list's place when there is one model. */
function listOperators() {
  const entry = ([op, count]) =>
    html("button", { class: "entry", onclick: () => search((byId("search").value = op)) }, `${numberText(count)} ${op}`);
  setChildren(byId("rewrites"), html("h2", {}, "Operators"), operatorCounts(contentsOf(outline, 0).nodes).map(entry));
}

function listRewrites() {
  const none = report ? "No rewrite was applied." : "The graphs and their weights are the same.";
  setChildren(
    byId("rewrites"),
    html("h2", {}, report ? "Rewrites" : "Differences"),
    report && accountOfGain(),
    rewrites.slice(0, MOST_RESULTS).map(rewriteEntry),
    rewrites.length > MOST_RESULTS && html("p", { class: "muted" }, `and ${numberText(rewrites.length - MOST_RESULTS)} more`),
    rewrites.length === 0 && html("p", { class: "muted" }, none),
    report?.rejected.length > 0 && [html("h2", {}, "Tried and rejected"), report.rejected.map(rejectionEntry)],
    report && html("p", { class: "muted" }, searchNote()),
  );
}

function markRewrite(current) {
  for (const rewrite of rewrites) rewrite.entry?.classList.toggle("current", rewrite === current);
}

/** Every word must be in a node's operator, its name, or an output's name. A node that both models have is listed once. */
function search(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  byId("results").hidden = words.length === 0;
  byId("rewrites").hidden = words.length > 0;
  if (words.length === 0) return;
  const matches = (node) => {
    node.words ??= [node.op, node.name, ...node.out.map((tensor) => tensor?.name)].join(" ").toLowerCase();
    return words.every((word) => node.words.includes(word));
  };
  const isTwin = (node) => node.side === 1 && !node.change && matches(node.partner);
  const found = rows.flat().filter((node) => matches(node) && !isTwin(node));
  const isExact = (node) => [node.op, node.name].some((name) => name.toLowerCase() === query.trim().toLowerCase());
  const entry = (node) =>
    html(
      "button",
      { class: "entry result", onclick: () => showNode(node) },
      html("span", { class: "facts" }, html("b", {}, node.op), node.change && html("b", { class: node.change }, `${SIGNS[node.change]} ${node.change}`)),
      html("span", { class: "muted" }, node.name),
    );
  setChildren(
    byId("results"),
    html("h2", {}, counted(found.length, "node"), found.length > MOST_RESULTS && `, the first ${MOST_RESULTS} shown`),
    [...found.filter(isExact), ...found.filter((node) => !isExact(node))].slice(0, MOST_RESULTS).map(entry),
  );
}
