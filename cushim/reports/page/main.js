// Unpacks the data and draws the page. `data-state` on the body says when that is done.

async function unpack() {
  const bytes = Uint8Array.from(atob(document.getElementById("data").textContent), (c) =>
    c.charCodeAt(0),
  );
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const data = await new Response(stream).json();
  data.names = data.names.map(([short, full = short]) => ({ short, full }));
  data.processes.forEach((process, position) =>
    Object.assign(process, { position, name: data.names[process.label].short }),
  );
  return data;
}

async function showProcess(data, process) {
  document.body.dataset.state = "drawing";
  await showWatchedSteps(process);
  await showWatchedLoad(data, process);
  showSampled(data, process);
  document.getElementById("windows").hidden = process.only_watched;
  if (!process.only_watched) {
    await showSplit(process);
    await showSteps(process, await showTimeline(data, process));
    showKernels(data, process);
    await showFlame(data, process);
  }
  document.body.dataset.state = "ready";
}

function showChooser(data) {
  const detailed = data.processes.filter((process) => process.detail);
  const select = document.getElementById("process");
  select.append(...detailed.map((each) => element("option", { value: each.position }, each.name)));
  select.value = data.first;
  select.onchange = () => showProcess(data, data.processes[select.value]);
  document.getElementById("chooser").hidden = data.process_count < 2;
  if (detailed.length < data.process_count) {
    document.querySelector("#chooser .note").textContent =
      `${detailed.length} of ${count(data.process_count)} processes are here in detail. --rank chooses others.`;
  }
}

document.addEventListener("DOMContentLoaded", async () => {
  try {
    const data = await unpack();
    showChooser(data);
    showWatchedRanks(data);
    if (!document.getElementById("ranks").hidden) await showRanks(data);
    await showProcess(data, data.processes[data.first]);
  } catch (error) {
    const failure = document.getElementById("failure");
    failure.textContent = `The charts could not be drawn; they need a browser of 2023 or later. ${error}`;
    failure.hidden = false;
    document.body.dataset.state = "failed";
    throw error;
  }
});
