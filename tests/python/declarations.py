"""ctypes cannot read moonfuse.h, so the C compiler checks what the package says of it."""

import ctypes
import os
import subprocess
import unittest

import moonfuse
from moonfuse import _library as library

STRUCTS = {
    "moonfuse_error": library.Failure,
    "moonfuse_progress": library.Progress,
    "moonfuse_callbacks": library.Callbacks,
    "moonfuse_tensor": library.Tensor,
}
CONSTANTS = ("MAX_RANK", "FLOAT32", "INT32", "BAD_ARGUMENT", "EPOCH_DONE")


def claims():
    for name in CONSTANTS:
        yield f"MOONFUSE_{name} == {getattr(library, name)}"
    for name, struct in STRUCTS.items():
        yield f"sizeof({name}) == {ctypes.sizeof(struct)}"
        for field, _ in struct._fields_:
            yield f"offsetof({name}, {field}) == {getattr(struct, field).offset}"
            yield f"sizeof((({name} *)0)->{field}) == {getattr(struct, field).size}"


class Declarations(unittest.TestCase):
    def test_layouts_and_constants_agree(self):
        source = "#include <stddef.h>\n#include <moonfuse.h>\n"
        source += "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims())
        command = [os.environ.get("CC", "cc"), "-fsyntax-only", "-I", moonfuse.home / "compiler/include", "-xc", "-"]
        compiled = subprocess.run(command, input=source, text=True, capture_output=True)
        self.assertEqual(compiled.returncode, 0, compiled.stderr)


unittest.main()
