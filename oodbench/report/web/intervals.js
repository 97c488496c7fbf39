// The 95% interval of a rate, as `Rate.interval` in stats/thresholds/conformal.py gives it.

/** The logarithm of the gamma function, by Stirling's series once the argument is moved above 15. */
function logGamma(argument) {
  let x = argument;
  let shift = 0;
  for (; x < 15; x++) shift += Math.log(x);
  const series = 1 / (12 * x) - 1 / (360 * x ** 3) + 1 / (1260 * x ** 5) - 1 / (1680 * x ** 7);
  return (x - 0.5) * Math.log(x) - x + 0.5 * Math.log(2 * Math.PI) + series - shift;
}

/** The distribution function of Beta(a, b), by its continued fraction and Lentz's method. */
function betaCdf(x, a, b) {
  if (x > (a + 1) / (a + b + 2)) return 1 - betaCdf(1 - x, b, a);
  const notZero = (number) => (Math.abs(number) < 1e-300 ? 1e-300 : number);
  let fraction = 1;
  let upper = 1;
  let lower = 0;
  for (let step = 1; step < 100000; step++) {
    const m = Math.floor(step / 2);
    const numerator = step % 2 ? -(a + m) * (a + b + m) : m * (b - m);
    const term = (numerator * x) / ((a + step - 1) * (a + step));
    lower = 1 / notZero(1 + term * lower);
    upper = notZero(1 + term / upper);
    fraction *= upper * lower;
    if (Math.abs(upper * lower - 1) < 1e-14) break;
  }
  const logBeta = logGamma(a) + logGamma(b) - logGamma(a + b);
  return Math.exp(a * Math.log(x) + b * Math.log1p(-x) - logBeta) / (a * fraction);
}

function betaQuantile(probability, a, b) {
  let low = 0;
  let high = 1;
  while (high - low > 1e-12) {
    const middle = (low + high) / 2;
    if (betaCdf(middle, a, b) < probability) low = middle;
    else high = middle;
  }
  return (low + high) / 2;
}

/** Returns Clopper and Pearson's interval, which counts parts, and is one-sided if there was no mistake. */
export function rateInterval(mistakes, samples, parts) {
  if (!mistakes) return [0, 1 - 0.05 ** (1 / parts)];
  const wrong = (mistakes / samples) * parts;
  const right = (1 - mistakes / samples) * parts;
  return [betaQuantile(0.025, wrong, right + 1), right ? betaQuantile(0.975, wrong + 1, right) : 1];
}
