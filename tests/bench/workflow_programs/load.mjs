/** Keeps so many workflows in flight for a time, and prints how many ended in it. Each must give its right result. */
export async function load(runOne, inFlight, seconds) {
  const from = performance.now() + seconds * 250; // after warming up
  const to = from + seconds * 1000;
  const times = [];
  let started = 0;
  await Promise.all(Array.from({ length: inFlight }, async () => {
    for (let began = performance.now(); began < to; began = performance.now()) {
      const number = started++;
      const result = await runOne(number);
      if (result !== 2 * (number + 3 + 10)) throw new Error(`workflow ${number} gave ${result}`);
      const ended = performance.now();
      if (ended >= from && ended < to) times.push(ended - began);
    }
  }));
  times.sort((a, b) => a - b);
  console.log(JSON.stringify({ started, per_second: times.length / seconds, median_ms: times[times.length >> 1] ?? 0 }));
}
