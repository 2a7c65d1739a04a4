import sys

from tests.support.kernels import NAMES, TARGETS, compile_ahead

for target in sys.argv[1:] or TARGETS:
    for name in NAMES:
        print(target, name, compile_ahead(name, target).hash)
