"""Puts a fault into one of Triton's passes, for the tests of `bisect`."""

from triton._C.libtriton import ir
from triton.backends import backends


def inject(pass_name, spoil, kernel=None):
    """From now on, a kernel that goes through the pass has `spoil(text)` as its PTX or AMDGCN."""
    ran = set()

    class Manager(ir.pass_manager):
        def run(self, module, *tag):
            ran.update(each.partition("{")[0] for each in self.get_pipeline_str()[15:-1].replace(" ", "").split(","))
            super().run(module, *tag)

    def wrap(add_stages):
        def add_faulty_stages(backend, stages, *arguments):
            add_stages(backend, stages, *arguments)
            last = "ptx" if "ptx" in stages else "amdgcn"
            first, lower = stages["ttir"], stages[last]

            def begin(module, metadata):
                ran.clear()
                return first(module, metadata)

            def end(module, metadata):
                text = lower(module, metadata)
                return spoil(text) if pass_name in ran and kernel in (None, metadata["name"]) else text

            stages["ttir"], stages[last] = begin, end

        return add_faulty_stages

    ir.pass_manager = Manager
    for backend in backends.values():
        backend.compiler.add_stages = wrap(backend.compiler.add_stages)
