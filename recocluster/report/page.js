// Users' text reaches the page only as text nodes, and plotly only through `plain`.

const PALETTE = [
  "#2f6fd0", "#f08a24", "#2ca05a", "#d93b3b", "#8b5cc7", "#12a8bd", "#e264b4", "#a3a51c", "#8c5a3c",
  "#183f7a", "#f2c12e", "#14634b", "#96204f", "#7fb2f0", "#86cf6e", "#f59a8f", "#c3a1e8", "#4d5563",
];
const OUTLIER = -1, GREY = "#9aa3ae", INK = "#1d2530", GRID = "#edf0f3";
const KINDS = { founded: "#2ca05a", split: "#2f6fd0", merged: "#f08a24", retired: GREY };
const CONFIG = { responsive: true, displaylogo: false, displayModeBar: false };

const $ = (id) => document.getElementById(id);
const number = (n) => n.toLocaleString("en");
const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const clip = (text, n) => ([...text].length > n ? [...text].slice(0, n - 1).join("") + "…" : text);
const fold = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const moment = (seconds) => new Date(seconds * 1000).toLocaleString("sv"); // year first, local time

function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}
const faint = (text, more = "") => make("div", { className: `faint ${more}` }, text);

const packed = Uint8Array.from(atob($("data").textContent), (c) => c.charCodeAt(0));
const data = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
const { ids, titles, texts } = data.items;
const everything = [...ids.keys()], sampled = ids.length < data.total;
const now = data.levels.findIndex((level) => level.now);
const caption = (i) => titles[i] || ids[i];
const scatter = document.createElement("canvas").getContext("webgl") ? "scattergl" : "scatter";
const state = { level: now, cluster: null, item: null, query: "" };

// Clusters

const grouped = [], colours = new Map();

/** A level's clusters by id, the largest first. Members come with the representatives first. */
function clustersAt(at) {
  if (grouped[at]) return grouped[at];
  const level = data.levels[at];
  const bySize = [...level.sizes].sort((a, b) => b[1] - a[1] || a[0] - b[0]);
  const clusters = new Map(bySize.map(([id, size]) => [id, { id, size, members: [] }]));
  level.clusters.forEach((id, i) => clusters.get(id)?.members.push(i));
  for (const cluster of clusters.values()) {
    const [first] = cluster.members, label = data.names[at][cluster.id] || titles[first];
    // A label that is an item's title stands at that item, and any other in the middle.
    const spots = label && label === titles[first] ? [first] : cluster.members;
    const middle = (axis) => Float64Array.from(spots, (i) => axis[i]).sort()[spots.length >> 1];
    Object.assign(cluster, { label, name: label || `Cluster ${cluster.id}`, x: middle(data.x), y: middle(data.y) });
  }
  paint([...clusters.values()].slice(0, 600));
  return (grouped[at] = clusters);
}

/** An id keeps its colour at every level. A new one takes the colour that is farthest away. */
function paint(clusters) {
  for (const cluster of clusters.filter(({ id }) => !colours.has(id))) {
    const gaps = PALETTE.map(() => Infinity);
    for (const other of clusters) {
      const colour = colours.get(other.id);
      if (colour !== undefined) gaps[colour] = Math.min(gaps[colour], Math.hypot(other.x - cluster.x, other.y - cluster.y));
    }
    colours.set(cluster.id, gaps.indexOf(Math.max(...gaps)));
  }
}

const shade = (id) => colours.get(id) ?? id % PALETTE.length;
const colour = (id) => (id === OUTLIER ? GREY : PALETTE[shade(id)]);
const clusterOf = (i) => data.levels[state.level].clusters[i];
const nameOf = (id) => (id === OUTLIER ? "Outlier" : clustersAt(state.level).get(id).name);

let haystack;

/** The items that the search or the chosen cluster picks out, with the clusters that match. */
function focus() {
  const words = fold(state.query).split(/\s+/).filter(Boolean);
  if (!words.length) {
    return { items: state.cluster === null ? null : everything.filter((i) => clusterOf(i) === state.cluster) };
  }
  haystack ??= everything.map((i) => fold(`${ids[i]} ${titles[i]} ${texts[i]}`));
  const holds = (text) => words.every((word) => text.includes(word));
  const exact = (i) => ids[i] === state.query.trim();
  return {
    items: everything.filter((i) => holds(haystack[i])).sort((a, b) => exact(b) - exact(a)),
    clusters: [...clustersAt(state.level).values()].filter((c) => holds(fold(`#${c.id} ${c.label}`))),
  };
}

// The map

function axis(title, more) {
  return { title: { text: title }, gridcolor: GRID, zeroline: false, automargin: true, ...more };
}

function frame(more) {
  const font = { family: getComputedStyle(document.body).fontFamily, size: 11, color: "#626d7c" };
  return { font, margin: { l: 4, r: 12, t: 8, b: 4 }, showlegend: false, ...more };
}

function dots(name, items, marker) {
  const [x, y] = [data.x, data.y].map((values) => Float64Array.from(items, (i) => values[i]));
  return { type: scatter, name, mode: "markers", hoverinfo: "none", x, y, customdata: items, marker };
}

let named; // the clusters that are in colour

function drawMap({ items, clusters = [] }) {
  clustersAt(state.level);
  const size = Math.max(3, Math.min(11, 260 / Math.sqrt(ids.length)));
  const lit = items ? [...new Set([...items, ...clusters.flatMap((c) => c.members)])] : everything;
  const members = lit.filter((i) => clusterOf(i) !== OUTLIER), byShade = PALETTE.map(() => []);
  for (const i of members) byShade[shade(clusterOf(i))].push(i);
  named = new Set(members.map(clusterOf));
  // A trace for each colour redraws much faster than a colour for each point.
  const traces = [
    dots("rest", items ? everything : [], { size, color: "#dfe3e8" }),
    dots("outliers", lit.filter((i) => clusterOf(i) === OUTLIER), { size: size + 1, color: items ? INK : GREY, symbol: "x" }),
    ...byShade.map((part, at) => dots("members", part, { size: lit.length < 50 ? 11 : size, opacity: 0.85, color: PALETTE[at] })),
    dots("chosen", state.item === null ? [] : [state.item], { size: 20, symbol: "circle-open", color: INK, line: { width: 2 } }),
  ];
  const [across, up] = (data.axes ?? ["", ""]).map(plain), visible = Boolean(data.axes);
  // Axes of very different spread, such as age and income, are not drawn to one scale.
  const [wide, high] = [data.x, data.y].map((values) => Math.max(...values) - Math.min(...values));
  const scaleanchor = data.distance === "haversine" || (visible && wide < 5 * high && high < 5 * wide) ? "x" : undefined;
  const layout = frame({
    uirevision: 1, dragmode: "pan", hovermode: "closest",
    xaxis: axis(across, { visible }), yaxis: axis(up, { visible, scaleanchor }),
    annotations: $("map").layout ? labels() : [],
  });
  const buttons = [["zoom2d", "pan2d", "resetScale2d", "toImage"]];
  return Plotly.react("map", traces, layout, { ...CONFIG, scrollZoom: true, displayModeBar: "hover", modeBarButtons: buttons });
}

/** Labels for the largest clusters in view, as far as there is room. */
function labels() {
  const map = $("map"), [[left, right], [bottom, top]] = [map.layout.xaxis.range, map.layout.yaxis.range];
  const taken = [], annotations = [];
  for (const { id, label, x, y } of clustersAt(state.level).values()) {
    const text = clip(label || `#${id}`, 28), half = 3 * text.length + 8;
    const px = ((x - left) / (right - left)) * map.clientWidth, py = ((y - bottom) / (top - bottom)) * map.clientHeight;
    if (!named.has(id) || !(px > 0 && px < map.clientWidth && py > 0 && py < map.clientHeight)) continue;
    const centre = Math.max(half, Math.min(px, map.clientWidth - half));
    if (taken.some((box) => Math.abs(box.centre - centre) < box.half + half + 16 && Math.abs(box.py - py) < 32)) continue;
    taken.push({ centre, py, half });
    annotations.push({ x, y, text: plain(text), showarrow: false, xshift: centre - px, yshift: 12, bgcolor: "#ffffffc8", font: { color: INK } });
    if (annotations.length === 24) break;
  }
  return annotations;
}

const drawLabels = () => Plotly.relayout("map", { annotations: labels() });

function showTip({ points: [point], event }) {
  const i = point.customdata, id = clusterOf(i), tip = $("tip");
  tip.replaceChildren(
    make("b", {}, caption(i)), faint(titles[i] ? ids[i] : ""), make("div", {}, clip(texts[i], 240)),
    faint(id === OUTLIER ? "Outlier" : `#${id} · ${nameOf(id)}`),
  );
  tip.hidden = false;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 8)}px`;
}

// Lists

/** Fill a list a hundred rows at a time. */
function fill(list, entries, row, from = 0) {
  if (!from) list.replaceChildren();
  list.append(...entries.slice(from, from + 100).map((entry) => make("li", {}, ...row(entry))));
  const left = entries.length - from - 100;
  if (left <= 0) return;
  const onclick = () => (more.remove(), fill(list, entries, row, from + 100));
  const more = make("li", {}, make("button", { className: "more", onclick }, `${number(left)} more`));
  list.append(more);
}

function row(id, change, name, note, ...details) {
  const dot = make("span", { className: "dot", style: `background: ${colour(id)}` });
  const className = change.item != null && change.item === state.item ? "row chosen" : "row";
  return [make("button", { className, title: name, onclick: () => choose(change) }, dot, make("b", { className: "text" }, name), faint(note), ...details)];
}

function clusterRow({ id, name, label, size, members }) {
  const [largest] = clustersAt(state.level).values();
  const bar = make("span", { className: "bar", style: `width: ${(100 * size) / largest.size}%; background: ${colour(id)}` });
  const examples = members.slice(0, 4).map((i) => titles[i] || (data.kind === "text" ? `“${clip(texts[i], 60)}”` : ids[i]));
  const detail = faint((label ? `#${id} · ` : "") + (titles[members[0]] ? "" : "like ") + examples.join(", "), "detail");
  return row(id, { cluster: id }, name, number(size), detail, bar);
}

function itemRow(i) {
  const id = clusterOf(i), detail = [titles[i] && ids[i], texts[i]].filter(Boolean).join(" · ");
  return row(id, { cluster: id, item: i }, caption(i), id === OUTLIER ? "outlier" : `#${id}`, faint(detail, "detail text"));
}

function drawList({ items, clusters }) {
  const level = data.levels[state.level], all = clustersAt(state.level);
  const among = (shown, size) => (shown < size ? ` (${number(shown)} shown)` : "");
  let entries = items, heading;
  if (clusters) {
    entries = [...clusters, ...items];
    heading = `Found ${counted(items.length, "item")} and ${counted(clusters.length, "cluster")}${sampled ? " in the sample" : ""}`;
  } else if (state.cluster === OUTLIER) {
    heading = counted(level.outliers, "outlier") + among(items.length, level.outliers);
  } else if (items) {
    const { id, label, size } = all.get(state.cluster);
    heading = `#${id} ${label} · ${counted(size, "item")}${among(items.length, size)}`;
    entries = state.item === null ? items : [state.item, ...items.filter((i) => i !== state.item)];
  } else {
    entries = [...all.values()];
    heading = all.size < level.count ? counted(level.count, "cluster") + among(all.size, level.count) : "";
  }
  $("heading").textContent = heading;
  $("show-clusters").ariaPressed = !items;
  $("show-outliers").ariaPressed = !clusters && state.cluster === OUTLIER;
  fill($("list"), entries, (entry) => (typeof entry === "number" ? itemRow(entry) : clusterRow(entry)));
  $("list").scrollTop = 0;
}

function drawEvents() {
  const { events, total } = data.history, id = state.cluster > 0 && state.level === now ? state.cluster : null;
  const link = (cluster) =>
    clustersAt(now).has(cluster) ? make("button", { onclick: () => choose({ level: now, cluster }) }, `#${cluster}`) : `#${cluster}`;
  const verbs = { founded: " was founded", retired: " retired", split: " split from ", merged: " merged into " };
  const note = events.length < total ? `from the latest ${number(events.length)} of ${number(total)}` : "latest first";
  $("events-heading").replaceChildren(id ? `Changes of #${id} ` : "Changes ", make("span", { className: "faint" }, note));
  fill($("events"), id ? events.filter((event) => event[2] === id || event[3] === id) : events, ([at, kind, cluster, other]) => [
    make("time", { className: "faint" }, moment(at)),
    make("span", {}, link(cluster), verbs[kind], other === null ? "" : link(other)),
  ]);
}

// Charts

/** An axis of counts, with no ticks between whole numbers. */
const countAxis = (title, most, more) => axis(title, { fixedrange: true, dtick: most < 6 ? 1 : undefined, ...more });

function drawLevel() {
  const level = data.levels[state.level], short = (n) => (n < 1024 ? n : `${Math.round(n / 1000)}k`);
  const counts = { items: level.items, clusters: level.count, outliers: level.outliers };
  $("counts").replaceChildren(...Object.entries(counts).map(([name, n]) =>
    make("div", {}, make("dt", { className: "faint" }, name + (level.estimate ? " in the sample" : "")), make("dd", {}, number(n)))));
  $("granularity").value = state.level;
  $("level").textContent = $("granularity").ariaValueText = level.granularity;
  $("command").textContent = level.command;
  $("copy").textContent = "Copy";
  $("effect").textContent = level.estimate
    ? "An estimate from clustering the sample alone. The whole model may divide differently: recocluster tune gives its counts."
    : !level.now ? `A preview. The command applies it, and moves ${counted(level.moved, "item")} to another cluster.`
    : data.levels.length > 1 ? "The model as it is. Drag the slider to preview another level."
    : "The model as it is. Granularity makes no difference to the items shown.";
  const x = [...level.octaves.keys()], tickvals = [...x, x.length].filter((at) => x.length < 10 || at % 2 === 0);
  const bars = {
    type: "bar", x, y: level.octaves, offset: 0.05, width: 0.9, marker: { color: PALETTE[0] },
    customdata: x.map((at) => (at ? `${number(2 ** at)} to ${number(2 ** (at + 1) - 1)} items` : "1 item")),
    hovertemplate: "%{y:,} with %{customdata}<extra></extra>",
  };
  const xaxis = axis("items", { tickvals, ticktext: tickvals.map((at) => short(2 ** at)), range: [0, x.length || 1], fixedrange: true });
  return Plotly.react("sizes", [bars], frame({ xaxis, yaxis: countAxis("clusters", Math.max(...level.octaves)) }), CONFIG);
}

function drawHistory() {
  const { times, counts, live, trimmed } = data.history, x = [...times.keys()], stamps = times.map(moment);
  $("history-note").textContent = trimmed ? "since the change log was trimmed" : "";
  if (!times.length) return $("history").append(faint("The change log holds no change of a cluster."));
  const traces = Object.entries(KINDS).map(([name, color]) => ({
    type: "bar", name, x, y: counts[name].map((n) => (name === "merged" || name === "retired" ? -n : n)), width: 0.7,
    customdata: counts[name], marker: { color }, hovertemplate: "%{customdata:,}",
  }));
  traces.push({
    type: "scatter", name: "clusters", x, y: live, mode: "lines+markers", line: { color: INK, width: 1.5 },
    marker: { size: 4 }, customdata: stamps, hovertemplate: "%{y:,} at %{customdata}",
  });
  const oneDay = stamps[0].slice(0, 10) === stamps.at(-1).slice(0, 10);
  const tick = (at) => (oneDay ? stamps[at].slice(11) : stamps[at].slice(0, 10)), step = Math.ceil(x.length / 4);
  const tickvals = x.filter((at) => at % step === 0 && (!at || tick(at) !== tick(at - step))), ticktext = tickvals.map(tick);
  const spare = Math.max(0.5, (8 - x.length) / 2);
  return Plotly.react("history", traces, frame({
    barmode: "relative", hovermode: "x unified", showlegend: true, legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    xaxis: axis("writes that changed clusters", {
      tickvals, ticktext, fixedrange: true, range: [-spare, x.length - 1 + spare], unifiedhovertitle: { text: " " },
    }),
    yaxis: countAxis("clusters", Math.max(...live), { rangemode: "tozero" }),
  }), CONFIG);
}

// Wiring

let drawing, wanted = false, drawnLevel;

/** Apply a change. While one is being drawn, only the latest of those that follow is. */
function update(change) {
  Object.assign(state, change);
  if (state.item !== null) state.cluster = clusterOf(state.item);
  if (state.cluster !== OUTLIER && !clustersAt(state.level).has(state.cluster)) state.cluster = null;
  wanted = $("tip").hidden = true;
  document.body.ariaBusy = true;
  return (drawing ??= new Promise((resolve) => setTimeout(resolve)).then(draw));
}

async function draw() {
  while (wanted) {
    wanted = false;
    const picked = focus(), charts = drawnLevel === state.level || drawLevel();
    drawnLevel = state.level;
    drawList(picked);
    drawEvents();
    const first = !$("map").layout;
    await Promise.all([drawMap(picked), charts]);
    if (first) await drawLabels();
  }
  drawing = undefined;
  document.body.ariaBusy = false;
}

function choose(change) {
  $("search").value = "";
  update({ cluster: null, item: null, query: "", ...change });
}

document.title = `${data.file} · recocluster report`;
$("file").textContent = data.file;
$("about").textContent = [`${data.space} space`, data.distance && `${data.distance} distance`, moment(data.made)].filter(Boolean).join(" · ");
$("sampling").hidden = !sampled;
$("sampling").textContent = `The map, the lists and the search cover a sample of ${number(ids.length)} of the ${number(data.total)} items. `
  + "Counts and sizes are those of the whole model unless marked.";
$("legend").textContent = !ids.length ? "The model is empty."
  : (data.axes ? "" : "Similar items lie together; long distances mean little. ") + "Scroll to zoom, drag to pan, click an item for its cluster.";
$("stops").append(...data.levels.map((_, value) => make("option", { value })));
Object.assign($("granularity"), { max: data.levels.length - 1, disabled: data.levels.length < 2 });
$("granularity").oninput = ({ target }) => update({ level: target.valueAsNumber });
$("search").oninput = ({ target }) => update({ query: target.value, cluster: null, item: null });
$("show-clusters").onclick = () => choose({});
$("show-outliers").onclick = () => choose({ cluster: OUTLIER });
$("copy").onclick = async () => {
  getSelection().selectAllChildren($("command"));
  await navigator.clipboard?.writeText($("command").textContent).then(() => ($("copy").textContent = "Copied"), () => {});
};

await Promise.all([update({}), drawHistory()]);
$("map").on("plotly_hover", showTip);
$("map").on("plotly_unhover", () => ($("tip").hidden = true));
$("map").on("plotly_click", ({ points: [point] }) => choose({ item: point.customdata }));
$("map").on("plotly_relayout", (change) => "annotations" in change || drawLabels());
