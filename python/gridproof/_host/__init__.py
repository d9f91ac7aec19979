"""The program around the kernels: where they are launched, and what their tables hold."""
