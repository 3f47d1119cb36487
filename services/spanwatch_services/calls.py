"""Calls that can't be interrupted, each in a thread that we can leave behind."""

import threading
from collections.abc import Callable
from typing import Any


class Call(threading.Thread):
    """It begins at once. Join it with a timeout, and take its `result` if it has ended."""

    def __init__(self, action: Callable[[], Any]) -> None:
        super().__init__(name="call", daemon=True)
        self._action = action
        self._value: Any = None
        self._errors: list[BaseException] = []
        self.start()

    def run(self) -> None:
        try:
            self._value = self._action()
        except BaseException as error:
            self._errors.append(error)

    def result(self) -> Any:
        if self._errors:
            raise self._errors.pop()  # Keeping it would make a reference cycle.
        return self._value
