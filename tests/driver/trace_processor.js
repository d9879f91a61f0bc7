// node trace_processor.js FOLDER < requests > replies
// Runs the WebAssembly trace processor of Perfetto's web page, which expects to be a web worker.
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const folder = process.argv[2];
const worker = { console, performance, TextDecoder, URL, Uint8Array, setTimeout, crypto: require("crypto").webcrypto };
worker.self = worker;
worker.WorkerGlobalScope = class {};
worker.location = { href: "file:///engine_bundle.js" };
worker.XMLHttpRequest = class {
  open(_method, name) { this.response = fs.readFileSync(path.join(folder, name)); }
  send() {}
};
vm.runInNewContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"), worker);

const port = { postMessage: (reply) => process.stdout.write(reply) };
worker.onmessage({ data: port });
setTimeout(() => port.onmessage({ data: fs.readFileSync(0) }));
