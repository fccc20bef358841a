"""Records the inputs that a program gives to ONNX Runtime."""

import contextlib
import functools
import hashlib
import importlib
import itertools
import os
import random
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from equigraph._core import InputError
from equigraph._options import StrPath
from equigraph._scratch import plain_array, save_feed

Arrays = dict[str, np.ndarray]

MOST_KINDS = 16


def kind_of(feed: Arrays) -> Hashable:
    """Feeds of one kind take the same way through a model, as a decoder's steps do after its first."""
    switches = [bool(array.item()) for array in feed.values() if array.dtype == bool and array.size == 1]
    return *switches, *((name, *(min(size, 2) for size in array.shape)) for name, array in feed.items())


def digest_of(feed: Arrays) -> bytes:
    digest = hashlib.blake2b()
    for array in feed.values():
        digest.update(repr(array.shape).encode() + array.tobytes())
    return digest.digest()


def short_name(path: Path, paths: set[Path]) -> str:
    """As much of the end of a model's path as tells it from the others."""
    names = [["-".join(each.with_suffix("").parts[-count:]) for count in range(1, len(path.parts))] for each in paths]
    own = names[list(paths).index(path)]
    return next((name for name in own if sum(name in each for each in names) == 1), own[-1])


@dataclass
class Sample:
    """An even sample of the feeds of one kind, with no two alike."""

    feeds: dict[bytes, Arrays] = field(default_factory=dict)
    seen: int = 0

    def offer(self, feed: Arrays, most: int, chance: random.Random) -> None:
        self.seen += 1
        place = len(self.feeds) if len(self.feeds) < most else chance.randrange(self.seen)
        if place >= most or (digest := digest_of(feed)) in self.feeds:
            return
        if place < len(self.feeds):
            del self.feeds[list(self.feeds)[place]]
        self.feeds[digest] = {name: array.copy() for name, array in feed.items()}  # The program may reuse its own.

    def spread(self) -> list[Arrays]:
        """The one of middle size, the largest, the smallest, and the rest."""
        feeds = sorted(self.feeds.values(), key=lambda feed: sum(array.size for array in feed.values()))
        places = dict.fromkeys([len(feeds) // 2, len(feeds) - 1, *range(len(feeds))])
        return [feeds[place] for place in places]


class Recorder:
    def __init__(self, most: int) -> None:
        self.most = most
        self.samples: dict[tuple[str, tuple[str, ...]], dict[Hashable, Sample]] = {}
        self.missed: dict[str, str] = {}
        self.chance = random.Random(0)
        self.lock = threading.Lock()

    def note(self, session: Any, feed: Mapping[str, Any] | None) -> None:
        """`feed` is None if it lies in buffers that cannot be read."""
        path = os.path.abspath(session._model_path or f"model{hash(session._model_bytes) % 10**8}.onnx")
        try:
            if feed is None:
                raise InputError("they are bound to buffers; turn I/O binding off while you record")
            arrays = {
                name: plain_array(name, x.numpy() if hasattr(x, "numpy") else x) for name, x in sorted(feed.items())
            }
        except (InputError, ValueError, RuntimeError) as cause:
            self.missed[path] = str(cause)
            return
        with self.lock:
            kinds = self.samples.setdefault((path, tuple(arrays)), {})
            if (kind := kind_of(arrays)) in kinds or len(kinds) < MOST_KINDS:
                kinds.setdefault(kind, Sample()).offer(arrays, self.most, self.chance)

    def save(self, folder: Path) -> None:
        """The commonest kind goes first, since a model is tuned for its first workload most."""
        paths = {Path(path) for path, _ in self.samples}
        for (file, _), kinds in self.samples.items():
            own = folder / short_name(Path(file), paths)
            own.mkdir(exist_ok=True)
            spreads = [sample.spread() for sample in sorted(kinds.values(), key=lambda sample: -sample.seen)]
            feeds = [spread[turn] for turn in range(self.most) for spread in spreads if turn < len(spread)]
            free = itertools.filterfalse(Path.exists, (own / f"{number}.npz" for number in itertools.count()))
            for feed, target in zip(feeds[: self.most], free, strict=False):
                save_feed(feed, target)
        for file, cause in self.missed.items():
            warnings.warn(f"inputs of {file} were not recorded: {cause}", stacklevel=1)
        if not self.samples and not self.missed:
            warnings.warn("no ONNX Runtime session ran, so nothing was recorded", stacklevel=1)


@contextlib.contextmanager
def watching(owner: type, method: str, note: Callable[..., None]) -> Iterator[None]:
    """Pass the arguments of each call that succeeds to `note`."""
    original, own = getattr(owner, method), vars(owner).get(method)

    @functools.wraps(original)
    def watched(*arguments: Any, **keywords: Any) -> Any:
        result = original(*arguments, **keywords)
        note(*arguments, **keywords)
        return result

    setattr(owner, method, watched)
    try:
        yield
    finally:
        setattr(owner, method, own) if own else delattr(owner, method)


@contextlib.contextmanager
def record(folder: StrPath, *, most: int = 7) -> Iterator[None]:
    """Save real inputs of every ONNX Runtime session that runs in the `with` block, for the option `inputs`.

        with equigraph.record("feeds"):
            pipeline("speech.wav")
        equigraph.optimize("whisper", "whisper-fast", inputs="feeds")

    Each model gets a folder with at most `most` varied inputs, as .npz files. Files that are there already stay.
    """
    onnxruntime = importlib.import_module("onnxruntime")  # The package does not depend on it.
    if most < 1:
        raise InputError(f"most is a number of inputs, and so at least 1, not {most}")
    Path(folder).mkdir(parents=True, exist_ok=True)
    recorder = Recorder(most)

    def plain(session: Any, output_names: object, input_feed: Mapping[str, Any], *_: Any, **__: Any) -> None:
        recorder.note(session, input_feed)

    def wrapped(
        session: Any, output_names: object, input_dict_ort_values: Mapping[str, Any], *_: Any, **__: Any
    ) -> None:
        recorder.note(session, input_dict_ort_values)

    notes: dict[str, Callable[..., None]] = {"run": plain, "run_async": plain, "run_with_ort_values": wrapped}
    notes["run_with_iobinding"] = lambda session, *_, **__: recorder.note(session, None)
    with contextlib.ExitStack() as stack:
        stack.callback(recorder.save, Path(folder).absolute())
        for method, note in notes.items():
            stack.enter_context(watching(onnxruntime.InferenceSession, method, note))
        yield
