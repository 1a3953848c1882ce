"""ONNX files: where their weights lie, and what is said of those that cannot be lowered."""

import json

import numpy as np
import onnx
import pytest
from onnx_harness import check, floats, parse, save

import pumice as package

CALLS = [(floats(2, 16),)]


def linear():
    text = 'g (float[n, 16] x) => (float[n, 8] y) { ["/head/fc/MatMul"] y = MatMul(x, w) }'
    return parse(text, w=floats(16, 8))


def with_external_weights(folder, location="weights.bin", **entries):
    folder.mkdir(exist_ok=True)
    model = linear()
    (weight,) = model.graph.initializer
    (folder / "weights.bin").write_bytes(b"pad" + weight.raw_data)
    weight.ClearField("raw_data")
    weight.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": "3", **entries}.items():
        weight.external_data.add(key=key, value=value)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_external_weights(pumice):
    path = with_external_weights(pumice.folder / "model")
    (result,) = pumice.run(pumice.lower(path).program, CALLS)
    np.testing.assert_allclose(result["output_0"], CALLS[0][0] @ floats(16, 8), atol=1e-5)


@pytest.mark.parametrize("flag", ["-o", "--report"])
def test_no_output_replaces_external_weights(pumice, flag):
    path = with_external_weights(pumice.folder)
    before = (pumice.folder / "weights.bin").read_bytes()
    assert "would replace" in pumice("lower", path, flag, "weights.bin", status=2).stderr
    assert (pumice.folder / "weights.bin").read_bytes() == before


def test_a_hub_cache_may_link_both_files(pumice):
    with_external_weights(pumice.folder / "blobs")
    (pumice.folder / "snapshot").mkdir()
    for name in "model.onnx", "weights.bin":
        (pumice.folder / "snapshot" / name).symlink_to(f"../blobs/{name}")
    pumice("lower", "snapshot/model.onnx", "--cpu-only")


@pytest.mark.parametrize("location", ["../other/weights.bin", "absolute", "link"])
def test_external_weights_stay_in_the_folder(pumice, location):
    outside = with_external_weights(pumice.folder / "other").with_name("weights.bin")
    location = str(outside) if location == "absolute" else location
    path = with_external_weights(pumice.folder / "model", location)
    path.with_name("link").symlink_to(outside)
    assert "does not lie within the model's folder" in pumice("lower", path, status=1).stderr


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "absent.bin"}, "absent.bin cannot be read"),
        ({"offset": "4"}, "'weights.bin' ends after 515 bytes"),
        ({"offset": "-1"}, "the offset of the tensor 'w'"),
        ({"length": "8"}, "'w' holds 8 bytes"),
    ],
)
def test_bad_external_weights_are_named(pumice, entries, message):
    path = with_external_weights(pumice.folder, **entries)
    assert message in pumice("lower", path, status=1).stderr


@pytest.mark.parametrize("length", [0, 1, 40, -20])
def test_a_truncated_file_is_named(pumice, length):
    (pumice.folder / "cut.onnx").write_bytes(linear().SerializeToString()[:length])
    assert "cut.onnx: it" in pumice("lower", "cut.onnx", status=1).stderr


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Add(x, z)", "node 'y' (Add): nothing defines 'z'"),
        ("y = Add(x, z) z = Neg(y)", "cycle"),
        ("y = Relu<alpha = 1.0>(x)", "node 'y' (Relu) is not valid"),
        ("y = Softmax<axis = 4>(x)", "node 'y' (Softmax): axis 4"),
        ("y = local.F(x)", "without end"),
    ],
)
def test_an_invalid_graph_is_named(pumice, body, message):
    function = '<domain: "local", opset_import: ["local": 1]> F (a) => (b) { b = local.F(a) }'
    model = parse(f"g (float[3] x) => (float[3] y) {{ {body} }} {function}")
    assert message in pumice("lower", save(pumice, model), status=1).stderr


@pytest.mark.parametrize("call", ["ConstantOfShape(s)", "Reshape(x, s)", "Tile(x, s)", "Pad(x, s)"])
def test_a_list_for_more_axes_than_a_tensor_has_is_refused_unread(pumice, call):
    model = parse(f"g (float[3] x, int64[10, 4000] s) => (y) {{ y = {call} }}")
    assert "a list of 40000 numbers" in pumice("lower", save(pumice, model), status=3).stderr


def test_a_split_takes_more_sizes_than_a_tensor_has_axes(pumice):
    parts = ", ".join(f"y{part}" for part in range(40))
    text = f"g (float[80] x) => (y0, y39) {{ {parts} = Split(x, sizes) }}"
    check(pumice, parse(text, sizes=np.array([1, 3] * 20)), [(floats(80),)])


@pytest.mark.parametrize(
    "splitting",
    [
        ", ".join(f"y{part}" for part in range(1200)) + " = Split(x, sizes)",
        "all = SplitToSequence(x, sizes) y1 = SequenceAt(all, one) y1199 = SequenceAt(all, last)",
    ],
    ids=["Split", "SplitToSequence"],
)
def test_a_split_takes_many_sizes_from_a_call(pumice, splitting):
    """Summed for each part, the sizes would pass the limit on nodes."""
    text = f"g (float[2400] x, int64[1200] sizes) => (y1, y1199) {{ {splitting} }}"
    model = parse(text, one=np.array(1), last=np.array(1199))
    x, uneven = floats(2400), np.array([0, 3, 1, 4] * 300)
    program = check(pumice, model, [(x, uneven), (x, np.full(1200, 2))]).program
    assert "must add up" in pumice.refusal(program, (x, np.ones_like(uneven)))


def test_an_empty_list_splits_a_length_from_the_data_evenly(pumice):
    parts = ", ".join(f"y{part}" for part in range(20))
    body = f"kept = Compress(x, mask) {parts} = Split(kept, sizes)"
    text = f"g (float[80] x, bool[80] mask) => (y0, y19) {{ {body} }}"
    model = parse(text, opset=13, sizes=np.zeros(0, np.int64))
    check(pumice, model, [(floats(80), np.arange(80) % 2 == 0)])


def test_a_table_of_sizes_splits_nothing(pumice):
    model = parse("g (float[3] x, int64[32, 48] s) => (y) { y = SplitToSequence(x, s) }")
    assert "neither a number nor a list" in pumice("lower", save(pumice, model), status=1).stderr


def test_a_newer_opset_is_refused(pumice):
    model = parse("g (float[3] x) => (float[3] y) { y = Neg(x) }", opset=99)
    assert "opset 99" in pumice("lower", save(pumice, model), status=3).stderr


def test_every_unsupported_node_is_listed(pumice):
    model = parse(
        """g (float[3] x, bool c, int64[1] axes) => (y, z) {
          [first] a = local.Mystery(x)
          [between] b = Neg(a)
          [second] d = local.Enigma(b)
          [dead] unused = local.Riddle(x)
          y = If(c) <
            then_branch = t () => (r) { [inner] r = local.Puzzle(d) },
            else_branch = e () => (r) { r = Neg(d) }
          >
          [varying] z = Unsqueeze(x, axes)
        }"""
    )
    message = pumice("lower", path := save(pumice, model), status=3).stderr
    report = json.loads(pumice("explain", path, "--format", "json", status=(0, 3)).stdout)
    refused = [node["name"] for node in report["nodes"] if node["placement"] == "unsupported"]
    assert refused == ["first", "second", "inner", "varying"]
    assert all(f"{name} (" in message for name in refused)


def test_flags_and_reports_use_the_names_of_the_file(pumice):
    for flags in ("--cpu-module", "head.fc"), ("--cpu-op", "MatMul"):
        node = check(pumice, linear(), CALLS, *flags).report.node("/head/fc/MatMul")
        assert (node["op"], node["placement"]) == ("MatMul", "cpu")
    pumice("verify", "model.onnx")


def test_python_lowers_a_path(pumice):
    program = package.lower(save(pumice, linear()), bounds={"x:0": 4})
    np.testing.assert_allclose(program(x=floats(2, 16)), floats(2, 16) @ floats(16, 8), atol=1e-5)


def test_the_listing_has_onnx_operators(pumice):
    assert "spatial axes" in pumice("ops", "Conv").stdout
    assert "com.microsoft.MatMulNBits" in pumice("ops").stdout
