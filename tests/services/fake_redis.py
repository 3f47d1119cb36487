"""The Redis commands that the model's stores use, in a dict, for one writer at a time."""

import copy
from types import SimpleNamespace


class FakeRedis:
    connection_pool = SimpleNamespace(connection_class=dict, connection_kwargs={})

    def __init__(self):
        self.data = {}

    def backup(self):
        """Assign it to `data` to lose every later write."""
        return copy.deepcopy(self.data)

    def get(self, key):
        return self.data.get(key)

    def set(self, key, value):
        self.data[key] = value

    def unlink(self, key):
        self.data.pop(key, None)

    def rename(self, key, new):
        self.data[new] = self.data.pop(key)

    def hset(self, key, field, value):
        self.data.setdefault(key, {})[field] = bytes(value)
        return self

    def hmget(self, key, fields):
        return [self.data.get(key, {}).get(field) for field in fields]

    def hlen(self, key):
        return len(self.data.get(key, {}))

    def info(self, section=None):
        return {}

    def register_script(self, source):
        def append(keys, arguments):
            (head, log), (expected, new, index, previous, chunk) = keys, arguments
            if self.get(head) != expected or previous not in self.data.get(log, {}):
                return 0
            self.hset(log, index, chunk).set(head, new)
            return 1

        return append

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass

    def _nothing(self, *arguments, **options):
        return self

    # It is its own pipeline, and runs each command at once. Nothing expires.
    pipeline = watch = multi = execute = expire = pexpire = persist = _nothing
