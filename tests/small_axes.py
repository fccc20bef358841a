"""Run as `small_axes.py ORIGINAL OPTIMIZED`, with the runtime under test on the path.

Cuts each dynamic axis of the original's first feed to 0 and to 1. Prints where the original runs and the result does
not agree, and exits with 1 if there is such a place.
"""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import judge


def cut_feeds(path):
    session = judge.open_session(path, optimize=False)
    feeds, axes = judge.feeds_for(path, session), {}
    yield from ((f"feed {index}", feed) for index, feed in enumerate(feeds))  # Their values can leave a tensor empty.
    for value in session.get_inputs():
        for axis, size in enumerate(value.shape):
            if not isinstance(size, int):
                axes.setdefault(size or f"axis {axis}", []).append((value.name, axis))
    for name, places in axes.items():
        for size in (0, 1):
            cut = dict(feeds[0])
            for key, axis in places:
                cut[key] = cut[key][(slice(None),) * axis + (slice(size),)].copy()
            yield f"{name}={size}", cut


def run(path, optimize, feed):
    return judge.open_session(path, optimize).run(None, feed)


def outcome(*arguments):
    """The outputs, or why there are none. Some kernels crash on an empty tensor."""
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
            return child.submit(run, *arguments).result()
    except Exception as error:
        return " ".join(str(error).split())[-160:]


def fault(want, got):
    return got if isinstance(got, str) else judge.difference(want, got)


def faults(original, optimized):
    for name, feed in cut_feeds(original):
        if isinstance(want := outcome(original, False, feed), str):
            continue
        for optimize in (False, True):
            found = fault(want, outcome(optimized, optimize, feed))
            if found and not fault(want, outcome(original, optimize, feed)):
                yield f"{name}, optimizer {'on' if optimize else 'off'}: {found}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(*map(Path, sys.argv[1:]))) or None)
