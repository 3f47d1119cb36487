"""From a request's body, a record or an array of them, to a function that works on batches, and back."""

import asyncio
import codecs
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import msgspec
from starlette.concurrency import run_in_threadpool

from spanwatch.errors import BadRecord
from spanwatch.parsing.parser import Parsed
from spanwatch_services.web.responses import Refusal
from spanwatch_services.worker.metrics import RECORDS

ROLE = "serve"
MAX_RECORDS = 50_000
INLINE_BYTES = 32 * 1024  # More is worked on in a thread, so that it holds up no other request.

Input = TypeVar("Input")
Output = TypeVar("Output")

_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Job(NamedTuple):
    """`answer` gives a JSON object, or a refusal, for each record that `parse` accepts."""

    parse: Callable[[Sequence[bytes]], Parsed]
    answer: Callable[[Sequence], Parsed[bytes]]
    can_wait: bool = False  # For a lock or a server, which the event loop must never do.


class Batcher:
    """Answers bodies. Single records that arrive in one turn of the event loop are answered as one batch.

    No request waits for another to arrive. A batch costs little more than its first record.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self._batch: list[bytes] = []
        self._answers: asyncio.Task[list[bytes | BadRecord]] | None = None  # Of that batch.
        self._records = RECORDS.labels(ROLE)

    async def answer(self, body: bytes) -> bytes:
        body = body.removeprefix(codecs.BOM_UTF8).lstrip()
        if body.startswith(b"["):
            return await self._run(self._answer_array, body, len(body))
        if self._answers is None:
            self._answers = asyncio.create_task(self._close_batch())
        position = len(self._batch)
        self._batch.append(body)
        answer = (await self._answers)[position]
        if isinstance(answer, BadRecord):
            raise answer
        return answer

    async def _close_batch(self) -> list[bytes | BadRecord]:
        batch, self._batch, self._answers = self._batch, [], None
        return await self._run(self._answer_each, batch, sum(map(len, batch)))

    async def _run(self, work: Callable[[Input], Output], input: Input, size: int) -> Output:
        if self._job.can_wait or size > INLINE_BYTES:
            return await run_in_threadpool(work, input)
        return work(input)

    def _answer_each(self, bodies: list[bytes]) -> list[bytes | BadRecord]:
        records, refused = self._job.parse(bodies)
        return _in_place(_in_place(*self._lines(records)), refused)

    def _answer_array(self, body: bytes) -> bytes:
        """One bad record refuses the whole array, so that the answer's items always match the request's."""
        try:
            items = list(map(bytes, _array(body)))
        except (msgspec.DecodeError, RecursionError) as error:
            raise BadRecord("invalid_json", f"the array is not valid JSON: {error}") from None
        if len(items) > MAX_RECORDS:
            raise Refusal(413, "too_large", f"an array can hold {MAX_RECORDS:,} records at most; split it")
        records, refused = self._job.parse(items)
        if not refused:
            lines, refused = self._lines(records)
        if refused:
            index = min(refused)
            raise Refusal(400, refused[index].reason, f"record {index}: {refused[index]}", index=index)
        return b"[%b]" % b",".join(lines)

    def _lines(self, records: Sequence) -> Parsed[bytes]:
        answered = self._job.answer(records) if records else Parsed([], {})
        self._records.inc(len(answered.records))
        return answered


def _in_place(kept: Iterable[Output], refused: dict[int, BadRecord]) -> list[Output | BadRecord]:
    """The items, with each refusal back at its index."""
    items: list[Output | BadRecord] = list(kept)
    for index in sorted(refused):
        items.insert(index, refused[index])
    return items
