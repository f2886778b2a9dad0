// Required into a Node program: it answers each "?" on LEAKLAB_FD with the heap after collection.
// A worker listens, since the inspector can interrupt a main thread that never yields.
const { Worker, isMainThread, workerData } = require("worker_threads");

const sample = () => {
  const collect = globalThis[Symbol.for("leaklab.gc")];
  collect();
  collect(); // buffers are released by the collection after the one that finds them
  const { heapUsed, heapTotal, external } = process.memoryUsage();
  return JSON.stringify({ heap_bytes: heapUsed + external, free_heap_bytes: heapTotal - heapUsed });
};

if (isMainThread && process.env.LEAKLAB_FD) {
  const descriptor = Number(process.env.LEAKLAB_FD);
  delete process.env.LEAKLAB_FD;
  require("v8").setFlagsFromString("--expose-gc");
  globalThis[Symbol.for("leaklab.gc")] = require("vm").runInNewContext("gc");
  globalThis[Symbol.for("leaklab.sample")] = sample;
  const env = { ...process.env, NODE_OPTIONS: "" };
  new Worker(__filename, { workerData: { leaklabDescriptor: descriptor }, env, execArgv: [] }).unref();
} else if (workerData && workerData.leaklabDescriptor) {
  const channel = new (require("net").Socket)({ fd: workerData.leaklabDescriptor });
  const session = new (require("inspector").Session)();
  session.connectToMainThread();
  const expression = 'globalThis[Symbol.for("leaklab.sample")]()';
  channel.on("error", () => {});
  channel.on("data", (words) => {
    if (!words.includes("?")) return;
    session.post("Runtime.evaluate", { expression }, (error, answer) =>
      channel.write(`{"event":"step","counters":${(!error && answer.result.value) || "{}"}}\n`));
  });
  channel.write('{"event":"ready"}\n');
}
