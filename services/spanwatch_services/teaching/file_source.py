"""Teaching with no server: records from files, examples into a file, and a model in this process."""

from collections.abc import Sequence

from spanwatch.labeling import Model, Snapshot
from spanwatch_services.teaching.curves import Point, held_out_curve
from spanwatch_services.teaching.example_file import ExampleFile
from spanwatch_services.teaching.examples import Example, Record


class FileSource:
    """The model is always `base` after learning the file's examples in order, as `train` would."""

    def __init__(self, reads: str, records: dict[str, Record], file: ExampleFile, base: Model) -> None:
        self.reads, self.writes = reads, file.path.name
        self.records = records
        self.examples: dict[str, Example] = {}
        self._file = file
        self._base = base.to_bytes()
        self._model: Model | None = None  # None while it doesn't match the file.
        self.refresh()

    def refresh(self) -> None:
        if self._file.reload():
            self._model = None
        self._model = self._model or self._relearn()

    def snapshot(self) -> Snapshot:
        assert self._model is not None
        return self._model.snapshot()

    def save(self, key: str, example: Example | None) -> None:
        example = example and example._replace(guess=None)  # Our curve has no use for it.
        with self._file.locked():
            self.refresh()
            model, self._model = self._model, None
            assert model is not None
            is_new = all(line.key != key for line in self._file.lines)
            if example:
                model.learn(example.record.string, example.spans)  # What it refuses is not written.
            self._file.write(key, example)
        if example and is_new:
            self._model, self.examples[key] = model, example
        else:  # A retraction would leave the old example's corrections in the model.
            self._model = self._relearn()

    def curve(self, examples: Sequence[Example]) -> list[Point]:
        return held_out_curve(Model.from_bytes(self._base), examples)

    def _relearn(self) -> Model:
        model, lines = Model.from_bytes(self._base), self._file.lines
        records = [
            {"text": each.record.string, "spans": each.spans, "retract": each.retract}
            for each in (line.example for line in lines)
        ]
        for index, error in model.learn_batch(records, warn=False):
            raise self._file.bad_line(lines[index].number, error)
        latest = {line.key: line.example for line in lines}
        self.examples = {key: example for key, example in latest.items() if not example.retract}
        return model
