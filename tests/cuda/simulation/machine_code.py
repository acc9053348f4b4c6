"""What a compiled variant asks of a card, read with the tools in Triton's wheel."""

import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import triton

from covey.ops.cuda.runtime.launch import Fixed, map_leaves

_TOOLS = Path(triton.__file__).parent / "backends" / "nvidia" / "bin"


def kinds(variant):
    """The types of a variant's arguments, with tuples flattened."""
    found = []
    map_leaves(variant.types, found.append)
    return found


def label(variant):
    """A short name for a variant: its kernel, then what tells it from the others."""
    types = dict.fromkeys(k.split()[0][1:] for k in kinds(variant) if str(k).startswith("*fp"))
    fixed = [str(kind.value) for kind in kinds(variant) if isinstance(kind, Fixed)]
    return "-".join([repr(variant.kernel).strip("_"), *types, *fixed])


def resources(compiled):
    """Registers for each thread, and its bytes of stack, where spilled registers go."""
    text = _dump(compiled, "--dump-resource-usage")
    return {name: int(re.search(rf"{name}:(\d+)", text)[1]) for name in ("REG", "STACK")}


def disassembly(compiled):
    return _dump(compiled, "--dump-sass")


def instructions(compiled):
    """How often each instruction appears in the machine code."""
    return Counter(re.findall(r"\*/\s+(?:@!?U?P\d\s+)?([A-Z][A-Z0-9]+)", disassembly(compiled)))


def _dump(compiled, option):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(compiled.asm["cubin"])
        file.flush()
        command = [_TOOLS / "cuobjdump", option, file.name]
        return subprocess.check_output(command, text=True, env={"PATH": str(_TOOLS)})
