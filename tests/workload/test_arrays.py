"""Arrays as people save them."""

import numpy as np
import pytest
from conftest import STATIC
from test_accuracy import save

# The result's shape shows the values that were read.
SHAPED = "({0}[2] s) => (float[?,?] y) {{ t = Cast<to = 7>(s)  y = ConstantOfShape(t) }}"


def is_read_as(equigraph, tmp_path, element, expected):
    save(tmp_path / "a.onnx", SHAPED.format(element))
    save(tmp_path / "b.onnx", f"({element}[2] s) => (float[?,?] y) {{ y = ConstantOfShape(t) }}", t=np.array(expected))
    return equigraph("compare", "a.onnx", "b.onnx", "--inputs", "s:s.npy").stderr


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize(
    ("dtype", "element"), [("<f4", "float"), (">f4", "float"), (">i8", "int64"), (">u2", "uint16")]
)
def test_every_version_and_byte_order_is_read(equigraph, tmp_path, version, dtype, element):
    with (tmp_path / "s.npy").open("wb") as file:
        np.lib.format.write_array(file, np.array([3, 300], dtype), version)
    assert "converted" not in is_read_as(equigraph, tmp_path, element, [3, 300])


@pytest.mark.parametrize(("dtype", "element"), [("f8", "float"), (">f8", "float16"), ("i8", "int32"), ("i8", "float")])
def test_numpys_default_types_are_converted_with_a_note(equigraph, tmp_path, dtype, element):
    np.save(tmp_path / "s.npy", np.array([3, 300], dtype))
    assert "given for 's' was converted" in is_read_as(equigraph, tmp_path, element, [3, 300])


@pytest.mark.parametrize(
    ("values", "element", "cause"),
    [
        ([1, 2**31], "int32", "2147483648"),
        ([1, -1], "uint8", "-1"),
        ([1, 1e39], "float", "1e+39"),
        ([1, 2.5], "int32", "is float64[2]"),
    ],
)
def test_a_value_that_would_change_is_refused(equigraph, tmp_path, values, element, cause):
    np.save(tmp_path / "s.npy", np.array(values))
    save(tmp_path / "m.onnx", SHAPED.format(element))
    assert cause in equigraph("optimize", "m.onnx", "out", *STATIC, "--inputs", "s:s.npy", code=2).stderr
