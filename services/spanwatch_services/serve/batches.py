"""From a request's body, a record or an array of them, to a function that works on batches, and back."""

import asyncio
import codecs
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import msgspec
from starlette.concurrency import run_in_threadpool

from spanwatch.errors import BadRecord
from spanwatch.parsing.parser import Parsed
from spanwatch_services.web.responses import Refusal
from spanwatch_services.worker.metrics import RECORDS

ROLE = "serve"
INLINE_BYTES = 16 * 1024  # A larger body is worked on in a thread, so that it holds up no other request.

_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Job(NamedTuple):
    """`answer` gives one JSON object for each record that `parse` accepts."""

    parse: Callable[[Sequence[bytes]], Parsed]
    answer: Callable[[Sequence], Iterable[bytes]]


class Batcher:
    """Answers bodies. Single records that arrive in one turn of the event loop are answered as one batch.

    No request waits for another to arrive. A batch costs little more than its first record.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self._waiting: list[tuple[bytes, asyncio.Future[bytes]]] = []
        self._records = RECORDS.labels(ROLE)

    async def answer(self, body: bytes) -> bytes:
        body = body.removeprefix(codecs.BOM_UTF8).lstrip()
        is_array = body.startswith(b"[")
        if len(body) > INLINE_BYTES:
            return await run_in_threadpool(self._answer_array if is_array else self._answer_one, body)
        if is_array:
            return self._answer_array(body)
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._answer_waiting)
        self._waiting.append((body, answer := loop.create_future()))
        return await answer

    def _answer_one(self, body: bytes) -> bytes:
        records, refused = self._job.parse([body])
        if refused:
            raise refused[0]
        return next(iter(self._answers(records)))

    def _answer_array(self, body: bytes) -> bytes:
        records, refused = self._job.parse(array_items(body))
        refuse_first(refused)
        return b"[%b]" % b",".join(self._answers(records))

    def _answer_waiting(self) -> None:
        waiting = [(body, answer) for body, answer in self._waiting if not answer.cancelled()]
        self._waiting = []
        try:
            records, refused = self._job.parse([body for body, _ in waiting])
            lines = iter(self._answers(records))
            for index, (_, answer) in enumerate(waiting):
                if index in refused:
                    answer.set_exception(refused[index])
                else:
                    answer.set_result(next(lines))
        except Exception as error:  # Each request reports it.
            for _, answer in waiting:
                if not answer.done():
                    answer.set_exception(error)

    def _answers(self, records: Sequence) -> Iterable[bytes]:
        self._records.inc(len(records))
        return self._job.answer(records) if records else ()


def array_items(body: bytes) -> list[bytes]:
    try:
        return list(map(bytes, _array(body)))
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadRecord("invalid_json", f"the array is not valid JSON: {error}") from None


def refuse_first(refused: dict[int, BadRecord]) -> None:
    """One bad record refuses its whole array, so that an answer's items always match the request's."""
    for index, error in refused.items():
        raise Refusal(400, error.reason, f"record {index}: {error}", index=index)
