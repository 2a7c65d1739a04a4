import math


class Tensor:
    """All that Triton's launch path asks of a tensor, with no memory behind it. `offset` bytes misalign it."""

    def __init__(self, *shape, dtype="float32", offset=0):
        self.shape = shape or (1024,)
        self.dtype = dtype
        self._address = 0x10000 + offset

    def data_ptr(self):
        return self._address

    def numel(self):
        return math.prod(self.shape)

    def stride(self, dimension=None):
        strides = tuple(math.prod(self.shape[index + 1 :]) for index in range(len(self.shape)))
        return strides if dimension is None else strides[dimension]

    def ptr_range(self):
        """Triton's AMD backend asks this, and uses buffer operations below 2 GiB."""
        return self.numel() * 4
