/** Round values within a range, about `wanted` of them. */
export function ticks(low: number, high: number, wanted: number): number[] {
  const rough = (high - low) / Math.max(wanted, 1);
  if (!(rough > 0)) return [low];
  const power = 10 ** Math.floor(Math.log10(rough));
  return multiples(
    low,
    high,
    [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= rough)!,
  );
}

function multiples(low: number, high: number, step: number): number[] {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

const CLOCK_STEPS_S = [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400, 21_600, 43_200, 86_400];

/** Round moments within a range of seconds, with labels that tell them apart however narrow the range is. */
export function timeTicks(low: number, high: number, wanted: number): [seconds: number, label: string][] {
  const rough = (high - low) / Math.max(wanted, 1);
  const clockStep = rough > 10 ? CLOCK_STEPS_S.find((step) => step >= rough) : undefined;
  const values = clockStep ? multiples(low, high, clockStep) : ticks(low, high, wanted);
  const decimals = Math.min(Math.max(-Math.floor(Math.log10(rough) + 0.3), 0), 6);
  return values.map((seconds) => {
    if (high < 120) return [seconds, `${seconds.toFixed(decimals)} s`];
    const minutes = Math.floor(seconds / 60);
    const rest = (seconds - minutes * 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
    return [seconds, `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`];
  });
}

/** The value that fills a bar. It is 1 if none is above 0, so that it can divide. */
export const largest = (values: (number | null)[]) => values.reduce<number>((a, b) => Math.max(a, b ?? 0), 0) || 1;
