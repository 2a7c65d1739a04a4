"""What each line of a compile became, from Python to machine code."""

import msgspec


class ProfileCounts(msgspec.Struct, kw_only=True):
    """Nsight Compute's figures, summed over some instructions."""

    samples: int = 0
    executed: int | None = None  # by warps; None when the profile lacks the column
    stalls: dict[str, int] = {}  # samples by reason, most first


class CallSite(msgspec.Struct, kw_only=True):
    """A Python line that calls one of the user's own @triton.jit functions."""

    file: str
    line: int


class InlinedCode(msgspec.Struct, kw_only=True):
    """What the user's own functions produced where one line calls them, their callees included."""

    operations: int
    ptx: int
    machine: int | None
    profile: ProfileCounts | None = None


class OperationLine(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A TTGIR operation, and the instructions that it produced itself, those of its regions apart."""

    stage: str
    line: int  # in the compile's TTGIR, from 1
    text: str
    source_line: int | None
    source_file: str | None
    source_text: str | None = None
    called_from: list[CallSite] = []  # the calls that inlined its Python line, the innermost first
    ptx: int  # 0 on AMD
    machine: int | None  # None when the machine code could not be mapped
    profile: ProfileCounts | None = None


class Pane(msgspec.Struct, kw_only=True):
    """One text of the line map. Entry i of each list is about line i + 1; a list may end early, and 0 means none."""

    stage: str  # python, ttir, glir, ttgir, llir, ptx, sass or amdgcn
    digest: str  # of the text, an attachment
    source: list[int] = []  # the Python line, as a place in LineMap.sources counted from 1
    operation: list[int] = []  # the TTGIR operation, as its first line in the ttgir pane
    calls: list[int] = []  # the calls that inlined that Python line, as a place in LineMap.calls counted from 1
    # A python pane is one function, the kernel first: its name, its file, and that file's line at the top of the pane.
    function: str | None = None
    file: str | None = None
    first_line: int = 1


class SourceLine(msgspec.Struct, kw_only=True):
    """A Python line. Code inlined from Triton's own library counts for the line that calls it."""

    file: str
    line: int
    text: str | None = None
    operations: int = 0
    ptx: int = 0
    machine: int | None = None
    profile: ProfileCounts | None = None
    inlined: InlinedCode | None = None  # not in the counts above: the lines of the called functions have it


class LineMap(msgspec.Struct, kw_only=True):
    """A compile's texts from Python to machine code, with the source line and operation behind each of their lines."""

    id: str
    kernel: str
    panes: list[Pane] = []
    sources: list[SourceLine] = []
    calls: list[list[int]] = []  # chains of calling lines, the innermost first, as places in `sources`
    operations: list[OperationLine] = []
    machine_stage: str | None = None  # sass or amdgcn
    # Totals. They include what belongs to no operation, such as the prologue and padding.
    ptx: int = 0
    machine: int | None = None
    profile: ProfileCounts | None = None
    notes: list[str] = []  # what is missing, and why
