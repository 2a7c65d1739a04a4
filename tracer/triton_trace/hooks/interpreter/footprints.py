"""Works out which bytes belong to a tensor. A view may have gaps between them."""

from typing import Any

import numpy as np


class Footprint:
    def __init__(self, name: str, tensor: Any) -> None:
        if type(tensor).__name__ == "TensorWrapper":  # from triton.reinterpret
            tensor = tensor.base
        self.name = name
        self.start: int = tensor.data_ptr()
        self.element_bytes: int = tensor.element_size()
        steps = sorted(
            (stride * self.element_bytes, size)
            for size, stride in zip(tensor.shape, tensor.stride(), strict=True)
            if size > 1 and stride > 0
        )
        # For each gap, from the widest: a period in bytes, and how many of them at its start may belong to the tensor.
        self._periods: list[tuple[int, int]] = []
        extent = self.element_bytes
        for stride, size in steps:
            if stride > extent:
                self._periods.insert(0, (stride, extent))
            elif stride < extent:  # windows that overlap: the inner gaps may be filled, so none is claimed
                self._periods.clear()
            extent += stride * (size - 1)
        self.extent = 0 if 0 in tensor.shape else extent

    def offsets(self, addresses: Any) -> Any:
        """Returns each address's distance in bytes from the tensor's start, negative before it."""
        return (addresses.astype(np.uint64, copy=False) - np.uint64(self.start)).view(np.int64)

    def holds(self, addresses: Any, width: int) -> Any:
        """For each address, whether `width` bytes from it belong to the tensor."""
        offsets = self.offsets(addresses)
        inside = (offsets >= 0) & (offsets <= self.extent - width)
        for period, used in self._periods:
            offsets = offsets % period
            inside &= offsets <= used - width
        return inside

    def describe(self, address: Any, width: int) -> dict[str, object]:
        """Says whether an address outside the tensor, given as an array of one, is before it, after it or in a gap."""
        offset = int(self.offsets(address)[0])
        where = "before" if offset < 0 else "after" if offset > self.extent - width else "gap"
        return {"offset": offset // self.element_bytes, "where": where}
