// Runs the trace processor of Perfetto's web viewer, which is built for a browser's worker.
// Usage: node trace_processor.js FOLDER < requests > replies
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const folder = process.argv[2];
class XMLHttpRequest {
  open(_, name) {
    this.file = path.join(folder, path.basename(name));
  }
  send() {
    this.response = fs.readFileSync(this.file);
  }
}
const worker = { console, performance, setTimeout, TextDecoder, Uint8Array, XMLHttpRequest };
Object.assign(worker, { crypto, self: worker, location: { href: "" }, WorkerGlobalScope: {} });
vm.runInNewContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"), worker);

const port = { postMessage: (reply) => process.stdout.write(reply) };
worker.onmessage({ data: port });
setTimeout(() => port.onmessage({ data: fs.readFileSync(0) }));
