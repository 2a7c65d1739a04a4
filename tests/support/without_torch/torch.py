"""Hides torch from a job on Triton 3.6, which would spend three seconds on importing it at its first launch."""

raise ModuleNotFoundError("torch is hidden from this job; make it with hide_torch=False", name="torch")
