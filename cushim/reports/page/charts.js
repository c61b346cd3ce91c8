// Where the time goes, step time, the flame graph and the ranks.

function partsOf(time) {
  return Object.entries(PARTS).flatMap(([state, parts]) =>
    Object.entries(parts).map(([key, [label, colour]]) => ({
      label,
      colour,
      ns: time?.[state][key] ?? 0,
    })),
  );
}

// One bar trace for each part, with a bar for each process.
function stackedBars(processes, places, orientation) {
  const parts = processes.map((process) => partsOf(process.time));
  const traces = parts[0].map(({ label, colour }, at) => {
    const sizes = parts.map((own) => own[at].ns);
    const [along, across] = orientation === "h" ? ["x", "y"] : ["y", "x"];
    return {
      type: "bar",
      orientation,
      name: label,
      [along]: sizes.map((ns) => ns / 1e6),
      [across]: places,
      marker: { color: colour, line: { width: 0 } },
      hoverinfo: "text",
      hovertext: sizes.map(
        (ns, row) => `${plain(processes[row].name)}<br>${label}: ${duration(ns)}`,
      ),
      total: sum(sizes),
    };
  });
  return traces.filter((trace) => trace.total);
}

function showSplit(process) {
  const body = bodyOf("split");
  const { time } = process;
  const perStep = !time || time.steps;
  document.querySelector("#split h2").textContent =
    `Where ${perStep ? "a step's" : "the"} time goes`;
  if (!time) {
    body.append(timesNote(process, "There are too few GPU times for this."));
    return;
  }
  const busy = percent(sum(Object.values(time.working)) / time.time_ns);
  const basis = perStep
    ? `as the mean of ${count(time.steps)} steady steps`
    : "with no steps found";
  body.append(note(`${duration(time.time_ns)}, ${basis}. The GPU works for ${busy} of it.`));
  const chart = addChart(body);
  const figure = (text) => element("span", { className: "figure" }, text);
  const items = partsOf(time)
    .filter(({ ns }) => ns >= time.time_ns / 1000)
    .map(({ label, colour, ns }) => {
      const what = element("span", { className: "what" }, label);
      return element(
        "li",
        {},
        swatch(colour),
        what,
        figure(duration(ns)),
        figure(percent(ns / time.time_ns)),
      );
    });
  body.append(element("ul", { className: "parts" }, ...items));
  return plot(chart, stackedBars([process], [0], "h"), {
    height: 74,
    barmode: "stack",
    margin: { l: 14, r: 14, t: 0, b: 22 },
    xaxis: { ticksuffix: " ms", fixedrange: true, range: [0, time.time_ns / 1e6] },
    yaxis: { visible: false, fixedrange: true },
  });
}

async function showSteps(process, showOnTimeline) {
  const body = bodyOf("steps");
  const { steps } = process.detail;
  if (!steps) {
    const advice = process.detail.by_steps
      ? "The windows may hold too few steps."
      : "Record several steps: `--start steady --stop step:10`.";
    body.append(note(`No loop was found. ${advice}`));
    return;
  }
  const x = steps.mean.map((_, at) => at * steps.size + 1);
  const inMs = (times) => times.map((ns) => ns / 1e6);
  const isWarmUp = (step) => step <= steps.warm_up;
  const describe = (step, at) =>
    steps.size === 1
      ? `step ${step}${isWarmUp(step) ? " (warm-up)" : ""}: ${duration(steps.mean[at])}`
      : `${steps.size} steps from ${count(step)}: mean ${duration(steps.mean[at])}, ` +
        `slowest ${duration(steps.max[at])}`;
  const edge = { x, mode: "lines", line: { width: 0.5, color: "#9db7e0" }, hoverinfo: "skip" };
  const band = [
    { ...edge, y: inMs(steps.min) },
    { ...edge, y: inMs(steps.max), fill: "tonexty", fillcolor: "#cfdcf1" },
  ];
  const line = {
    x,
    y: inMs(steps.mean),
    mode: x.length <= 200 ? "lines+markers" : "lines",
    line: { color: COLOURS.matmul, width: 1.5 },
    marker: { color: x.map((step) => (isWarmUp(step) ? COLOURS.wait : COLOURS.matmul)), size: 6 },
    hoverinfo: "text",
    hovertext: x.map(describe),
  };
  // A first step can take a thousand times as long as the others, which would all look like zero.
  const wide = Math.max(...steps.max) > 8 * process.step_ns;
  const each =
    steps.size > 1 ? ` A point is the mean of ${steps.size} steps, with their extremes.` : "";
  const warmUp = steps.warm_up ? ` after ${count(steps.warm_up)} of warm-up` : "";
  body.append(
    note(`Median ${duration(process.step_ns)}${warmUp}.${each} Click one to see it below.`),
  );
  const chart = addChart(body);
  await plot(chart, [...(steps.size > 1 ? band : []), line], {
    height: 170,
    hovermode: "x",
    xaxis: { tickformat: ",d", dtick: x.length <= 12 ? 1 : undefined, zeroline: false },
    yaxis: {
      type: wide ? "log" : "linear",
      dtick: wide ? 1 : undefined,
      tickformat: wide ? ",~g" : undefined,
      ticksuffix: " ms",
      rangemode: "tozero",
      automargin: true,
    },
  });
  chart.on("plotly_click", ({ points: [{ pointIndex }] }) =>
    showOnTimeline(steps.start[pointIndex], steps.end[pointIndex]),
  );
}

async function showFlame(data, process) {
  const body = bodyOf("flame");
  const { flame, measure } = process.detail;
  if (!flame) {
    const asked = "No GPU work has a Python stack. A warning above may say why.";
    body.append(note(measure.includes("python") ? asked : "`--measure gpu,python` collects this."));
    return;
  }
  body.append(
    note(
      "Callers are above what they call, and kernels last. Click a frame to enlarge it, and the top one to go back.",
    ),
  );
  const names = flame.name.map((name) => data.names[name]);
  const frameColour = (own) => (own ? "#f3b765" : "#e4e7ed");
  const trace = {
    type: "icicle",
    ids: names.map((_, at) => `${at}`),
    parents: flame.parent.map((parent) => (parent < 0 ? "" : `${parent}`)),
    pathbar: { visible: false },
    values: flame.ns,
    branchvalues: "total",
    tiling: { orientation: "v", pad: 0 },
    maxdepth: 30,
    marker: {
      colors: flame.sort.map((sort) => COLOURS[sort] ?? frameColour(sort === "own")),
      line: { color: "white", width: 1 },
    },
    leaf: { opacity: 1 },
    textposition: "middle left",
    textfont: { size: 11 },
    hoverinfo: "text",
    hovertext: names.map(
      (name, at) =>
        `${plain(name.short)}<br>${duration(flame.ns[at])}, ${percent(flame.ns[at] / flame.ns[0])}`,
    ),
  };
  const chart = addChart(body);
  const layout = {
    height: 22 * Math.min(flame.depth, trace.maxdepth),
    margin: { l: 0, r: 0, t: 0, b: 0 },
  };

  // Plotly would shrink or hide a label that is too long, so each is cut to fit its frame.
  let top = 0;
  function draw() {
    const letters = (ns) => Math.floor(((chart.clientWidth * ns) / flame.ns[top] - 8) / 6.8);
    const labels = names.map((name, at) => plain(clip(name.short, letters(flame.ns[at]))) || " ");
    return plot(chart, [{ ...trace, labels, level: `${top}` }], layout);
  }
  await draw();
  chart.on("plotly_icicleclick", ({ points: [{ id }] }) => {
    top = Number(id) === top ? Math.max(flame.parent[top], 0) : Number(id);
    draw();
    return false;
  });
}

// Beyond this many, a bar for each process would be thinner than a pixel.
const MAX_BARS = 512;

function showRanks(data) {
  const body = bodyOf("ranks");
  const { processes } = data;
  if (processes.length < 2) {
    body.append(note("There is one process. Give `report` the folder of a job with several."));
    return;
  }
  const chart = addChart(body);
  const shareOf = (process, ns) => (process.time ? ns(process.time) / process.time.time_ns : null);
  const share = (title, ns) => ({ title, value: (each) => shareOf(each, ns), show: percent });
  const [table] = sortableTable(
    [
      {
        title: "Process",
        value: (each) => each.position,
        show: (_, each) => each.name,
        ascending: true,
      },
      { title: "Steps", value: (each) => each.steps, show: count },
      { title: "Median step", value: (each) => each.step_ns, show: duration },
      share("Communication alone", (time) => time.working.communication ?? 0),
      share("GPU idle", (time) => sum(Object.values(time.idle))),
      { title: "Launches", value: (each) => each.launches, show: count },
      { title: "Warnings", value: (each) => each.warnings, show: count },
    ],
    0,
    () => processes,
  );
  body.append(table);
  if (data.process_count > processes.length) {
    body.append(
      note(
        `These are ${count(processes.length)} of ${count(data.process_count)}. \`--rank\` chooses others.`,
      ),
    );
  }

  // A step's time and a whole window's do not belong on one axis.
  const perStep = processes.some((each) => each.time?.steps);
  const timed = processes.filter((each) => each.time && !!each.time.steps === perStep);
  const stride = Math.ceil(timed.length / MAX_BARS);
  const drawn = timed.filter((each, at) => at % stride === 0 || each.detail);
  if (!drawn.length) return;
  if (stride > 1) chart.after(note(`One process in ${stride} has a bar.`));
  const places = drawn.map((_, at) => at);
  const ticks = places.filter((at) => at % Math.ceil(places.length / 16) === 0);
  const tick = (each) => (each.rank === null ? `pid ${each.pid}` : `rank ${each.rank}`);
  return plot(chart, stackedBars(drawn, places, "v"), {
    height: 320,
    barmode: "stack",
    bargap: drawn.length > 64 ? 0 : 0.25,
    showlegend: true,
    xaxis: { tickvals: ticks, ticktext: ticks.map((at) => tick(drawn[at])) },
    yaxis: { ticksuffix: " ms", title: { text: perStep ? "per step" : "" }, automargin: true },
  });
}
