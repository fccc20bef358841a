// The page for a folder: a table of its models, and under it the page of the one that is chosen.

const folder = JSON.parse(byId("data").textContent);

function choose(model) {
  for (const each of folder.models) each.row.classList.toggle("current", each === model);
  byId("model").hidden = !model;
  if (model) byId("model").srcdoc = model.page;
}

function figures({ failure, speedup, sides, maxError, relativeError }) {
  if (failure) return html("td", { class: "warning", colspan: 4 }, `Copied as it is: ${failure}`);
  const interval = speedup && html("span", { class: "muted" }, ` (${speedup.low.toFixed(2)} to ${speedup.high.toFixed(2)})`);
  return [
    speedup ? [html("b", { class: speedup.low > 1 ? "gain" : "" }, ratioText(speedup.median)), interval] : "not timed",
    speedup && fromTo(sides.map((side) => timeText(side.latency))),
    relativeError === undefined ? errorText(maxError) : percentText(relativeError),
    fromTo(sides.map((side) => sizeText(side.bytes))),
  ].map((content) => html("td", {}, content));
}

for (const model of folder.models) {
  const name = model.page ? html("button", { class: "link", onclick: () => choose(model) }, model.name) : model.name;
  model.row = html("tr", {}, html("th", {}, name), figures(model));
}

document.title = `${folder.input} · Equigraph`;
const headings = ["Model", "Speed-up (95% interval)", "Latency", "Error", "File"].map((word) => html("th", {}, word));
setChildren(
  byId("folder"),
  html("p", { class: "files" }, html("b", {}, "Equigraph"), `${fromTo([folder.input, folder.output])}: ${counted(folder.models.length, "model")}, ${counted(folder.otherFiles, "other file")}`),
  html("table", {}, html("thead", {}, html("tr", {}, headings)), html("tbody", {}, folder.models.map((model) => model.row))),
);
choose(folder.models.find((model) => model.page));
