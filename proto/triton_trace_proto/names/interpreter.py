"""Attributes of an interpreted launch, which also has a launch's grid and arguments and a compile's source and error.

JSON means a string that holds JSON. A place is `file, line, function, text`, and a program is its three ids.
"""

INTERPRETED = "triton.interpreted"  # always true
STAGE = "interpreter"  # the stage of its error

# JSON: [{place, kind, tensor, calls, lanes, masked, outside, first_outside: {program, lane, offset, where}}]
ACCESSES = "triton.interpreter.accesses"
# JSON: [{place, kind, value, operation, dtype, program, lanes}], in the order in which they first happened
VALUES = "triton.interpreter.values"
PROGRAMS = "triton.interpreter.programs"  # how many programs began
PROGRAM = "triton.interpreter.program"  # int[3]: the one that raised
OUTSIDE = "triton.interpreter.outside"  # lanes, over all accesses; absent when there are none
