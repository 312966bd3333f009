/**
 * Keeps so many workflows in flight, starts no more once the time is up, and prints their rate until the last has
 * ended. Each must give its right result.
 */
export async function load(runOne, inFlight, seconds) {
  let started = 0;
  async function run(milliseconds) {
    const from = performance.now();
    const times = [];
    await Promise.all(Array.from({ length: inFlight }, async () => {
      do {
        const [number, began] = [started++, performance.now()];
        const result = await runOne(number);
        if (result !== 2 * (number + 3 + 10)) throw new Error(`workflow ${number} gave ${result}`);
        times.push(performance.now() - began);
      } while (performance.now() - from < milliseconds);
    }));
    const perSecond = 1000 * times.length / (performance.now() - from);
    return { per_second: perSecond, median_ms: times.sort((a, b) => a - b)[times.length >> 1] };
  }

  await run(seconds * 250); // warms up
  console.log(JSON.stringify({ ...await run(seconds * 1000), started }));
}
