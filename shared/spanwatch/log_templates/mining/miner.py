"""The set of templates, and how it grows."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from heapq import nlargest, nsmallest
from itertools import islice

import xxhash

from spanwatch.log_templates.lines.tokens import Message, Token
from spanwatch.log_templates.mining import slots
from spanwatch.log_templates.mining.rules import Comparison, compare, values_needed
from spanwatch.log_templates.mining.template import Gap, Template

_MAX_VISITED = 128  # Templates that the word index is asked for, for one message.
_MAX_CANDIDATES = 16  # Of those, how many are aligned with it.
_MAX_SIGNATURES = 32  # That a template remembers.
_MAX_REPLACED = 64


class Miner:
    """Finds or makes the template of a message. Templates widen and merge, and never split.

    The time that a message takes does not grow with the number of templates. Beyond `max_templates`, the
    least recently seen are forgotten.
    """

    def __init__(self, max_templates: int) -> None:
        self.max_templates = max_templates
        self.templates: dict[str, Template] = {}
        self.changed: set[str] = set()  # The ids that were made, changed or ended. The caller clears it.
        self._clock = 0  # How many templates have been made.
        self._words: dict[str, frozenset[str]] = {}  # By id.
        self._with_word: dict[str, dict[str, Template]] = defaultdict(dict)
        self._by_signature: dict[int, Template] = {}

    @property
    def constants(self) -> Container[str]:
        """The words of all templates, kept up to date."""
        return self._with_word

    def match(self, message: Message, level: str) -> Template | None:
        """The message's template, with nothing learned."""
        if template := self._by_signature.get(_hash(message.signature)):
            return template
        closest = _closest(self._comparisons(message.tokens, level))
        return closest.template if closest else None

    def learn(self, message: Message, level: str) -> Template:
        signature = _hash(message.signature)
        if template := self._by_signature.get(signature):
            return template
        comparisons = self._comparisons(message.tokens, level)
        if closest := _closest(comparisons):
            template = closest.template
            if closest.to_widen:
                self._widen(template, message.tokens, closest.to_widen, max_words=0)
        elif not (template := self._open_slot(message.tokens, comparisons)):
            template = self.draft(message, level)
            self._make_room()
            self.put(template)
            self.changed.add(template.id)
        self._remember(template, [signature])
        return template

    def draft(self, message: Message, level: str) -> Template:
        """A template of this message alone. Its id comes from the signature, so it is the same everywhere."""
        signature = message.signature
        while (id := f"{_hash(signature):016x}"[:12]) in self.templates:
            signature += "\n"
        tokens = slots.template_tokens(message.tokens)
        return Template(id, tokens, message.trailer, level, self._clock + 1, self._clock + 1)

    def teach(self, message: Message, level: str, tokens: list[Token]) -> None:
        """Make `tokens`, whose words then stay constant, the template of the message."""
        template = self.match(message, level)
        words = {token.word for token in tokens if token.word}
        if template and words <= self._words[template.id]:
            self.remove(template.id)
        else:
            if template:  # It has a slot where a word was taught, so its lines must be matched anew.
                self.remove(template.id)
                template.signatures = []
                self.put(template)
                self.changed.add(template.id)
            template = self.draft(message, level)
        template.tokens, template.trailer, template.is_taught = tokens, message.trailer, True
        self.put(template)
        self.changed.add(template.id)
        self._remember(template, [_hash(message.signature)])
        self._absorb_covered(template)

    def note_seen(self, templates: Sequence[Template], counts: Sequence[int]) -> None:
        """`last_seen` is coarse, so that a template in steady use seldom counts as changed."""
        long_ago = self._clock - self.max_templates // 8
        for template, lines in zip(templates, counts, strict=True):
            template.count += lines
            if template.last_seen < long_ago:
                template.last_seen = self._clock
                self.changed.add(template.id)

    def replace(self, ids: Iterable[str], templates: Iterable[Template]) -> None:
        """Take another miner's word for these ids: all end but those of `templates`. Counts carry over."""
        counts = {id: self.templates[id].count for id in ids if id in self.templates}
        for id in counts:
            self.remove(id)
        for template in templates:
            template.count = counts.get(template.id, 0)
            self.put(template)
        self.changed.clear()

    def put(self, template: Template) -> None:
        self.templates[template.id] = template
        self._clock = max(self._clock, template.created)
        words = self._words[template.id] = frozenset(token.word for token in template.tokens if token.word)
        for word in words:
            self._with_word[word][template.id] = template
        self._by_signature.update(dict.fromkeys(template.signatures, template))

    def remove(self, id: str) -> None:
        template = self.templates.pop(id)
        template.revision += 1
        for word in self._words.pop(id):
            del self._with_word[word][id]
            if not self._with_word[word]:
                del self._with_word[word]
        for signature in template.signatures:
            if self._by_signature.get(signature) is template:
                del self._by_signature[signature]

    def _comparisons(self, tokens: Sequence[Token], level: str) -> list[Comparison]:
        """With the likeliest templates in turn, until one fits as it is."""
        comparisons = []
        for template in self._candidates(tokens):
            if _may_share_level(template, level) and (comparison := compare(template, tokens)):
                comparisons.append(comparison)
                if not comparison.to_widen and not comparison.doubtful:
                    break
        return comparisons

    def _candidates(self, tokens: Sequence[Token]) -> Iterable[Template]:
        """Templates that share half of their words, or of the message's, found through its rarest words."""
        words = {token.word for token in tokens if token.word}
        postings = [self._with_word[word] for word in sorted(words) if word in self._with_word]
        visited: dict[str, Template] = {}
        for posting in sorted(postings, key=len):
            visited.update(islice(posting.items(), _MAX_VISITED - len(visited)))
        scored = []
        for id, template in visited.items():
            own = self._words[id]
            shared = len(words & own)
            if 2 * shared >= max(len(own), len(words)) or shared == len(own):
                scored.append((2 * shared - len(own), template.is_taught, -template.created, id))
        return [visited[id] for *_, id in nlargest(_MAX_CANDIDATES, scored)]

    def _open_slot(self, tokens: Sequence[Token], comparisons: list[Comparison]) -> Template | None:
        """If enough templates differ from the message in the same plain words, merge them into the oldest."""
        siblings: dict[tuple[int, int], list[tuple[Comparison, Gap]]] = defaultdict(list)
        for comparison in comparisons:
            if gap := comparison.doubtful:
                siblings[gap.message_start, gap.message_end].append((comparison, gap))
        for group in siblings.values():
            oldest, gap = min(group, key=lambda sibling: sibling[0].template.created)
            seen = {_words_in(each.template.tokens[at.start : at.end]) for each, at in group}
            seen.add(_words_in(tokens[gap.message_start : gap.message_end]))
            if len(seen) >= values_needed(tokens, gap, oldest.shared):
                gaps = sorted([*oldest.to_widen, gap])
                self._widen(oldest.template, tokens, gaps, max_words=max(map(len, seen)))
                return oldest.template
        return None

    def _widen(self, template: Template, tokens: Sequence[Token], gaps: list[Gap], max_words: int) -> None:
        self.remove(template.id)
        template.tokens = slots.widened(template.tokens, tokens, gaps, max_words)
        self.put(template)
        self.changed.add(template.id)
        self._absorb_covered(template)

    def _absorb_covered(self, template: Template) -> None:
        """Merge into a template the others whose lines it now matches."""
        while self._absorb_candidates(template):
            pass

    def _absorb_candidates(self, template: Template) -> bool:
        count = len(self.templates)
        for other in self._candidates(template.tokens):
            if other is template or other.is_taught or not _may_share_level(template, other.level):
                continue
            comparison = compare(template, other.tokens)
            if comparison and not comparison.to_widen and not comparison.doubtful:
                self.remove(other.id)
                self.changed.add(other.id)
                template.count += other.count
                template.last_seen = max(template.last_seen, other.last_seen)
                template.replaces = [*template.replaces, *other.replaces, other.id][-_MAX_REPLACED:]
                self._remember(template, other.signatures)
        return len(self.templates) < count

    def _remember(self, template: Template, signatures: list[int]) -> None:
        for signature in signatures:
            if len(template.signatures) < _MAX_SIGNATURES and signature not in template.signatures:
                template.signatures.append(signature)
                self._by_signature[signature] = template
                self.changed.add(template.id)

    def _make_room(self) -> None:
        """Forget a tenth at once, so that sorting is rare."""
        excess = len(self.templates) + 1 - self.max_templates
        if excess > 0:
            learned = (template for template in self.templates.values() if not template.is_taught)
            for template in nsmallest(excess + self.max_templates // 10, learned, key=_recency):
                self.remove(template.id)
                self.changed.add(template.id)


def _closest(comparisons: list[Comparison]) -> Comparison | None:
    def rank(comparison: Comparison) -> tuple[bool, int, bool, int]:
        template = comparison.template
        return not comparison.to_widen, comparison.shared, template.is_taught, -template.created

    return max((each for each in comparisons if not each.doubtful), key=rank, default=None)


def _recency(template: Template) -> tuple[int, int]:
    return template.last_seen, template.count


def _words_in(tokens: Sequence[Token]) -> tuple[str, ...]:
    return tuple(token.word for token in tokens if token.word)


def _hash(signature: str) -> int:
    return xxhash.xxh3_64_intdigest(signature.encode())


def _may_share_level(template: Template, level: str) -> bool:
    """One statement of a program writes at one level, so a new error never hides in a routine template."""
    return template.level == level or not level or not template.level
