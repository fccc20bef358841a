// Fills the page and connects its controls. It opens on the rewrite that saved the most.

showSummary();
if (report) showReasons();
if (isDiff) listRewrites();
else listOperators();
drawRuler();
byId("legend").hidden = !isDiff;
byId("heat-switch").hidden = sides.every((_, side) => contentsOf(outline, side).ms === undefined);

showWholeModel(0.8);
if (rewrites[0]?.sites.length > 0) showSite(rewrites[0], rewrites[0].typical);

for (const pane of panes) listenToPointer(pane.canvas, () => selectNode(null));
byId("search").addEventListener("input", (event) => search(event.target.value));
byId("search").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !byId("results").hidden) byId("results").querySelector("button")?.click();
});
byId("heat").addEventListener("change", (event) => byId("panes").classList.toggle("heat", event.target.checked));
byId("context").addEventListener("click", () => reveal(state.region));
byId("overview").addEventListener("click", () => showWholeModel(ZOOM.legible));
byId("zoom-in").addEventListener("click", () => zoom(1.3));
byId("zoom-out").addEventListener("click", () => zoom(1 / 1.3));
byId("maximize").addEventListener("click", () => byId("summary").toggleAttribute("hidden"));
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") selectNode(null);
});
new ResizeObserver(applyCamera).observe(byId("panes"));
