#!/usr/bin/env python3
"""Times ULA beside a plain loop, and a network's gradient beside NumPy and SciPy, on one core.

usage: sampling.py build/tests/benchmark_sampling
"""
import os
import subprocess
import sys
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"
import numpy as np
import scipy.sparse

SHAPES = [(460_000, 90, 90), (16_000, 150_000, 1200)]  # rows, columns, entries in a row
random = np.random.default_rng(1)


def made_up_data(n_rows, n_columns, per_row):
    """Returns the matrix and its size in bytes."""
    values = random.standard_normal((n_rows, per_row))
    if per_row == n_columns:
        return values, values.nbytes
    columns = np.sort(random.integers(n_columns, size=values.shape, dtype=np.int32))
    starts = np.arange(n_rows + 1, dtype=np.int32) * per_row
    matrix = scipy.sparse.csr_matrix((values.ravel(), columns.ravel(), starts), (n_rows, n_columns))
    return matrix, values.nbytes + columns.nbytes


def gradient(inputs, targets, layers):
    outputs = [inputs]
    for k, (weights, biases) in enumerate(layers):
        sums = outputs[-1] @ weights
        sums += biases
        outputs.append(np.maximum(sums, 0, out=sums) if k + 1 < len(layers) else sums)
    errors = outputs.pop() - targets
    parts = []
    for weights, biases in reversed(layers):
        below = outputs.pop()
        parts.append((below.T @ errors + weights, np.ones(len(errors)) @ errors + biases))
        if outputs:
            errors = errors @ weights.T
            errors *= below > 0
    return parts


def numpy_seconds(inputs):
    widths = [inputs.shape[1], 10, 10, 10, 1]
    layers = [(random.standard_normal((m, n)) / m**0.5, np.zeros(n)) for m, n in zip(widths, widths[1:])]
    targets = random.standard_normal((inputs.shape[0], 1))
    times = []
    for _ in range(5):
        start = time.process_time()
        gradient(inputs, targets, layers)
        times.append(time.process_time() - start)
    return min(times)


def main(program):
    subprocess.run([program], check=True)
    # A child's peak memory starts from its parent's, so these run before NumPy holds any data.
    runs = [subprocess.check_output([program, *map(str, shape)]).split() for shape in SHAPES]
    for shape, run in zip(SHAPES, runs):
        seconds, memory = map(float, run)
        inputs, size = made_up_data(*shape)
        theirs = numpy_seconds(inputs)
        print(
            f"Gradient on {shape[0]} x {shape[1]}: {1e3 * seconds:.0f} ms, NumPy and SciPy {1e3 * theirs:.0f} ms, "
            f"ratio {theirs / seconds:.1f}; peak memory {memory / 1e6:.0f} MB, {memory / size:.2f} times the data"
        )


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
