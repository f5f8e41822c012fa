"""Timing that is fair on a busy machine: the contenders take turns, and the median counts."""

import gc
import statistics
import time


def interleaved(contenders, rounds=15, clock=time.process_time):
    """The median seconds of each contender, after one round to warm up."""
    samples = {name: [] for name in contenders}
    for round_number in range(rounds + 1):
        for name, work in contenders.items():
            gc.collect()
            began = clock()
            work()
            if round_number:
                samples[name].append(clock() - began)
    return {name: statistics.median(values) for name, values in samples.items()}


def report(title, seconds, unit, scale):
    """One line. The first contender is ours."""
    (_, ours), *peers = seconds.items()
    others = "".join(f"; {name} {value * scale:.2f} (ours ÷ it: {ours / value:.2f})" for name, value in peers)
    print(f"{title}, {unit}: ours {ours * scale:.2f}{others}")
