"""Jobs, and what happened in them beside compiles."""

import msgspec

# An imported compile is alone in a job, whose name is the sender's, this separator and the compile's short id.
IMPORT_SEPARATOR = "@"


class Job(msgspec.Struct, kw_only=True):
    name: str
    start_us: int
    end_us: int  # of its latest compile
    compiles: int
    ranks: int
    failed: int  # crashes included
    running: int
    compile_ms: float
    imported: bool = False  # `import` made it for a bundle's compile


class Mark(msgspec.Struct, kw_only=True):
    name: str
    time_us: int
    job: str | None
    rank: int | None
    process: str | None


class Drop(msgspec.Struct, kw_only=True):
    """What the tracer could not keep."""

    what: str
    reason: str
    count: int
    job: str | None = None
