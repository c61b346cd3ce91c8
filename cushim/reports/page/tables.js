// Sortable tables, and the table of kernels.

// A column has a title, `value` to sort by, and `show` for its text or cell. `groups` turns the
// sorted rows into [heading or null, rows] pairs. Returns the element and a function that redraws.
function sortableTable(columns, sortedBy, rowsOf, groups = (rows) => [[null, rows]]) {
  let descending = !columns[sortedBy].ascending;
  const body = element("tbody", {});
  const headings = columns.map((column, at) => {
    const onclick = () => {
      descending = at === sortedBy ? !descending : !column.ascending;
      sortedBy = at;
      draw();
    };
    const button = element("button", { onclick }, column.title);
    return element("th", { className: column.ascending ? "left" : "" }, button);
  });

  function cell(column, row) {
    const shown = column.show(column.value(row), row);
    if (shown instanceof HTMLTableCellElement) return shown;
    return element("td", { className: column.ascending ? "left" : "" }, shown);
  }

  function draw() {
    const { value } = columns[sortedBy];
    const order = (a, b) => (value(a) > value(b)) - (value(a) < value(b));
    const rows = [...rowsOf()].sort((a, b) => (descending ? order(b, a) : order(a, b)));
    headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    headings[sortedBy].setAttribute("aria-sort", descending ? "descending" : "ascending");
    body.replaceChildren();
    for (const [heading, own] of groups(rows)) {
      if (heading) {
        const wide = element("td", { colSpan: columns.length }, ...heading);
        body.append(element("tr", { className: "group" }, wide));
      }
      own.forEach((row) => body.append(element("tr", {}, ...columns.map((c) => cell(c, row)))));
    }
  }

  draw();
  const head = element("thead", {}, element("tr", {}, ...headings));
  return [element("div", { className: "scroll" }, element("table", {}, head, body)), draw];
}

function nameCell(name) {
  const cell = element("td", { className: "name left", title: name.full }, name.short);
  cell.onclick = () => (cell.textContent = name.full);
  return cell;
}

function showKernels(data, process, everyone = false, onlySteady = true) {
  const body = bodyOf("kernels");
  const tables = everyone ? data.kernels : process.detail.kernels;
  const { kinds, rows } = (onlySteady && tables.steady) || tables;
  const controls = body.appendChild(element("div", { className: "controls" }));
  const search = element("input", { type: "search", placeholder: "Search names", size: 28 });
  const grouped = element("input", { type: "checkbox", id: "grouped", checked: true });
  controls.append(search, element("label", {}, grouped, " Group by kind"));
  if (data.kernels) {
    const all = element("input", { type: "checkbox", id: "everyone", checked: everyone });
    all.onchange = () => showKernels(data, process, all.checked, onlySteady);
    controls.append(element("label", {}, all, " All processes together"));
  }
  if (tables.steady) {
    const steady = element("input", { type: "checkbox", id: "steady", checked: onlySteady });
    steady.onchange = () => showKernels(data, process, everyone, steady.checked);
    controls.append(element("label", {}, steady, " Steady steps only"));
  }
  if (!rows.length) {
    controls.hidden = !data.kernels;
    body.append(timesNote(process, "No kernel was timed."));
    return;
  }

  const whole = sum(kinds.map((each) => each.own_ns)) || 1;
  const largestFirst = [...kinds].sort((a, b) => b.own_ns - a.own_ns);
  let onlyKind = null;
  const matches = (row) =>
    (onlyKind ?? row.kind) === row.kind &&
    data.names[row.name].full.toLowerCase().includes(search.value.toLowerCase());
  const heading = (each) => [
    swatch(COLOURS[each.kind]),
    `${each.kind}: ${percent(each.own_ns / whole)}, ${duration(each.own_ns)}`,
  ];
  const byKind = (sorted) =>
    largestFirst
      .map((each) => [heading(each), sorted.filter((row) => row.kind === each.kind)])
      .filter(([, own]) => own.length);
  const time = (title, value) => ({ title, value, show: duration });
  const waited = rows.some((row) => row.own_ns !== row.total_ns);
  const [table, draw] = sortableTable(
    [
      { title: "Share", value: (row) => row.own_ns / whole, show: percent },
      ...(waited ? [time("Own", (row) => row.own_ns)] : []),
      time("Total", (row) => row.total_ns),
      { title: "Count", value: (row) => row.count, show: count },
      time("Mean", (row) => row.total_ns / row.count),
      time("Median", (row) => row.median_ns),
      time("Min", (row) => row.min_ns),
      time("Max", (row) => row.max_ns),
      { title: "Kind", value: (row) => row.kind, show: String, ascending: true },
      {
        title: "Name",
        value: (row) => data.names[row.name].short,
        show: (_, row) => nameCell(data.names[row.name]),
        ascending: true,
      },
    ],
    1,
    () => rows.filter(matches),
    (sorted) => (grouped.checked ? byKind(sorted) : [[null, sorted]]),
  );
  search.oninput = grouped.onchange = draw;

  const chips = largestFirst.map(({ kind, own_ns }) => {
    const chip = element(
      "button",
      {},
      swatch(COLOURS[kind]),
      `${kind} ${percent(own_ns / whole)}`,
    );
    chip.onclick = () => {
      onlyKind = onlyKind === kind ? null : kind;
      chips.forEach((each) => each.setAttribute("aria-pressed", each === chip && !!onlyKind));
      draw();
    };
    return chip;
  });
  controls.append(...chips);
  body.append(table);
  const names = sum(kinds.map((each) => each.names));
  if (names > rows.length) {
    const shown = `These are the ${count(rows.length)} of ${count(names)} that took the most time.`;
    body.append(note(`${shown} \`--kernel\` brings others, and \`--format csv\` has all.`));
  }
}
