// Spans over a record's tokens: {first, last, label, confidence}, where `first` and `last` number tokens.
// The server's tuples are [start, end, label] in code points, and we take those only from its own tokens.

export function fromTuples(tokens, tuples) {
  const spans = tuples.map(([start, end, label, confidence]) => ({
    first: tokens.findIndex((token) => token.end > start),
    last: tokens.findLastIndex((token) => token.start < end),
    label,
    confidence,
  }));
  return outermostFirst(spans.filter((span) => span.first >= 0 && span.first <= span.last));
}

export function toTuples(tokens, spans) {
  return spans.map((span) => [tokens[span.first].start, tokens[span.last].end, span.label]);
}

const outermostFirst = (spans) => spans.toSorted((a, b) => a.first - b.first || b.last - a.last);
const overlap = (a, b) => a.first <= b.last && b.first <= a.last;
export const contains = (outer, inner) => outer.first <= inner.first && inner.last <= outer.last;
export const sameTokens = (a, b) => a.first === b.first && a.last === b.last;

// Spans can't cross, so those that `added` crosses go. Unless `nest` is set, it also takes the place of
// any on the same tokens (a wrong label), and of those of its label that it overlaps (a wrong edge).
export function withSpan(spans, added, nest) {
  const replaced = spans.findLast((span) => sameTokens(span, added));
  const stays = (span) => {
    if (!overlap(span, added)) return true;
    if (!contains(span, added) && !contains(added, span)) return false;
    if (sameTokens(span, added) && span.label === added.label) return false;
    if (nest) return true;
    return replaced ? span !== replaced : span.label !== added.label;
  };
  return outermostFirst([...spans.filter(stays), added]);
}
