"""The sources keep to the layout that docs/architecture.md gives."""

import re
from collections import defaultdict

import pytest
from conftest import ROOT

SOURCES = {
    path.relative_to(ROOT).as_posix(): path.read_text()
    for folder in ("src", "include")
    for path in (ROOT / folder).rglob("*")
    if path.suffix in (".h", ".cpp")
}
INCLUDES = [(name, header) for name, text in SOURCES.items() for header in re.findall(r'#include [<"](.+)[>"]', text)]


def includers(pattern):
    return {name for name, header in INCLUDES if re.match(pattern, header)}


def test_a_folder_depends_only_on_those_before_it_in_the_table():
    table = re.findall(r"^\| (`.*?) \|", (ROOT / "docs" / "architecture.md").read_text(), re.MULTILINE)
    order = re.findall(r"`(\w+)`", " ".join(table))
    assert sorted(order) == sorted(path.name for path in (ROOT / "src").iterdir() if path.is_dir())
    for index, folder in enumerate(order):
        allowed = tuple(f"src/{later}/" for later in order[index:])
        users = {name for name, header in INCLUDES if header.startswith(f"{folder}/") and f"src/{header}" in SOURCES}
        assert [name for name in users if not name.startswith(allowed)] == [], folder


@pytest.mark.parametrize(
    ("header", "places"),
    [
        (r"onnx/(.*_pb|defs/.*|shape_inference/.*)\.h|google/", ["src/onnx/"]),
        ("onnxruntime", ["src/runtime/worker/"]),
        ("z3", ["src/verify/"]),
        ("sqlite3", ["src/target/cache.cpp"]),
        ("graphviz/", ["src/render/svg.cpp"]),
        ("CLI/", ["src/cli/"]),
        ("target/(cpu|cuda)/", ["src/target/", "src/driver/"]),
    ],
)
def test_formats_and_devices_stay_at_the_edges(header, places):
    assert includers(header)
    assert [name for name in includers(header) if not name.startswith(tuple(places))] == []


def test_public_headers_need_only_each_other_and_the_standard_library():
    headers = {header for name, header in INCLUDES if name.startswith("include/")}
    assert [header for header in headers if not re.fullmatch(r"\w+|equigraph/\w+\.h", header)] == []


def test_no_two_types_share_a_name():
    """The linker would merge their inline functions without a word."""
    places = defaultdict(list)
    for name, text in SOURCES.items():
        visible = re.sub(r"^namespace \{.*?^\}  // namespace$", "", text, flags=re.DOTALL | re.MULTILINE)
        namespace = re.findall(r"^namespace (\S+) \{", visible, re.MULTILINE)[:1]
        for type_name in re.findall(r"^(?:struct|class|enum class) (\w+)(?![\w:])[^;\n]*\{", visible, re.MULTILINE):
            places[*namespace, type_name].append(name)
    assert len(places) > 50
    assert {key: names for key, names in places.items() if len(names) > 1} == {}
