// Draws the charts and keeps the lists fresh. It handles only counts: the server writes all else.
"use strict";

const tickMillis = 1000, ticksPerLists = 5, spanMillis = 120_000;
const count = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const duration = seconds => seconds < 1 ? `${count.format(seconds * 1000)} ms` : `${compact.format(seconds)} s`;

// A search loads the page anew, and the charts should go on.
let points = JSON.parse(sessionStorage.getItem("points") ?? "[]");
let previous = null;

// quantile interpolates within the buckets' growth between two readings.
function quantile(q, before, now) {
  const wanted = q * (now.records - before.records);
  if (wanted <= 0) return null;
  let seconds = 0, records = 0;
  for (const [i, bucket] of now.latency.entries()) {
    const upTo = bucket.records - before.latency[i].records;
    if (upTo >= wanted) return seconds + (bucket.seconds - seconds) * (wanted - records) / (upTo - records);
    [seconds, records] = [bucket.seconds, upTo];
  }
  return seconds;
}

function pointOf(before, now) {
  return {
    at: now.at,
    rate: Math.max(0, now.status.offsets_passed - before.status.offsets_passed) * 1000 / (now.at - before.at),
    lag: now.status.lag ?? null,
    p50: quantile(0.5, before, now),
    p99: quantile(0.99, before, now),
  };
}

function shape(name, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return element;
}

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 4, 6, 8, 10].find(step => step * unit >= value * 0.999);
}

function draw(id, series, least, label, caption) {
  const figure = document.getElementById(id), svg = figure.querySelector("svg");
  const left = 46, right = svg.clientWidth - 2, top = 8, bottom = svg.clientHeight - 18, now = Date.now();
  const most = roundUp(Math.max(least, ...series.flatMap(name => points.map(point => point[name]))));
  const span = Math.max(10_000, now - (points[0]?.at ?? now));
  const x = at => right - (right - left) * (now - at) / span, y = value => bottom - (bottom - top) * value / most;
  const grid = [0, most / 2, most].flatMap(value => [
    shape("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
    shape("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, label(value)),
  ]);
  const paths = series.map(name => shape("path", {
    d: points.map((point, i) => {
      const place = `${x(point.at).toFixed(1)} ${y(point[name]).toFixed(1)}`;
      return point[name] === null ? "" : points[i - 1]?.[name] == null ? `M${place}h0` : `L${place}`;
    }).join(""),
  }));
  svg.replaceChildren(...grid, shape("text", { x: left, y: bottom + 15 }, `${count.format(span / 1000)} s ago`),
    shape("text", { x: right, y: bottom + 15, "text-anchor": "end" }, "now"), ...paths);
  figure.querySelector("output").textContent = points.length ? caption(points.at(-1)) : "…";
}

function drawAll() {
  points = points.filter(point => point.at > Date.now() - spanMillis);
  sessionStorage.setItem("points", JSON.stringify(points));
  draw("throughput", ["rate"], 10, compact.format, p => `${count.format(p.rate)} records/s`);
  draw("lag", ["lag"], 10, compact.format, p => p.lag === null ? "Kafka does not answer" : count.format(p.lag));
  draw("latency", ["p50", "p99"], 0.01, duration, p => p.p50 === null ? "idle" : `p50 ${duration(p.p50)} · p99 ${duration(p.p99)}`);
}

async function get(path) {
  // The page's own address may hold the token, and fetch refuses such a one.
  const response = await fetch(new URL(path, location.origin + location.pathname), { signal: AbortSignal.timeout(15_000) });
  if (!response.ok) throw new Error(response.statusText);
  return response;
}

async function refresh(tick) {
  const now = { ...await (await get("console/live")).json(), at: Date.now() };
  if (previous) points.push(pointOf(previous, now));
  previous = now;
  drawAll();
  // New lists would take away what someone is about to copy.
  if (tick % ticksPerLists === 0 && getSelection().isCollapsed) {
    document.getElementById("lists").innerHTML = await (await get("console/lists")).text();
  }
}

async function run() {
  for (let tick = 1; ; tick++) {
    if (!document.hidden) {
      document.getElementById("stale").hidden = await refresh(tick).then(() => true, () => false);
    }
    await new Promise(resolve => setTimeout(resolve, tickMillis));
  }
}

drawAll();
addEventListener("resize", drawAll);
run();
