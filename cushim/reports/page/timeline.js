// The timeline. Each zoom draws it again, with what is narrower than a few pixels joined.

const COLUMNS = 400;
const ROW_HEIGHT = 22;
const COUNTERS_HEIGHT = 130;
const COUNTER_COLOURS = [
  "#2f62b3",
  "#b8362a",
  "#23968f",
  "#e08a2b",
  "#7b52b8",
  "#5ba54a",
  "#d268a8",
  "#66758a",
];

function firstEndingAfter(track, time) {
  let [low, high] = [0, track.start.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (track.start[middle] + track.length[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

function visiblePieces(track, from, to) {
  const width = (to - from) / COLUMNS;
  const pieces = [];
  let open = null;
  for (let at = firstEndingAfter(track, from); track.start[at] <= to; at++) {
    const [start, length, sort] = [track.start[at], track.length[at], track.sort[at]];
    if (!open || length >= width || start - open.start >= width) {
      pieces.push((open = { start, name: track.name[at], count: 0, busy: 0, bySort: [], sort }));
    }
    const busy = length - track.idle[at];
    open.end = start + length;
    open.count += track.count[at];
    open.busy += busy;
    open.bySort[sort] = (open.bySort[sort] ?? 0) + busy;
    if (open.bySort[sort] > open.bySort[open.sort]) open.sort = sort;
    open.summed ||= track.count[at] > 1;
    if (length >= width) open = null;
  }
  return pieces;
}

function barsOf(data, tracks, from, to, pixels) {
  const pixel = (to - from) / pixels;
  const pieces = tracks.flatMap((track, row) =>
    visiblePieces(track, from, to).map((piece) => ({ ...piece, row })),
  );
  const left = (piece) => Math.max(piece.start, from - (to - from));
  const width = (piece) => Math.max(Math.min(piece.end, to + (to - from)) - left(piece), pixel);
  const label = (piece) => {
    const letters = Math.floor((Math.min(piece.end, to) - Math.max(piece.start, from)) / pixel / 7);
    if (piece.count > 1) return "";
    return plain(clip(data.names[piece.name].short, letters));
  };
  const hover = (piece) =>
    piece.count === 1
      ? `${plain(data.names[piece.name].short)}<br>${duration(piece.busy)}`
      : `${count(piece.count)} events, mostly ${data.sorts[piece.sort]}<br>` +
        `${duration(piece.busy)} of ${duration(piece.end - piece.start)}`;
  const trace = {
    type: "bar",
    orientation: "h",
    y: pieces.map((piece) => piece.row),
    base: pieces.map((piece) => left(piece) / 1e6),
    x: pieces.map((piece) => width(piece) / 1e6),
    width: 0.82,
    marker: {
      color: pieces.map((piece) => COLOURS[data.sorts[piece.sort]]),
      // Paler where the events fill less of the bar.
      opacity: pieces.map((piece) =>
        Math.min((piece.count === 1 ? 0.6 : 0.15) + piece.busy / width(piece), 1),
      ),
      line: {
        color: "white",
        width: pieces.map((piece) => (width(piece) > 5 * pixel && piece.count === 1 ? 1 : 0)),
      },
    },
    text: pieces.map(label),
    textposition: pieces.map((piece) => (label(piece) ? "inside" : "none")),
    insidetextanchor: "middle",
    textangle: 0,
    constraintext: "none",
    textfont: { size: 11 },
    hoverinfo: "text",
    hovertext: pieces.map(hover),
  };
  return [trace, pieces.some((piece) => piece.summed && width(piece) > 8 * pixel)];
}

function counterLines(data, counters) {
  return counters.map((counter, at) => {
    const peak = counter.unit === "%" ? 100 : Math.max(...counter.values) || 1;
    const name = data.names[counter.label].short;
    return {
      x: counter.time.map((ns) => ns / 1e6),
      y: counter.values.map((value) => (value === null ? null : (100 * value) / peak)),
      yaxis: "y2",
      meta: { key: counter.unit === "%" ? name : `${name}, as a share of its highest` },
      mode: "lines",
      line: { shape: "hv", width: 1.3, color: COUNTER_COLOURS[at % COUNTER_COLOURS.length] },
      hoverinfo: "text",
      hovertext: counter.values.map(
        (value) => `${plain(name)}: ${value?.toPrecision(3)} ${counter.unit}`,
      ),
    };
  });
}

function timelineNotes({ timeline, counters, has_ranges, measure }) {
  return [
    "Drag to zoom, and double-click to go back.",
    timeline.hidden
      ? `The ${count(timeline.hidden)} rows with the fewest events are left out.`
      : "",
    has_ranges ? "" : "No NVTX range was recorded.",
    counters.length ? "Counters see the whole GPU." : "",
    !counters.length && measure.includes("counters") ? "No counter was sampled." : "",
    measure.includes("counters") ? "" : "`--measure gpu,counters` adds hardware counters.",
  ].join(" ");
}

// Returns a function that shows a stretch of time, given in nanoseconds.
async function showTimeline(data, process) {
  const body = bodyOf("timeline");
  const { timeline, counters } = process.detail;
  if (!timeline) {
    body.append(timesNote(process, "Nothing was recorded."));
    return () => {};
  }
  const { tracks } = timeline;
  for (const track of tracks) {
    let time = 0;
    track.start ??= track.gap.map((gap) => (time += gap));
  }
  const views = { ...timeline.views, "Whole run": [0, timeline.end] };
  const buttons = Object.entries(views).map(([name, view]) =>
    element("button", { onclick: () => show(...view) }, name),
  );
  const keys = data.sorts
    .filter(
      (sort, at) => !["range", "step"].includes(sort) && tracks.some((t) => t.sort.includes(at)),
    )
    .map((sort) => element("span", { className: "key" }, swatch(COLOURS[sort]), sort));
  body.append(element("div", { className: "controls" }, ...buttons, ...keys));
  const chart = addChart(body);
  const summed = note(
    "To keep the page small, the events here are summed. Single ones are kept around the steps " +
      "that have buttons, or at the start. `cushim export --format perfetto` has all.",
  );
  const lines = counterLines(data, counters);
  const counterKeys = lines.map(({ line, meta }) =>
    element("span", { className: "key" }, swatch(line.color), meta.key),
  );
  if (lines.length) body.append(element("div", { className: "controls" }, ...counterKeys));
  body.append(note(timelineNotes(process.detail)), summed);

  const below = lines.length ? COUNTERS_HEIGHT : 0;
  const height = tracks.length * ROW_HEIGHT + below;
  const labels = tracks.map((track) =>
    track.lane ? "" : plain(data.names[track.label].short.slice(0, 36)),
  );
  const margin = {
    l: Math.max(50, ...labels.map((label) => 20 + 6.6 * Math.min(label.length, 36))),
    r: 10,
    t: 24,
    b: 24,
  };

  function draw(from, to) {
    const [bars, isSummed] = barsOf(data, tracks, from, to, chart.clientWidth - margin.l);
    summed.hidden = !isSummed;
    const rows = {
      tickvals: labels.map((_, row) => row),
      ticktext: labels,
      range: [tracks.length - 0.5, -0.5],
    };
    const layout = {
      height: height + margin.t + margin.b,
      margin,
      barmode: "overlay",
      hovermode: "closest",
      dragmode: chart.layout?.dragmode ?? "zoom",
      xaxis: {
        range: [from / 1e6, to / 1e6],
        ticksuffix: " ms",
        exponentformat: "none",
        zeroline: false,
        showgrid: true,
        anchor: below ? "y2" : "y",
      },
      yaxis: {
        ...rows,
        domain: [below / height, 1],
        fixedrange: true,
        zeroline: false,
        showgrid: false,
        ticklabelstandoff: 6,
      },
      yaxis2: {
        domain: [0, Math.max(below - 14, 1) / height],
        range: [0, 104],
        ticksuffix: "%",
        fixedrange: true,
      },
    };
    return plot(chart, [bars, ...lines], layout, true);
  }
  const show = (from, to) => draw(from - (to - from) / 20, to + (to - from) / 20);

  const [first] = Object.values(views);
  await show(...first);
  chart.on("plotly_relayout", (change) => {
    if ("xaxis.range[0]" in change || "xaxis.range[1]" in change || "xaxis.range" in change) {
      draw(...chart.layout.xaxis.range.map((ms) => ms * 1e6));
    }
  });
  chart.on("plotly_doubleclick", () => show(...first));
  return show;
}
