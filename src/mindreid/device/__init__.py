"""The one place that knows the CPU, the GPU, the Ascend chips and the ranks."""
