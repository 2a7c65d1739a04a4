"""Writes the script that repeats a compile, or its failure, with Triton alone and no GPU.

Recorded text reaches the script only as a literal, as a checked identifier, or as the source of one function.
"""

import re

from triton_trace_collector.analysis.recompiles.variants import chosen_options
from triton_trace_collector.base.attributes import Attributes
from triton_trace_collector.bundle.record import Record
from triton_trace_collector.bundle.script.arguments import source_arguments
from triton_trace_collector.bundle.script.definitions import Definitions
from triton_trace_collector.bundle.script.functions import Functions
from triton_trace_collector.bundle.script.launching import TENSOR, launch_values
from triton_trace_collector.bundle.script.settings import compiler_variables, option_value
from triton_trace_collector.bundle.script.values import UnrepeatableError, assignment, literal, needs_of
from triton_trace_collector.model.compiles import CompileDetail
from triton_trace_collector.model.interpreted import Interpreted

_FROM_IR = """\
    class Source(triton.compiler.ASTSource):
        def __init__(self):
            from triton.backends.compiler import Language

            self.name, self.signature, self.constants = {name!r}, {{}}, {{}}
            self.language, self.ext = Language.{language}, {ext!r}

        def hash(self):
            return "repro"

        def make_ir(self, *arguments):
            module = triton._C.libtriton.ir.parse_mlir_module(path, arguments[-1])
            module.context = arguments[-1]
            return module

    source = Source()"""
_BAD_LAUNCH = """\
    class Driver:  # Triton refuses the options before it needs a device
        get_current_device = get_current_stream = lambda *arguments: 0
        get_current_target = lambda self: target

    triton.runtime.driver.set_active(Driver())
    {kernel}.run(*[None] * {count}, grid=(1,), warmup=True, **options)"""


def write_script(record: Record, first_ir: str | None) -> str:
    """Write repro.py from the Python source, or else from the IR file `first_ir`. May raise UnrepeatableError."""
    detail = record.detail
    try:
        if record.interpreted:
            return _interpreted(detail, record.interpreted, _definitions(record))
        if detail.frontend == "file":
            raise UnrepeatableError("it was compiled from an IR file")
        return _from_python(record, _definitions(record))
    except UnrepeatableError as error:
        if first_ir is None:
            raise
        return _from_ir(detail, first_ir, str(error))


def _from_python(record: Record, module: Definitions) -> str:
    detail = record.detail
    arguments = detail.inputs.arguments
    if detail.stage == "options" and not arguments:
        call = _BAD_LAUNCH.format(kernel=module.kernel, count=len(module.kernel_tree.args.args))
        return _script(detail, module, ["def repeat():", *_target_and_options(detail), "", call])
    source = source_arguments(module.functions, arguments, Attributes(record.attributes))
    body = [
        "def repeat():",
        assignment("signature", source.signature),
        assignment("constexprs", source.constexprs),
        assignment("attributes", source.attributes),
        f"    source = {source.source_class}({module.kernel}, signature, constexprs, attributes)",
        *_compile(detail),
    ]
    launch = next((launch for launch in detail.first_launches if launch.arguments), None)
    if launch is None:
        return _script(detail, module, body)
    try:
        values = launch_values(arguments, launch.arguments, module.functions.value)
    except UnrepeatableError as error:
        record.left_out.append(f"A launch in the script: {error}.")
        return _script(detail, module, body)
    body += [
        "\n\ndef launch(compiled):",
        TENSOR,
        "    device = triton.runtime.driver.active.get_active_torch_device()",
        "    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device=device))",
        assignment("arguments", values),
        f"    compiled[{literal((*launch.grid, 1, 1, 1)[:3])}](*arguments.values())",
        "    torch.zeros(1, device=device).item()  # waits for the kernel",
        '    print("Launched.")',
    ]
    main = 'launch(repeat()) if "--launch" in sys.argv else repeat()'
    usage = "With --launch it also runs the kernel on new tensors like the job's, which needs torch and that GPU."
    return _script(detail, module, body, main=main, remark=usage)


def _from_ir(detail: CompileDetail, path: str, why: str) -> str:
    gluon = detail.frontend == "gluon"
    source = _FROM_IR.format(name=detail.kernel, language="GLUON" if gluon else "TRITON", ext="ttir")
    if gluon:  # Gluon's first stage has another name from Triton 3.5 on
        source = source.replace("'ttir'", repr(next((s.name for s in detail.stages[1:] if s.name == "glir"), "ttgir")))
    body = [
        "def repeat():",
        f"    path = os.path.join(os.path.dirname(os.path.abspath(__file__)), {path!r})",
        "    source = path" if detail.frontend == "file" else "\n" + source,
        *_compile(detail),
    ]
    return _script(detail, None, body, remark=f"It starts from the IR in the bundle, since {why}.")


def _interpreted(detail: CompileDetail, launch: Interpreted, module: Definitions) -> str:
    if not launch.grid:
        raise UnrepeatableError("the launch failed before it had a grid")
    body = [
        "def repeat():",
        TENSOR,
        '    device = "cpu"',
        assignment("arguments", launch_values(detail.inputs.arguments, launch.arguments, module.functions.value)),
        f"    {module.kernel}[{literal(tuple(launch.grid))}](**arguments)",
        '    print("Launched.")',
    ]
    return _script(
        detail, module, body, remark="It runs the interpreter on new tensors like the job's, which needs torch."
    )


def _compile(detail: CompileDetail) -> list[str]:
    lines = [*_target_and_options(detail), "    compiled = triton.compile(source, target=target, options=options)"]
    error = detail.error
    if error and error.limit is not None and error.resource in ("shared memory", "tensor memory"):
        needed = "compiled.metadata.shared" if error.resource == "shared memory" else "compiled.metadata.tmem_size"
        lines += [
            f"    if {needed} > {error.limit}:  # the check that Triton makes when it loads the kernel",
            f"        raise triton.OutOfResources({needed}, {error.limit}, {error.resource!r})",
        ]
    return [*lines, '    print("Compiled", compiled.name, "with Triton", triton.__version__)', "    return compiled"]


def _target_and_options(detail: CompileDetail) -> list[str]:
    backend, _, arch = (detail.target or "").partition(":")
    if not arch:
        raise UnrepeatableError("it ended before it had a target")
    warp_size = detail.inputs.options.get("warp_size", 64 if arch.startswith("gfx9") else 32)
    target = literal((backend, int(arch) if re.fullmatch("[0-9]{1,4}", arch) else arch, warp_size))
    options = {name: option_value(value) for name, value in chosen_options(detail.inputs).items()}
    return [f"    target = triton.backends.compiler.GPUTarget{target}", assignment("options", options)]


def _environment(detail: CompileDetail) -> dict[str, str]:
    mode = "TRITON_INTERPRET" if detail.frontend == "interpreter" else "TRITON_ALWAYS_COMPILE"
    return compiler_variables(detail.inputs) | {mode: "1"}


def _definitions(record: Record) -> Definitions:
    return Definitions(Functions(record.detail.inputs.functions, Attributes(record.attributes), record.attachments))


def _script(
    detail: CompileDetail, module: Definitions | None, body: list[str], main: str = "repeat()", remark: str = ""
) -> str:
    ending = f"{detail.status} in {detail.stage}" if detail.status != "ok" and detail.stage else detail.status
    comments = [f"Repeats {detail.kernel} as it was recorded with Triton {detail.triton_version}: {ending}.", remark]
    if detail.overridden:
        comments.append(f"The job replaced the result of {', '.join(detail.overridden)} with a file; this does not.")
    code = (f"{module.text()}\n\n\n" if module else "\n\n") + "\n".join(body)
    return "\n".join(
        [
            "# " + "\n# ".join(_comment(comment) for comment in comments if comment),
            *(["from __future__ import annotations\n"] if module and module.has_undefined_annotations() else []),
            "import os" + "\nimport sys" * ("sys." in main),
            f"\nos.environ.update({literal(_environment(detail))})\n",
            "import triton",
            *needs_of(code),
            code,
            f'\n\nif __name__ == "__main__":\n    {main}\n',
        ]
    )


def _comment(text: str) -> str:
    """Make text safe for a one-line comment. Python would read `coding:` in it as the file's encoding."""
    return re.sub(r"coding(?=[:=])", "coding ", "".join(each if each.isprintable() else "?" for each in text))
