"""The stages of `bench/gpu.py`. Each yields named steps, which return what they measured."""
