"""The contracts of the primitives that only some methods need, a module for each family.

A family called ``name`` has the modules ``portable.name``, ``cpu.name`` and ``cuda.name``, and is
loaded by `covey.ops.family` when first used. Its CPU module names its `MAIN_KERNEL`. Its CUDA
module has ``trial(ops, asarray)``, which returns arrays that `ops` computed from a tiny input.
"""
