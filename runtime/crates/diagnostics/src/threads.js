// Draws /debug/threads.json, again and again. Text from the service is only ever put in text nodes.

const $ = (id) => document.getElementById(id);
const el = (tag, className, ...children) => {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
};
const having = (properties, node) => Object.assign(node, properties);

/** Replaces a node's children only if the new children differ, since redrawing undoes a text selection. */
function fill(node, ...children) {
  const next = el("div", "", ...children);
  if (node.innerHTML !== next.innerHTML) node.replaceChildren(...next.childNodes);
}

const count = (n) => n.toLocaleString("en", { maximumFractionDigits: 0 });
const percent = (share) => `${count(share * 100)}%`;
const rate = (n) => `${count(n)}/s`;
const ms = (n) => (n === null ? "–" : n < 1000 ? `${n < 10 ? n.toFixed(2) : count(n)} ms` : `${(n / 1000).toFixed(1)} s`);
const ago = (s) => (s < 120 ? `${s} s ago` : s < 7200 ? `${count(s / 60)} min ago` : `${count(s / 3600)} h ago`);
const size = (bytes) => {
  const [n, unit] = bytes < 2 ** 30 ? [bytes / 2 ** 20, "MiB"] : [bytes / 2 ** 30, "GiB"];
  return `${n.toLocaleString("en", { maximumFractionDigits: n < 100 ? 1 : 0 })} ${unit}`;
};
/** `12 of 64 MiB`, with one unit where both sizes have the same unit. */
const sizeOf = (part, whole) => `${size(part)} of ${size(whole)}`.replace(/ (\w+)( of .* \1)$/, "$2");

const alarm = (text, isRaised) => el("span", isRaised ? "alarm" : "", text);
const row = (name, value, isAlarming) => [el("dt", "", name), el("dd", "", alarm(value, isAlarming))];
function bar(share, high = 0.85) {
  const level = el("i");
  level.style.width = percent(Math.min(share, 1));
  return el("div", share >= high ? "meter high" : "meter", level);
}
const meter = (name, value, share, high) => [...row(name, value), bar(share, high)];
const card = (id, blamed, name, note, ...rows) =>
  having({ id }, el("div", blamed ? "card blamed" : "card", el("h3", "", name, el("small", "", note)), el("dl", "", ...rows.flat())));
const tableRow = (...cells) => el("tr", "", ...cells.map((cell) => el("td", "", ...[cell].flat())));
const table = (heads, rows) => el("table", "", el("tr", "", ...heads.map((head) => el("th", "", head))), ...rows);

function say(kind, sentence, ...links) {
  const parts = sentence.split(/(BOSUN_[\w=-]+)/).map((part, n) => (n % 2 ? el("code", "", part) : part));
  $("verdict").dataset.kind = kind;
  fill($("verdict"), ...parts, ...links.flatMap((link) => [" ", link]));
}

/** The id of the element that a verdict blames, and the text of a link to that element. */
function blamed({ kind, subject }) {
  if (subject) return [`${kind === "stall" || kind === "reactors" ? "thread" : "pool"}-${subject}`, subject];
  return {
    quota: ["cpu", "the CPU"], cpu: ["cpu", "the CPU"], memory: ["memory", "memory"], reactors: ["reactors", "the reactors"],
    connections: ["connections", "connections"], requests: ["slowest", "the slowest routes"],
  }[kind] ?? [];
}

function drawVerdict(bottleneck) {
  const link = (id, text) => having({ href: `#${encodeURIComponent(id)}` }, el("a", "", text));
  const [id, name] = blamed(bottleneck);
  const links = [id && link(id, `Show ${name}`), bottleneck.stall !== null && link(`stall-${bottleneck.stall}`, "Show the stack")];
  say(bottleneck.kind, bottleneck.sentence, ...links.filter(Boolean));
}

function drawAccept({ plan, accept, listeners, threads }, culprit) {
  const hasBoss = threads.some((t) => t.name === "boss-0");
  const bosses = plan.bosses === 1 ? "boss-0" : `boss-0 to ${plan.bosses - 1}`;
  fill($("accept"), card("connections", culprit === "connections",
    hasBoss ? bosses : "No boss", hasBoss ? "" : plan.bosses ? "no traffic port" : "reactors accept",
    meter("Open", `${count(accept.open)} of ${count(accept.limit)}`, accept.open / accept.limit),
    row("Accepts", rate(accept.per_second), accept.paused),
    ...listeners.map((l) => row(l.name, `${count(l.open)} open, ${rate(l.accepts_per_second)}`))));
}

function drawResources({ bottleneck: { kind }, cpu, memory }) {
  fill($("cpu-card"),
    card("cpu", kind === "cpu" || kind === "quota", "CPU", cpu.throttled === null ? "no quota" : "under a quota",
      meter("Used", `${cpu.used.toFixed(2)} of ${cpu.budget}`, cpu.used / cpu.budget),
      cpu.throttled === null ? [] : meter("Throttled", percent(cpu.throttled), cpu.throttled, 0.25),
      cpu.others === null ? [] : [...row("Other processes", `${cpu.others.toFixed(2)} of ${cpu.cores}`), ...row("Threads waiting", cpu.waiting.toFixed(2))]));
  fill($("memory-card"),
    card("memory", kind === "memory", "Memory", "",
      memory.resident === null ? [] : meter("Resident", sizeOf(memory.resident, memory.limit), memory.resident / memory.limit),
      meter("Peers' data", sizeOf(memory.used, memory.budget), memory.used / memory.budget),
      memory.waiting === 0 ? [] : row("Waiting", String(memory.waiting))));
}

function drawThreads({ plan, reactors, threads, consumers }, culprit) {
  const threadRow = (t, note, ...cells) => having(
    { id: `thread-${t.name}`, className: culprit === `thread-${t.name}` ? "blamed" : "" },
    tableRow([t.name, el("small", "", note)], [t.stuck ? alarm("stuck", true) : percent(t.busy), bar(t.stuck ? 1 : t.busy)],
      ...cells, alarm(count(t.stalls), t.stalls > 0)));

  // In a shared runtime, requests and connections belong to no one thread.
  const areApart = plan.workers.kind === "reactors";
  const title = { reactors: "Reactors", stealing: "Work-stealing threads", "per-connection": "I/O threads" }[plan.workers.kind];
  fill($("workers"), `${title} · ${count(reactors.reduce((sum, r) => sum + r.requests_per_second, 0))} requests/s`);
  $("reactors").classList.toggle("blamed", culprit === "reactors");
  fill($("reactors"), table(
    ["Thread", "Busy", ...(areApart ? ["Requests", "Connections"] : []), "Loop delay", "Stalls"],
    reactors.map((r) => threadRow(r, r.cpu === null ? "" : ` CPU ${r.cpu}`,
      ...(areApart ? [rate(r.requests_per_second), count(r.connections)] : []), ms(r.loop_delay_ms)))));
  fill($("others"), table(["Thread", "Busy", "Stalls"], threads.map((t) => threadRow(t, ""))));

  const consumer = (c) => tableRow(c.name, alarm(c.subscribed ? "yes" : "no", !c.subscribed), rate(c.messages_per_second), count(c.in_flight));
  const all = table(["Consumer", "Subscribed", "Messages", "In flight"], consumers.map(consumer));
  fill($("consumers"), ...(consumers.length ? [el("h2", "", "Consumers"), el("div", "card", all)] : []));
}

function drawPools({ plan, pools }, culprit) {
  fill($("pools"), ...pools.map((p, n) => card(`pool-${p.name}`, culprit === `pool-${p.name}`,
    p.name, p.threads ? `nice ${plan.pools[n].nice}` : "inline",
    p.threads ? meter("Threads at work", `${p.mean_running.toFixed(1)} of ${count(p.threads)}`, p.mean_running / p.threads)
      : row("Jobs running", p.mean_running.toFixed(1)),
    p.threads ? meter("Queue", `${p.mean_queued.toFixed(1)} of ${count(p.capacity)}`, p.mean_queued / p.capacity) : [],
    row("Jobs", rate(p.jobs_per_second)),
    p.threads ? row("Mean wait", ms(p.wait_ms)) : [],
    row("Mean run", ms(p.run_ms)),
    row("Refused", rate(p.refused_per_second), p.refused_per_second > 0))));
}

function drawDatabases({ databases, statements }, culprit) {
  fill($("databases"), ...databases.map((d) => card(`pool-${d.name}`, culprit === `pool-${d.name}`, d.name, "database",
    meter("Connections in use", `${count(d.used)} of ${count(d.limit)}`, d.used / d.limit),
    row("Waiting", count(d.waiting)),
    row("Uses", rate(d.uses_per_second)),
    row("Mean wait", ms(d.wait_ms)),
    row("Refused", rate(d.refused_per_second), d.refused_per_second > 0))));
  const line = (s) => tableRow(el("code", "", s.text), s.connections.toFixed(2), ms(s.mean_ms), rate(s.per_second), ms(s.total_ms), count(s.total));
  const all = table(["Statement", "Connections kept busy", "Mean now", "Rate", "Time since the start", "Count"], statements.map(line));
  fill($("statements"), ...(statements.length ? [el("h2", "", "Dearest statements"), el("div", "card", all)] : []));
}

function drawSlowest(id, head, rows, none) {
  const line = (r) => tableRow(r.name, ms(r.mean_ms), rate(r.per_second), ms(r.total_mean_ms), count(r.total));
  const heads = [head, "Mean now", "Rate", "Since the start", "Count"];
  fill($(id), rows.length ? table(heads, rows.map(line)) : el("span", "soft", none));
}

// A stall keeps its element and its place, so that a stack does not move while somebody reads it.
function drawStalls(stalls) {
  const list = $("stalls");
  const ids = stalls.map((stall) => `stall-${stall.id}`);
  for (const node of [...list.children]) if (!node.open && !ids.includes(node.id)) node.remove();
  stalls.forEach((stall, n) => {
    const node = $(ids[n]) ?? list.appendChild(having({ id: ids[n], open: !list.firstChild }, stallNode(stall)));
    fill(node.querySelector("summary"), ...stallSummary(stall));
    fill(node.querySelector("table"), ...[stall, ...stall.earlier].map((one) => tableRow(
      one.request_id === null ? "–" : `request ${one.request_id}`, one.thread, ms(one.duration_ms), when(one))));
  });
  if (!list.firstChild) list.append(el("span", "soft", "None."));
}

const when = ({ ongoing, seconds_ago }) => (ongoing ? alarm("still stalled", true) : ago(seconds_ago));

function stallSummary(stall) {
  const { thread, cause, duration_ms, longest_ms, route } = stall;
  return [
    el("small", "", when(stall)), el("b", "", thread), ` ${cause} for ${ms(duration_ms)}`,
    ...(route === null ? [] : [" in ", el("code", "", route)]),
    ...(stall.count > 1 ? [" · ", el("b", "", `${count(stall.count)} times`), `, the longest ${ms(longest_ms)}`] : []),
    ...(stall.culprit === null ? [] : [" · ", el("code", "", stall.culprit)]),
  ];
}

function stallNode({ advice, stack, own_frames, stack_error }) {
  const frames = stack.map((name, n) => el("li", own_frames.includes(n) ? "own" : "", name));
  return el("details", "card", el("summary"),
    el("p", "", `${advice[0].toUpperCase()}${advice.slice(1)}.`),
    frames.length ? el("ol", "", ...frames) : el("p", "soft", `No stack was taken: ${stack_error}.`),
    el("table", "soft"));
}

/** Counts a profile down. The browser stays on this page until the graph comes. */
let recordingEnds = null;
function drawRecording() {
  const left = Math.ceil((recordingEnds - performance.now()) / 1000);
  $("profile").ariaDisabled = String(recordingEnds !== null);
  fill($("profile"), recordingEnds === null ? "CPU profile (10 s)" : left > 0 ? `● Recording, ${left} s left` : "● Naming functions…");
}
function setRecording(seconds) {
  recordingEnds = seconds === null ? null : performance.now() + seconds * 1000;
  drawRecording();
}
$("profile").onclick = (event) => (recordingEnds === null ? setRecording(10) : event.preventDefault());
$("verdict").onclick = ({ target }) => target.hash?.startsWith("#stall-") && ($(target.hash.slice(1)).open = true);
onpageshow = () => setRecording(null);
setInterval(drawRecording, 250);

let started = null;
function draw(report) {
  const { service, unready, bottleneck, plan } = report;
  if (started !== report.started) $("stalls").replaceChildren();
  started = report.started;
  document.title = `${service}: threads`;
  fill($("service"), service);
  fill($("summary"), `${plan.model} · ${plan.backend} · ${unready ? `not ready: ${unready}` : "ready"}`);
  // A report that was requested before the click does not show the new profile.
  const isJustAsked = recordingEnds - performance.now() > 9000;
  if (report.profile_seconds_left === null ? !isJustAsked : recordingEnds === null) setRecording(report.profile_seconds_left);

  const [culprit] = blamed(bottleneck);
  drawVerdict(bottleneck);
  drawAccept(report, culprit);
  drawResources(report);
  drawThreads(report, culprit);
  drawPools(report, culprit);
  drawDatabases(report, culprit);
  drawStalls(report.stalls);
  drawSlowest("routes", "Route", report.routes, "No request has been answered yet.");
  drawSlowest("upstreams", "Upstream", report.upstreams, "No call has been made through bosun::client.");
  fill($("reasons"), ...plan.reasons.map((reason) => el("li", "", reason)));
}

async function refresh() {
  const answer = fetch("threads.json", { signal: AbortSignal.timeout(10_000) });
  const report = await answer.then((response) => response.json()).catch(() => null);
  document.body.classList.toggle("stale", !report);
  setTimeout(refresh, report ? 250 : 2000);
  if (report) draw(report);
  else say("lost", "The service does not answer. These are its last figures; trying again.");
}
refresh();
