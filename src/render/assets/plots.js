// Small plots of speed-ups.

const PLOT = { width: 340, left: 96, right: 46 };

const elementsIn = ({ shapes }) => Object.values(shapes).reduce((sum, dims) => sum + dims.reduce((a, b) => a * b, 1), 0);

/** The axes on which a workload differs from another, or else its name. */
function sizeLabel(workload, all) {
  const differs = (input) => all.some((other) => String(other.shapes[input]) !== String(workload.shapes[input]));
  const input = Object.keys(workload.shapes).find(differs);
  return input === undefined ? workload.name.split("/").at(-1) : workload.shapes[input].join("×");
}

/** A row for each workload, from the smallest to the largest, with the interval as a line. */
function sizePlot(workloads) {
  const timed = workloads.filter((each) => each.speedup).sort((a, b) => elementsIn(a) - elementsIn(b));
  const least = Math.min(1, ...timed.map((each) => each.speedup.low)) - 0.05;
  const most = Math.max(1, ...timed.map((each) => each.speedup.high)) + 0.05;
  const x = (ratio) => PLOT.left + ((ratio - least) / (most - least)) * (PLOT.width - PLOT.left - PLOT.right);
  const pitch = Math.min(18, Math.max(12, 100 / timed.length));
  const height = pitch * timed.length + 20;
  const row = (workload, index) => {
    const { median, low, high } = workload.speedup;
    return svg(
      "g",
      { transform: `translate(0,${pitch * index + 10})` },
      text(PLOT.left - 6, 3, "end", fit(sizeLabel(workload, timed), PLOT.left - 8, "small", true)),
      svg("line", { class: "range", x1: x(low), x2: x(high) }),
      svg("circle", { class: "measured", cx: x(median), r: 3.5 }),
      text(PLOT.width, 3, "time", ratioText(median)),
      tooltip(`${workload.name}: ${fromTo(workload.latencies.map(timeText))}, error ${errorText(workload.maxError)}`),
    );
  };
  return svg(
    "svg",
    { class: "plot", id: "sizes", width: PLOT.width, height },
    svg("line", { class: "axis", x1: x(1), x2: x(1), y2: height - 14 }),
    text(x(1), height - 3, "small middle", "1×"),
    timed.map(row),
  );
}

/** Each budget is twice the one before it, but for the first, which is none. */
function tradePlot({ trade, budget, error }, speedup) {
  const [left, top, bottom] = [38, 16, 104];
  const least = Math.min(1, trade[0].speedup);
  const most = Math.max(least + 0.1, ...trade.map((point) => point.speedup));
  const x = (index) => left + (index * (PLOT.width - left - 16)) / (trade.length - 1);
  const y = (ratio) => bottom - ((ratio - least) / (most - least)) * (bottom - top);
  const mark = (point, index) => {
    const isResult = point.error === budget;
    const note = isResult ? `measured, with an error of ${percentText(error)}` : index === 0 ? "with the exact rewrites alone" : "by estimate";
    return svg(
      "g",
      {},
      svg("circle", { class: isResult ? "measured" : "estimated", cx: x(index), cy: y(point.speedup), r: 3.5 }),
      text(x(index), y(point.speedup) - 7, isResult ? "middle strong" : "small middle", ratioText(isResult ? speedup : point.speedup)),
      text(x(index), bottom + 16, "small middle", index === 0 ? "exact" : percentText(point.error)),
      tooltip(note),
    );
  };
  return svg(
    "svg",
    { class: "plot", id: "trade", width: PLOT.width, height: bottom + 22 },
    svg("line", { class: "axis", x1: left - 12, x2: PLOT.width, y1: y(1), y2: y(1) }),
    text(left - 16, y(1) + 3, "small end", "1×"),
    svg("polyline", { class: "trend", points: trade.map((point, index) => `${x(index)},${y(point.speedup)}`).join(" ") }),
    trade.map(mark),
  );
}
