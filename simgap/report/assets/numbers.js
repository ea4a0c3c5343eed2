// Numbers and names, as they are written for a reader.
const ERROR_TYPES = ["argument_error", "missing_action", "extra_action", "output_error"];
const OUTCOMES = {success: "success", failure: "failure", error: "error", abandoned: "abandoned", unjudged: "not yet judged", ungraded: "not graded"};

// Rounded first, so that nothing is written as -0.0.
const plain = (value) => (known(value) ? (Number(value.toFixed(1)) + 0).toFixed(1) : "–");
const percent = (value) => (known(value) ? `${plain(100 * value)}%` : "–");
const points = (value) => (known(value) ? `${Number(plain(100 * value)) > 0 ? "+" : ""}${plain(100 * value)}` : "–");
const hundredths = (value) => (known(value) ? value.toFixed(2) : "–");
const dollars = (value) => (known(value) ? `$${value.toFixed(value > 0 && value < 0.1 ? 4 : 2)}` : "–");
const whole = (value) => value.toLocaleString("en");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const range = (low, high, write) => (known(low) ? `${write(low)} to ${write(high)}` : "");
const IN_FULL = {ece: "error by difficulty", usi: "likeness to people", ufs: "meets the criteria", auc: "told from people"};
const words = (name) => name.replaceAll("_", " ").replace(/\b(ece|usi|ufs|auc)\b/g, (short) => `${IN_FULL[short]} (${short.toUpperCase()})`);
const naturally = new Intl.Collator("en", {numeric: true}).compare;
const shortId = (id) => id.slice(0, 10);
