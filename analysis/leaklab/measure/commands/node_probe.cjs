// Required into a Node program: it answers each "?" on LEAKLAB_FD with the heap after collection.
// A worker listens, since the inspector can interrupt a main thread that never yields.
const { Worker, isMainThread, workerData } = require("worker_threads");

// V8's compilers and their threads take tens of MiB as they warm up, and cannot be told from a leak.
const WARM_UP_BYTES = 32 * 2 ** 20;
let firstOutside;

const sample = () => {
  const collect = globalThis[Symbol.for("leaklab.gc")];
  collect();
  collect(); // buffers are released by the collection after the one that finds them
  const { rss, heapUsed, heapTotal, external } = process.memoryUsage();
  // Compiled code lies in the heap too, and grows for as long as functions turn hot.
  const code = require("v8").getHeapCodeStatistics();
  const codeBytes = code.code_and_metadata_size + code.bytecode_and_metadata_size;
  const outside = rss - heapTotal - external;
  firstOutside = firstOutside ?? outside;
  const beyond = Math.max(0, outside - firstOutside - WARM_UP_BYTES);
  return JSON.stringify({
    heap_bytes: heapUsed + external - codeBytes,
    other_mapped_bytes: beyond,
    own_v8_heap_bytes: heapTotal,
  });
};

if (isMainThread && process.env.LEAKLAB_FD) {
  const descriptor = Number(process.env.LEAKLAB_FD);
  delete process.env.LEAKLAB_FD;
  require("v8").setFlagsFromString("--expose-gc");
  globalThis[Symbol.for("leaklab.gc")] = require("vm").runInNewContext("gc");
  globalThis[Symbol.for("leaklab.sample")] = sample;
  // Or what it prints in a busy loop would pile up in its heap while our pipe is full.
  for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking?.(true);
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
