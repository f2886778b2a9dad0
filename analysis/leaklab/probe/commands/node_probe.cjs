// Required into a Node program: it answers each "?" on LEAKLAB_FD with its heaps after collection.
// A worker listens, since the inspector can interrupt a main thread that never yields.
const { Worker, isMainThread, workerData } = require("worker_threads");

// V8's compilers and their threads take tens of MiB as they warm up, and cannot be told from a leak.
const WARM_UP_BYTES = 32 * 2 ** 20;
// A worker cannot answer while it is in a system call. Its last answer then stands.
const WORKER_PATIENCE_MS = 500;
let firstOutside;

// Each thread has a heap of its own. This is sent to it as text, so it may name nothing outside it.
const readOwnHeap = (require) => {
  const key = Symbol.for("leaklab.gc");
  const collect = (globalThis[key] ??= require("vm").runInNewContext("gc"));
  collect();
  collect(); // buffers are released by the collection after the one that finds them
  const { heapUsed, heapTotal, external } = process.memoryUsage();
  // Compiled code lies in the heap too, and grows for as long as functions turn hot.
  const code = require("v8").getHeapCodeStatistics();
  const codeBytes = code.code_and_metadata_size + code.bytecode_and_metadata_size;
  return [heapUsed + external - codeBytes, heapTotal, external];
};
const READ_HEAP = {
  expression: `(globalThis[Symbol.for("leaklab.heap")] ??= (${readOwnHeap}).bind(null, require))()`,
  includeCommandLineAPI: true,
  returnByValue: true,
};

const listen = (descriptor) => {
  const channel = new (require("net").Socket)({ fd: descriptor });
  const session = new (require("inspector").Session)();
  session.connectToMainThread();
  const workers = new Map(); // by session: its last heap, and what to call when it answers

  session.on("NodeWorker.attachedToWorker", ({ params }) => {
    if (params.workerInfo.url !== require("url").pathToFileURL(__filename).href)
      workers.set(params.sessionId, {});
  });
  session.on("NodeWorker.detachedFromWorker", ({ params }) => {
    workers.get(params.sessionId)?.answer?.();
    workers.delete(params.sessionId);
  });
  session.on("NodeWorker.receivedMessageFromWorker", ({ params }) => {
    const worker = workers.get(params.sessionId);
    if (!worker) return;
    worker.heap = JSON.parse(params.message).result?.result?.value ?? worker.heap;
    worker.answer?.();
  });
  const askWorker = ([sessionId, worker]) =>
    new Promise((resolve) => {
      const timer = setTimeout(() => worker.answer(), WORKER_PATIENCE_MS);
      worker.answer = () => (clearTimeout(timer), resolve());
      const message = JSON.stringify({ id: 1, method: "Runtime.evaluate", params: READ_HEAP });
      session.post("NodeWorker.sendMessageToWorker", { sessionId, message });
    });
  const askMain = () =>
    new Promise((resolve) =>
      session.post("Runtime.evaluate", READ_HEAP, (_, answer) => resolve(answer?.result.value)));

  const sample = async () => {
    const [main] = await Promise.all([askMain(), ...[...workers].map(askWorker)]);
    if (!main) return {};
    const others = [...workers.values()].map((worker) => worker.heap);
    const sum = (at) => [main, ...others].reduce((total, heap) => total + (heap?.[at] ?? 0), 0);
    const outside = process.memoryUsage.rss() - sum(1) - sum(2);
    firstOutside ??= outside;
    return {
      heap_bytes: sum(0),
      other_mapped_bytes: Math.max(0, outside - firstOutside - WARM_UP_BYTES),
      own_v8_heap_bytes: sum(1),
      ...(others.every(Boolean) ? {} : { allocator_unknown: 1 }),
    };
  };

  channel.on("error", () => {});
  channel.on("data", async (words) => {
    if (words.includes("?"))
      channel.write(`${JSON.stringify({ event: "step", counters: await sample() })}\n`);
  });
  session.post("NodeWorker.enable", { waitForDebuggerOnStart: false }, () =>
    channel.write('{"event":"ready"}\n'));
};

if (isMainThread && process.env.LEAKLAB_FD) {
  const descriptor = Number(process.env.LEAKLAB_FD);
  delete process.env.LEAKLAB_FD;
  require("v8").setFlagsFromString("--expose-gc");
  // Or what it prints in a busy loop would pile up in its heap while our pipe is full.
  for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking?.(true);
  const env = { ...process.env, NODE_OPTIONS: "" };
  new Worker(__filename, { workerData: { leaklabDescriptor: descriptor }, env, execArgv: [] }).unref();
} else if (workerData && workerData.leaklabDescriptor) {
  listen(workerData.leaklabDescriptor);
}
