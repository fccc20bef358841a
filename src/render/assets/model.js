// The view model of src/render/view.h, with its indices turned into references.

const data = JSON.parse(byId("data").textContent);
const { sides, outline, report } = data;
const isDiff = sides.length === 2;
const SIGNS = { removed: "−", added: "+", changed: "~" };

/** The node of each side in each row. */
const rows = Array.from({ length: data.rows }, () => []);

sides.forEach((side, index) => {
  for (const tensor of side.tensors) tensor.readers = [];
  for (const node of side.nodes) {
    node.side = index;
    node.ms = node.kernels?.reduce((sum, [, ms]) => sum + ms, 0);
    node.partner = sides[1 - index]?.nodes[node.partner];
    node.in = node.in.map((tensor) => side.tensors[tensor]);
    node.out = node.out.map((tensor) => side.tensors[tensor]);
    for (const tensor of node.in) tensor?.readers.push(node);
    for (const tensor of node.out) if (tensor) tensor.producer = node;
    rows[node.row][index] = node;
  }
});

for (const layer of report?.precision?.layers ?? []) {
  for (const node of layer.nodes) sides[1].nodes[node].lowered = layer;
}

/** Pairs of a word and its count, commonest first. */
function tally(words) {
  const counts = new Map();
  for (const word of words) counts.set(word, (counts.get(word) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1]);
}

const operatorCounts = (nodes) => tally(nodes.map((node) => node.op));

/** Like `5 Conv, 4 Add, Relu, …`. */
function operatorsText(nodes, most = 3) {
  const counts = operatorCounts(nodes);
  const words = counts.slice(0, most).map(([op, count]) => (count > 1 ? `${numberText(count)} ${op}` : op));
  return words.join(", ") + (counts.length > most ? ", …" : "") || "nothing";
}

/** What one side has in a group. */
function contentsOf(group, side) {
  group.contents ??= sides.map((_, index) => {
    const all = rows.slice(group.begin, group.end).flatMap((row) => row[index] ?? []);
    const contents = { all, nodes: all.filter((node) => !node.port), removed: 0, added: 0, changed: 0 };
    for (const node of all) {
      if (node.change) contents[node.change]++;
      if (node.ms !== undefined) contents.ms = (contents.ms ?? 0) + node.ms;
      contents.highlight ??= node.highlight;
      contents.lowered ??= node.lowered;
    }
    return contents;
  });
  return group.contents[side];
}

const titleOf = (group) => group.label + (group.count > 1 ? ` ×${numberText(group.count)}` : "");

/** The groups around a row, outermost first. */
function groupsAround(row) {
  const path = [];
  for (let group = outline; (group = group.groups.find((inner) => inner.begin <= row && row < inner.end)); )
    path.push(group);
  return path;
}

const siteText = (site) => `${operatorsText(site[0])} → ${operatorsText(site[1])}`;

/** Without provenance, a site is a run of changed rows, and sites that read alike are listed together. */
function differences() {
  const alike = new Map();
  for (let row = 0; row < rows.length; row++) {
    const site = [[], []];
    for (; rows[row]?.some((node) => node.change); row++) rows[row].forEach((node) => site[node.side].push(node));
    if (site[0].length + site[1].length === 0) continue;
    const rule = siteText(site);
    if (!alike.has(rule)) alike.set(rule, { rule, sites: [] });
    alike.get(rule).sites.push(site);
  }
  return [...alike.values()];
}

/** The index of the first site of the commonest kind. */
function typicalSite(sites) {
  const texts = sites.map(siteText);
  return Math.max(0, texts.indexOf(tally(texts)[0]?.[0]));
}

function recordedRewrites() {
  return report.rewrites.map((rewrite) => ({
    ...rewrite,
    sites: rewrite.sites.map((site) => site.map((nodes, side) => nodes.map((node) => sides[side].nodes[node]))),
  }));
}

/** Those that saved the most first, then those with the most sites. A site is a list of nodes for each side. */
const rewrites = (report ? recordedRewrites() : differences()).sort(
  (a, b) => (b.saved ?? 0) - (a.saved ?? 0) || !!b.verdict - !!a.verdict || b.sites.length - a.sites.length,
);

for (const rewrite of rewrites) {
  const firstRow = (site) => site.flat().reduce((least, node) => Math.min(least, node.row), rows.length);
  rewrite.sites.sort((a, b) => firstRow(a) - firstRow(b));
  rewrite.typical = typicalSite(rewrite.sites);
  rewrite.sites.forEach((site, index) => site.flat().forEach((node) => (node.rewrites ??= []).push([rewrite, index])));
}
