"""How rendering grows with its input, for ordinary replies and for awkward ones.

    python -m tests.bench.rendering [--kilobytes 256] [--memory] [SHAPE ...]

Each shape is rendered at a quarter of the size and at the whole size. Growth is the ratio of the
two times: 4 is linear, and 16 is quadratic.
"""

import argparse
import gc
import time
import tracemalloc

from tests.support.reply_shapes import RENDERERS, SHAPES


def cpu_seconds(render, markdown):
    gc.collect()  # Or one run would pay for the garbage of the run before it.
    began = time.process_time()
    messages = render(markdown)
    return time.process_time() - began, messages


def peak_megabytes(render, markdown):
    tracemalloc.start()
    render(markdown)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def measure(shape, size, with_memory):
    quarter = SHAPES[shape](size // 4)
    whole = SHAPES[shape](size)
    for name, render in RENDERERS.items():
        quarter_seconds, _ = cpu_seconds(render, quarter)
        seconds, messages = cpu_seconds(render, whole)
        growth = seconds / max(quarter_seconds, 1e-6)
        output = sum(map(len, messages)) / len(whole)
        line = f"{shape:24} {name:9} {seconds:6.2f} s  growth {growth:4.1f}"
        line += f"  {len(messages):4} parts  output {output:4.1f} x input"
        if with_memory:
            line += f"  peak {peak_megabytes(render, whole):4.0f} MB"
        print(line, flush=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(SHAPES))
    parser.add_argument("--kilobytes", type=int, default=256, help="thousands of characters")
    parser.add_argument("--memory", action="store_true", help="also trace allocations (slow)")
    options = parser.parse_args()
    for render in RENDERERS.values():
        render(SHAPES["ordinary"](1000) + "x" * 5000)  # Imports are not part of the measure.
    for shape in options.shapes or SHAPES:
        measure(shape, options.kilobytes * 1000, options.memory)


if __name__ == "__main__":
    main()
