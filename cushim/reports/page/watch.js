// What watching shows: a process's course over time, its sampled kernels, and watched ranks.

function longDuration(nanoseconds) {
  const units = [
    ["days", 86400e9],
    ["h", 3600e9],
    ["min", 60e9],
  ];
  const [unit, size] = units.find(([, each]) => nanoseconds >= 3 * each) ?? [];
  return unit ? `${(nanoseconds / size).toFixed(1)} ${unit}` : duration(nanoseconds);
}

// Shows a section or hides it, and gives the place for its content.
function bodyIf(id, wanted) {
  document.getElementById(id).hidden = !wanted;
  return bodyOf(id);
}

const known = (values) => values.filter((value) => value !== null);

function courseChart(body, course, traces, yaxis) {
  const { time, marks } = course;
  const x = time.map((ms) => new Date(ms).toISOString());
  const at = (mark) => new Date(mark.time).toISOString();
  const times = [...time, ...marks.map((mark) => mark.time)];
  const margin = course.point_ns / 1e6 + (Math.max(...times) - Math.min(...times)) / 100;
  const range = [Math.min(...times) - margin, Math.max(...times) + margin];
  const mode = x.length <= 200 ? "lines+markers" : "lines";
  const lines = traces.map((trace) => ({ x, mode, marker: { size: 4 }, ...trace }));
  const layout = {
    height: 200,
    hovermode: "x",
    margin: { l: 70, r: 24, t: 20, b: 40 },
    xaxis: { type: "date", range: range.map((ms) => new Date(ms).toISOString()) },
    yaxis: { rangemode: "tozero", fixedrange: true, ...yaxis },
    shapes: marks.map((mark) => ({
      type: "line",
      x0: at(mark),
      x1: at(mark),
      yref: "paper",
      y0: 0,
      y1: 1,
      line: { color: "#b8362a", width: 1, dash: "dot" },
    })),
    // Labels that would lie on each other give way to the earliest.
    annotations: marks
      .filter((mark) => {
        const gaps = marks.map((other) => mark.time - other.time);
        return !gaps.some((gap) => gap > 0 && gap < (range[1] - range[0]) / 30);
      })
      .map((mark) => ({
        x: at(mark),
        yref: "paper",
        y: 1,
        yanchor: "bottom",
        text: mark.label,
        showarrow: false,
        font: { color: "#b8362a" },
      })),
  };
  return plot(addChart(body), lines, layout);
}

function showWatchedSteps(process) {
  const { course } = process.detail;
  const times = course ? known(course.step_ns) : [];
  const body = bodyIf("watched-steps", times.length);
  if (!times.length) return;
  const inMs = (values) => values.map((ns) => ns && ns / 1e6);
  body.append(
    note(
      `A point is the mean of the steps that ended in ${longDuration(course.point_ns)}, ` +
        "and the pale line their longest. Times are UTC. Drag to zoom.",
    ),
  );
  const describe = (ns, at) =>
    `up to step ${count(course.step[at])}: ${duration(ns)}, ` +
    `longest ${duration(course.longest_step_ns[at])}`;
  const longest = {
    y: inMs(course.longest_step_ns),
    mode: "lines",
    line: { color: "#b5c8e8", width: 1 },
    hoverinfo: "skip",
  };
  const mean = {
    y: inMs(course.step_ns),
    line: { color: COLOURS.matmul, width: 1.5 },
    hoverinfo: "x+text",
    hovertext: course.step_ns.map(describe),
  };
  // A stall can take a thousand times as long as a step, which would all look like zero.
  const wide = Math.max(...known(course.longest_step_ns)) > 8 * Math.min(...times);
  const axis = wide ? { type: "log", tickformat: ",~g", dtick: "D2" } : {};
  const traces = [longest, mean].map((trace) => ({ ...trace, connectgaps: true }));
  return courseChart(body, course, traces, { ticksuffix: " ms", ...axis });
}

// Where kernels were too short to be sampled, the launches stand in for the busy share.
function showWatchedLoad(data, process) {
  const { course } = process.detail;
  const body = bodyIf("watched-load", course);
  if (!course) return;
  const sampled = process.watch.busy_share !== null;
  document.querySelector("#watched-load h2").textContent =
    `${sampled ? "Busy share" : "Launches in a second"} over time`;
  // The page's header has these for a process that is alone.
  if (data.process_count > 1) {
    body.append(...course.facts.map((fact) => element("p", { className: "note" }, `${fact}.`)));
  }
  const line = { color: COLOURS.reduction, width: 1.5 };
  if (!sampled) return courseChart(body, course, [{ y: course.launch_rate, line, name: "" }], {});
  if (course.busy_share.includes(null)) {
    body.append(note("In the gaps, kernels were too short to be sampled."));
  }
  const trace = { y: course.busy_share, line, hovertemplate: "%{y:.1%}<extra></extra>" };
  return courseChart(body, course, [trace], { tickformat: ".0%", range: [0, 1.04] });
}

function showSampled(data, process) {
  const { sampled } = process.detail;
  const body = bodyIf("sampled", sampled);
  if (!sampled) return;
  const search = element("input", { type: "search", placeholder: "Search names", size: 28 });
  const matches = (row) =>
    data.names[row.name].full.toLowerCase().includes(search.value.toLowerCase());
  const [table, draw] = sortableTable(
    [
      { title: "Share", value: (row) => row.share, show: percent },
      { title: "Time", value: (row) => row.total_ns, show: longDuration },
      { title: "Samples", value: (row) => row.samples, show: count },
      { title: "Kind", value: (row) => row.kind, show: String, ascending: true },
      {
        title: "Name",
        value: (row) => data.names[row.name].short,
        show: (_, row) => nameCell(data.names[row.name]),
        ascending: true,
      },
    ],
    0,
    () => sampled.rows.filter(matches),
  );
  search.oninput = draw;
  body.append(
    note(`From ${sampled.basis}. \`cushim start\` records every kernel of a watched job.`),
    element("div", { className: "controls" }, search),
    table,
  );
  if (sampled.count > sampled.rows.length) {
    const shown = `${count(sampled.rows.length)} of ${count(sampled.count)}`;
    body.append(note(`These are the ${shown} that took the most time.`));
  }
}

function showWatchedRanks(data) {
  const watched = data.processes.filter((each) => each.watch);
  const body = bodyIf("watched-ranks", watched.length > 1);
  if (watched.length < 2) return;
  const figure = (title, key, show) => ({ title, value: (each) => each.watch[key], show });
  const [table] = sortableTable(
    [
      {
        title: "Process",
        value: (each) => each.position,
        show: (_, each) => each.name,
        ascending: true,
      },
      figure("Steps", "steps", count),
      figure("Median step", "step_ns", duration),
      figure("GPU busy", "busy_share", percent),
      figure("Launches", "launches", count),
      figure("Incidents", "incidents", count),
    ],
    0,
    () => watched,
  );
  body.append(table);
  if (data.process_count > data.processes.length) {
    body.append(note(`The job has ${count(data.process_count)}. \`--rank\` chooses others.`));
  }
}
