// The top of the page: the verdict, and the chart by operator.

const MOST_BARS = 6;

const fact = (label, value) => html("div", {}, html("dt", {}, label), html("dd", {}, value));
const nodeCounts = () => fromTo(sides.map((_, side) => numberText(contentsOf(outline, side).nodes.length)));

function headline() {
  const { speedup } = report;
  const say = (kind, title, note) => html("h1", { class: kind }, title, html("small", {}, note));
  if (!speedup) return say("", `${nodeCounts()} nodes`, "Not timed: no speed-up was measured");
  const interval = `95% interval ${speedup.low.toFixed(2)}× to ${speedup.high.toFixed(2)}×`;
  const ratio = `${speedup.median.toFixed(2)}×`;
  if (speedup.low > 1) return say("gain", `${ratio} faster`, interval);
  if (speedup.high < 1) return say("loss", `Slower: ${ratio} the speed`, interval);
  return say("", "No measurable gain", `${ratio}, ${interval}`);
}

function reportVerdict() {
  const { models, maxError, platform, warnings, notes, unmet, precision } = report;
  const latencies = models.map((model) => model.latency);
  const where = [`Target ${platform.target}`, platform.device, platform.settings, platform.executor, platform.libraries];
  return [
    headline(),
    html(
      "dl",
      {},
      !latencies.includes(null) && fact("Latency", fromTo(latencies.map(timeText))),
      precision?.layers.length > 0
        ? fact("Error", `${percentText(precision.error)} of ${percentText(precision.budget)}`)
        : fact("Largest error", errorText(maxError)),
      report.speedup && fact("Nodes", nodeCounts()),
      fact("File", fromTo(models.map((model) => sizeText(model.bytes)))),
    ),
    unmet && html("p", { class: "warning" }, `No model was written: ${unmet}.`),
    html("p", { class: "muted" }, where.filter(Boolean).join(" · ")),
    notes.map((note) => html("p", { class: "muted" }, note)),
    warnings.map((warning) => html("p", { class: "warning" }, `Warning: ${warning}`)),
  ];
}

function plainVerdict() {
  if (!isDiff) return [html("h1", {}, counted(contentsOf(outline, 0).nodes.length, "node"))];
  const [before, after] = [contentsOf(outline, 0), contentsOf(outline, 1)];
  return [
    html("h1", {}, rewrites.length > 0 ? `${nodeCounts()} nodes` : "No differences"),
    html(
      "dl",
      {},
      fact("Removed", numberText(before.removed)),
      fact("Added", numberText(after.added)),
      fact("Changed", numberText(after.changed)),
    ),
    html("p", { class: "muted" }, "Nodes are matched by names and structure. Nothing was run."),
  ];
}

/** `tables` holds a map from operator to amount for each side. The smallest amounts are added up in the last bar. */
function chart(title, tables, amountText) {
  const operators = [...new Set(tables.flatMap((table) => [...table.keys()]))];
  const bars = operators.map((op) => ({ op, amounts: tables.map((table) => table.get(op) ?? 0) }));
  bars.sort((a, b) => Math.max(...b.amounts) - Math.max(...a.amounts));
  if (bars.length > MOST_BARS) {
    const rest = bars.splice(MOST_BARS - 1);
    const amounts = tables.map((_, side) => rest.reduce((sum, bar) => sum + bar.amounts[side], 0));
    const note = rest.map((bar) => `${bar.op}: ${fromTo(bar.amounts.map(amountText))}`).join("\n");
    bars.push({ op: `${rest.length} others`, amounts, note });
  }
  const longest = Math.max(1e-9, ...bars.flatMap((bar) => bar.amounts));
  const stripe = (amount, side) => html("i", { class: `side${side}`, style: `width: ${(100 * amount) / longest}%` });
  const line = ({ op, amounts, note }) =>
    html(
      "tr",
      { title: note },
      html("th", {}, op),
      html("td", { class: "bars" }, amounts.map(stripe)),
      html("td", {}, fromTo(amounts.map(amountText))),
    );
  const key = (word, side) => html("span", { class: "key" }, html("i", { class: `side${side}` }), word);
  return [html("h2", {}, title, isDiff && ["before", "after"].map(key)), html("table", {}, bars.map(line))];
}

function showSummary() {
  document.title = `${sides[0].file} · Equigraph`;
  const files = html("p", { class: "files" }, html("b", {}, "Equigraph"), fromTo(sides.map((side) => side.file)));
  setChildren(byId("verdict"), files, report ? reportVerdict() : plainVerdict());
  const times = report?.models.map((model) => new Map(Object.entries(model.times)));
  const counts = sides.map((_, side) => new Map(operatorCounts(contentsOf(outline, side).nodes)));
  setChildren(
    byId("chart"),
    times?.every((table) => table.size > 0)
      ? chart("Kernel time by operator, profiled in separate runs", times, (ms) => (ms === 0 ? "none" : timeText(ms)))
      : chart("Nodes by operator", counts, numberText),
  );
}
