"""Joins writes that wait at the same time: ClickHouse is quick with few large inserts, and slow with many small."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Batcher(Generic[T, R]):
    """Groups concurrent writes. It adds no delay: a group is whatever arrived during the previous write."""

    def __init__(self, write: Callable[[list[T]], list[R]]) -> None:
        self._write = write  # returns one result for each item
        self._waiting: list[tuple[T, Future[R]]] = []
        self._writing = False
        self._turn = threading.Condition()

    def submit(self, item: T) -> R:
        """Returns, or raises, once the group that holds the item has been written."""
        result: Future[R] = Future()
        with self._turn:
            self._waiting.append((item, result))
            self._turn.wait_for(lambda: result.done() or not self._writing)
            if result.done():
                return result.result()
            group, self._waiting, self._writing = self._waiting, [], True
        try:
            for (_, future), value in zip(group, self._write([item for item, _ in group]), strict=True):
                future.set_result(value)
        except BaseException as error:
            for _, future in group:
                if not future.done():
                    future.set_exception(error)
        finally:
            with self._turn:
                self._writing = False
                self._turn.notify_all()
        return result.result()
