"""Per-object caching of derived values."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

MAX_CACHE_ENTRIES = 32

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Cached:
    """An object with a least-recently-used cache."""

    _cache: dict[Hashable, Any] = field(default_factory=dict, repr=False, kw_only=True)

    def get_or_compute(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        self._cache[key] = value = self._cache.pop(key) if key in self._cache else compute()
        if len(self._cache) > MAX_CACHE_ENTRIES:
            del self._cache[next(iter(self._cache))]
        return value
