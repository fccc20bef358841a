"""The library works on files. This writes what the caller has in memory to a temporary folder."""

import os
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import ArrayLike

from equigraph._core import Error, InputError
from equigraph._options import Feed, StrPath

Model = StrPath | onnx.ModelProto

# A protobuf ends at 2 GiB, so weights that come near that go in a file of their own.
LARGE_WEIGHTS = 3 << 29


def plain_array(name: str, values: ArrayLike) -> np.ndarray:
    """The values as numbers, booleans or strings of a fixed width, which the library reads."""
    array = np.asarray(values)
    # ONNX Runtime and pandas keep strings as objects, and NumPy 2 has strings of any width.
    if array.dtype.kind in "OT" and all(isinstance(item, str | bytes) for item in array.flat):
        texts = [item.encode() if isinstance(item, str) else item for item in array.flat]
        array = np.array(texts, bytes).reshape(array.shape)
    if array.dtype.kind not in "biufSU":
        raise InputError(f"the array for {name!r} holds {array.dtype}; pass such inputs in a test-data folder")
    return array


def save_feed(feed: Feed, file: Path) -> None:
    """`numpy.savez` would take an input called `file` for its own argument."""
    with zipfile.ZipFile(file, "w") as archive:
        for key, values in feed.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, plain_array(key, values))


class Scratch:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def model(self, model: Model, name: str) -> StrPath:
        """A file that holds the model, which is left as it is."""
        if isinstance(model, str | os.PathLike):
            if not os.fspath(model):
                raise InputError("a model's path is empty")
            return model
        if not isinstance(model, onnx.ModelProto):
            raise TypeError(f"a model is a path or an onnx.ModelProto, not {type(model).__name__}")
        for weight in model.graph.initializer:
            if onnx.external_data_helper.uses_external_data(weight):
                raise InputError(f"the weight {weight.name!r} was not loaded from its file; pass the model's path")
        file = self.folder / f"{name}.onnx"
        if sum(len(weight.raw_data) for weight in model.graph.initializer) < LARGE_WEIGHTS:
            onnx.save(model, file)
        else:
            copy = onnx.ModelProto()  # Saving takes the weights out of the model.
            copy.CopyFrom(model)
            onnx.save(copy, file, save_as_external_data=True, location=f"{name}.data")
        return file

    def feed(self, feed: Feed, name: str) -> str:
        """An .npz file of these arrays."""
        file = self.folder / f"{name}.npz"
        save_feed(feed, file)
        return str(file)

    def hide(self, text: str) -> str:
        """The text without this folder's name, which would mean nothing to the caller."""
        return text.replace(f"{self.folder}/", "")


@contextmanager
def scratch_folder() -> Iterator[Scratch]:
    with tempfile.TemporaryDirectory(prefix="equigraph-") as folder:
        scratch = Scratch(Path(folder))
        try:
            yield scratch
        except Error as error:
            error.args = (scratch.hide(str(error)),)
            raise
