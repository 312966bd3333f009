/** Has the running workers finish their jobs on SIGTERM. */
const stops = new Set<() => void>();
let wasSignalled = false;

function stopAll(): void {
  wasSignalled = true;
  for (const stop of stops) stop();
}

export function onTermination(stop: () => void): () => void {
  // A program that calls work() in a loop would otherwise never end.
  if (wasSignalled) throw new Error("work() cannot start, since this process has had a SIGTERM");
  if (stops.size === 0) process.once("SIGTERM", stopAll); // once, so that a second SIGTERM ends the process
  stops.add(stop);
  return () => {
    stops.delete(stop);
    if (stops.size === 0) process.off("SIGTERM", stopAll);
  };
}
