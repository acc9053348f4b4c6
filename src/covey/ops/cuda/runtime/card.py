"""What a GPU can do, by its compute capability, and whether CuPy can run on it at all."""

from typing import NamedTuple

from covey.ops.arrays import Array


class Card(NamedTuple):
    capability: int  # 86 for compute capability 8.6

    @property
    def runs_kernels(self) -> bool:
        return self.capability >= 75

    @property
    def has_float16_products(self) -> bool:
        """On older cards Triton unrolls a product into multiply-adds, which spill kilobytes."""
        return self.capability >= 80

    @property
    def has_float64_products(self) -> bool:
        """Elsewhere Triton's float64 product spills, does not compile, or has no fast unit."""
        return self.capability in (80, 90)

    @property
    def has_fast_float64(self) -> bool:
        """Other cards run float64 at 1/32 to 1/64 of their float32 rate."""
        return self.capability in (80, 90, 100)


def card_of(array: Array) -> Card:
    return Card(int(array.device.compute_capability))


def require_nvrtc() -> None:
    """With only a driver, CuPy imports and uploads, and then fails at its first operation."""
    import cupy

    try:
        cupy.cuda.nvrtc.getVersion()
    except (ImportError, OSError, RuntimeError) as error:
        raise RuntimeError(
            "CuPy cannot load NVRTC, the compiler that its array operations need. Install covey "
            "with its 'cuda12' or 'cuda13' extra, which brings the CUDA libraries, or run "
            f"pip install 'cupy-cuda13x[ctk]' ('cupy-cuda12x[ctk]' for CUDA 12). ({error})"
        ) from error
