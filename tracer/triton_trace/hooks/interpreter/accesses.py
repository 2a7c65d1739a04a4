"""Loads, stores and atomics, summed by source line and tensor.

A pointer remembers which arguments it was derived from. Its address alone would not do: an overrun of one tensor
often lands in the next.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from triton_trace.hooks.interpreter import places
from triton_trace.hooks.interpreter.footprints import Footprint
from triton_trace.recording.callers import CallSite

_ORIGINS = "_triton_trace_origins"


def _is_pointer(value: Any) -> bool:
    return hasattr(getattr(value, "dtype", None), "address_space")


def inherit_origins(operands: Iterable[Any], result: Any) -> None:
    """Tags a resulting pointer with the tensor arguments that its operands were derived from."""
    results = result if isinstance(result, tuple) else (result,)
    if not _is_pointer(results[0]):
        return
    sources = [getattr(operand, _ORIGINS, ()) for operand in operands if _is_pointer(operand)]
    if sources and all(sources):
        origins = sources[0] if len(sources) == 1 else tuple(dict.fromkeys(each for one in sources for each in one))
        for handle in results:
            setattr(handle, _ORIGINS, origins)


@dataclass
class _AccessCounts:
    calls: int = 0
    lanes: int = 0
    masked: int = 0
    outside: int = 0
    first_outside: dict[str, object] | None = None


class Accesses:
    def __init__(self) -> None:
        self.names: dict[int, str] = {}  # by the id of the interpreter's own view of each tensor argument
        self._footprints: list[Footprint] = []
        self._sites: dict[tuple[CallSite, str, str | None], _AccessCounts] = {}

    def tag_argument(self, argument: Any, converted: Any) -> None:
        """Tags the pointer that the interpreter made from a tensor argument with that tensor's footprint."""
        if id(argument) in self.names:
            self._footprints.append(Footprint(self.names[id(argument)], argument))
            setattr(converted.handle, _ORIGINS, (self._footprints[-1],))

    def count(self, kind: str, pointers: Any, mask: Any, program: tuple[int, ...]) -> bool:
        """Counts one load, store or atomic. Returns True if it is its line's first access outside a tensor."""
        addresses = np.atleast_1d(pointers.data)
        live = np.broadcast_to(True if mask is None else mask.data, addresses.shape).astype(bool, copy=False)
        width = max(1, pointers.get_element_ty().primitive_bitwidth // 8)
        origins = getattr(pointers, _ORIGINS, None) or self._tensor_holding(addresses[live], width)
        key = (places.current(), kind, " or ".join(origin.name for origin in origins) or None)
        site = self._sites.get(key) or self._sites.setdefault(key, _AccessCounts())
        site.calls += 1
        site.lanes += live.size
        site.masked += live.size - int(np.count_nonzero(live))
        if not origins:
            return False
        outside = live
        for origin in origins:
            outside = outside & ~origin.holds(addresses, width)
        count = int(np.count_nonzero(outside))
        site.outside += count
        if not count or site.first_outside is not None:
            return False
        lane = [int(index) for index in np.unravel_index(np.argmax(outside), outside.shape)]
        address = addresses[tuple(lane)].reshape(1)
        nearest = min(origins, key=lambda origin: abs(int(origin.offsets(address)[0])))
        site.first_outside = {
            "program": program,
            "lane": lane,
            "tensor": nearest.name,
            **nearest.describe(address, width),
        }
        return True

    def _tensor_holding(self, addresses: Any, width: int) -> tuple[Footprint, ...]:
        """Finds a tensor that holds all addresses of an untagged pointer, which may rightly point anywhere."""
        holders = (each for each in self._footprints if addresses.size and each.holds(addresses, width).all())
        return tuple(holders)[:1]

    def count_outside(self) -> int:
        return sum(site.outside for site in self._sites.values())

    def describe(self) -> list[dict[str, object]]:
        return [
            {**places.describe(place), "kind": kind, "tensor": tensor, **asdict(site)}
            for (place, kind, tensor), site in self._sites.items()
        ]
