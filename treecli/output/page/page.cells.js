// Parse form input as `treecli predict` parses a cell. Each parser returns the value, null for a
// missing value, or undefined for invalid text.
const { constants } = model;
const compileFullMatch = (pattern) => new RegExp(`^(?:${pattern})$`);
const PLAIN_NUMBER = compileFullMatch(constants.plainNumber);
const ISO_DATE = compileFullMatch(constants.isoDate);
const SURROUNDING_SPACES = new RegExp(`^[${constants.spaces}]+|[${constants.spaces}]+$`, "g");
const FULL_WIDTH_OFFSET = 0xfee0;

function parseCell(feature, rawText) {
  const text = rawText.normalize("NFC").replace(SURROUNDING_SPACES, "");
  if (text === "" || feature.missing.includes(text)) return null;
  if (feature.kind === "category") return parseCategory(feature, text);
  if (constants.naWords.includes(text.toLowerCase())) return null;
  return feature.kind === "number" ? parseNumber(feature, text) : parseDate(feature, text);
}

// Return the category that `text` matches, or `text` itself if the category is unseen.
function parseCategory(feature, text) {
  if (feature.categories.includes(text)) return text;
  const lookUp = (pairs, key) => pairs.find(([pairKey]) => pairKey === key)?.[1];
  const folded = [...text].map((character) => feature.foldings[character] ?? character).join("");
  const number = PLAIN_NUMBER.test(text) ? Number(text) : NaN;
  return lookUp(feature.by_folded, folded) ?? lookUp(feature.by_number, number) ?? text;
}

// Return the category that the page names and that `text` most resembles, if it is a near miss.
function findSimilarCategory(feature, text) {
  let [best, maxDistance] = [undefined, Math.min(Math.ceil(text.length / 4), 2)];
  for (const name of feature.choices) {
    if (Math.abs(name.length - text.length) > maxDistance) continue;
    const distance = computeEditDistance(name.toLowerCase(), text.toLowerCase());
    if (distance <= maxDistance && distance < name.length) [best, maxDistance] = [name, distance - 1];
  }
  return best;
}

// Insertions, deletions, substitutions and swaps of neighbors each count 1.
function computeEditDistance(a, b) {
  const rows = [Array.from({ length: b.length + 1 }, (_, j) => j)];
  for (let i = 1; i <= a.length; i++) {
    const [previous, row] = [rows[i - 1], (rows[i] = [i])];
    for (let j = 1; j <= b.length; j++) {
      const isSwap = i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1];
      const substitution = previous[j - 1] + (a[i - 1] !== b[j - 1]);
      const swap = isSwap ? rows[i - 2][j - 2] + 1 : Infinity;
      row[j] = Math.min(previous[j] + 1, row[j - 1] + 1, substitution, swap);
    }
  }
  return rows[a.length][b.length];
}

// A category that is routed like an unseen one may be private, so the page stores only its hash.
function isHashedCategory(feature, text) {
  return !feature.categories.includes(text) && feature.hashes.includes(hashCategory(text));
}

// 32-bit FNV-1a of the normalized text. Must match `_hash_category` in feature_rules.py.
function hashCategory(text) {
  const normalized = text
    .normalize("NFKC")
    .toLowerCase()
    .replace(/^(-?[0-9]+)\.0*$/, "$1");
  const addByte = (hash, byte) => Math.imul(hash ^ byte, 0x01000193) >>> 0;
  return new TextEncoder().encode(normalized).reduce(addByte, 0x811c9dc5);
}

function parseNumber(feature, text) {
  const toAscii = (character) => String.fromCharCode(character.charCodeAt(0) - FULL_WIDTH_OFFSET);
  const normalized = text.replace(/[\uff01-\uff5e]/g, toAscii).replaceAll("\u3000", " ");
  let number = NaN;
  const clock = feature.clock_pattern && compileFullMatch(feature.clock_pattern).exec(normalized);
  if (clock) {
    const [days, hours, minutes, seconds] = clock.slice(1, 5).map((part) => Number(part ?? 0));
    const hoursOfDay = clock[5] ? (hours % 12) + 12 * "Pp".includes(clock[5]) : hours;
    number = ((days * 24 + hoursOfDay) * 60 + minutes) * 60 + seconds;
  } else if (compileFullMatch(feature.pattern).test(normalized)) {
    const characters = [...normalized.replaceAll(feature.unit, "")];
    const digits = characters
      .filter((character) => !feature.ignored_characters.includes(character))
      .join("");
    number = Number(digits.replace(feature.decimal, ".").replace(/[(\u2212]/g, "-"));
  }
  if (Number.isFinite(number)) return feature.missing_numbers.includes(number) ? null : number;
  return feature.odd_is_missing ? null : undefined;
}

// Return milliseconds since the Unix epoch. A date without a time zone is taken as UTC.
function parseDate(feature, text) {
  for (const pattern of feature.patterns) {
    // null is an unsupported format. It takes precedence over the later ones, so stop here.
    if (pattern === null) break;
    const parts = compileFullMatch(pattern).exec(text)?.groups;
    const timestamp = parts && toMilliseconds(parts);
    if (timestamp !== undefined) return timestamp;
  }
  if (!ISO_DATE.test(text)) return undefined;
  const [, localTime, sign, zone = ""] = /^(.{10}[T\d :.]*)(?:Z|([-+])(.*))?$/.exec(text);
  const [year, month, day, hour, minute, second, fraction = ""] = localTime.match(/\d+/g);
  const timestamp = toMilliseconds({ year, month, day, hour, minute, second });
  const [zoneHours, zoneMinutes] = [zone.slice(0, 2), zone.slice(2).replace(":", "")].map(Number);
  if (timestamp === undefined || zoneHours > 23 || zoneMinutes > 59) return undefined;
  const offset = (sign === "-" ? -1 : 1) * (zoneHours * 60 + zoneMinutes) * 60000;
  return timestamp + Number(fraction.padEnd(3, "0").slice(0, 3)) - offset;
}

function toMilliseconds({ year, month, day, hour = "0", minute = "0", second = "0" }) {
  const pad = (part) => part.padStart(2, "0");
  const iso = `${year}-${pad(month)}-${pad(day)}T${pad(hour)}:${pad(minute)}:${pad(second)}.000Z`;
  const date = new Date(iso);
  // The round trip rejects dates such as 30 February, which Date rolls over into March.
  return date.toJSON() === iso && year !== "0000" ? date.getTime() : undefined;
}
