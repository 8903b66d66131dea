"""ONNX models, against ONNX's own tests and onnxruntime."""

import json
import warnings
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from networks.onnx_models import SMALL, by_onnxruntime, saved
from onnx.backend.test.loader import load_model_tests
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic, quantize_static

import systolic
from systolic import InputError

RNG = np.random.default_rng(0)
GRAPH = """
<ir_version: 9, opset_import: ["" : 19]>
net (float[batch, 4, 9, width] x) => (float[batch, 2, 3] y) {
    [first] c = Conv<pads = [1, 0, 2, 1], strides = [2, 1], dilations = [1, 2],
        group = 2>(x, w0, b0)
    r = Relu(c)
    [second] d = Conv<auto_pad = "SAME_LOWER", strides = [2, 2], group = 6>(r, w1)
    p = GlobalAveragePool(d)
    f = Flatten(p)
    [third] g = Gemm<transB = 1>(f, w2, b2)
    s = Reshape(g, shape)
    [fourth] y = MatMul(s, w3)
}"""
WEIGHTS = {
    "w0": (6, 2, 3, 2),
    "b0": (6,),
    "w1": (6, 1, 2, 3),
    "w2": (10, 6),
    "b2": (10,),
    "w3": (5, 3),
}
X = {"x": RNG.normal(size=(3, 4, 9, 8)).astype(np.float32)}


@pytest.fixture(scope="module")
def floats(tmp_path_factory):
    model = onnx.parser.parse_model(GRAPH)
    arrays = {name: RNG.normal(size=shape).astype(np.float32) for name, shape in WEIGHTS.items()}
    arrays["shape"] = np.array([-1, 2, 5])
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(x, name) for name, x in arrays.items()
    )
    onnx.save(model, path := tmp_path_factory.mktemp("models") / "floats.onnx")
    return path


def test_onnxs_own_node_tests(tmp_path):
    kinds = {"MatMulInteger", "QLinearMatMul", "ConvInteger", "QLinearConv"}
    with warnings.catch_warnings(action="ignore"):
        cases = [x for x in load_model_tests(kind="node") if x.model.graph.node[0].op_type in kinds]
    assert len(cases) >= 12
    for case in cases:
        onnx.save(case.model, tmp_path / "case.onnx")
        ((inputs, (expected,)),) = case.data_sets
        names = [port.name for port in case.model.graph.input]
        (found,) = systolic.infer(
            tmp_path / "case.onnx", dict(zip(names, inputs, strict=True)), **SMALL
        ).outputs.values()
        assert found.dtype == expected.dtype and np.array_equal(found, expected), case.name


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
@pytest.mark.parametrize(
    ("per_channel", "kind"), [(False, QuantType.QInt8), (True, QuantType.QUInt8)]
)
def test_what_the_static_quantiser_writes(floats, tmp_path, form, per_channel, kind):
    batches, path = iter([X]), tmp_path / "int8.onnx"
    reader = SimpleNamespace(get_next=lambda: next(batches, None))
    quantize_static(
        floats,
        path,
        reader,
        form,
        per_channel=per_channel,
        activation_type=kind,
        weight_type=kind,
        reduce_range=True,
    )
    run = systolic.infer(path, X, **SMALL)
    assert np.array_equal(run.outputs["y"], by_onnxruntime(path, X))
    shapes = [(x["count"], x["m"], x["k"], x["n"]) for x in run.report["layers"]]
    assert shapes == [(2, 105, 12, 3), (6, 36, 6, 1), (1, 3, 6, 10), (1, 6, 5, 3)]
    assert (
        not {"Conv", "Gemm", "MatMul"} & run.report["host"].keys()
        and "Reshape" in run.report["host"]
    )


def test_a_later_layer_may_be_wider_and_of_another_sign(tmp_path):
    path = saved(
        tmp_path,
        """g (float[2, 2] x) => (float[2, 2] y) <float s = {1}, uint16 z = {40000},
            int8[2, 2] w = {-3, 2, 100, -128}> {
        q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)  b = DequantizeLinear(w, s)
        t = MatMul(a, b)  r = QuantizeLinear(t, s, z)  c = DequantizeLinear(r, s, z)
        y = MatMul(a, c) }""",
    )
    x = np.array([[9, -70], [31, 4]], np.float32)
    run = systolic.infer(path, {"x": x}, **SMALL)
    assert np.array_equal(run.outputs["y"], x @ x @ [[-3, 2], [100, -128]])
    assert run.report["design"] == systolic.estimate(path, size=4)["design"]


def test_the_command_and_the_estimate_agree(floats, tmp_path, cli):
    quantize_dynamic(floats, tmp_path / "int8.onnx", reduce_range=True)
    np.savez(tmp_path / "in.npz", X["x"][:1].astype(float))
    ran = cli("infer", "int8.onnx", "in.npz", "-o", "out.npz", "--size", 4, "--json")
    expected = by_onnxruntime(tmp_path / "int8.onnx", {"x": X["x"][:1]})
    assert np.array_equal(np.load(tmp_path / "out.npz")["y"], expected)
    simulated = json.loads(ran.stdout)["layers"]
    for model in tmp_path / "int8.onnx", floats:
        estimated = systolic.estimate(model, dims={"width": 8}, size=4)["layers"]
        for one, other in zip(simulated, estimated, strict=True):
            assert one["events"] == other["events"] and one["energy_pj"]["cells"] > 0
            assert one["cycles"] == other["cycles"]
    assert "give --dim width=SIZE" in cli("estimate", floats).stderr


@pytest.mark.parametrize(
    "options", [{}, {"scratchpad": 0}, {"dataflow": "cannon"}, {"board": "hx8k"}], ids=str
)
def test_zero_points_by_row_and_by_column_in_batches(tmp_path, options):
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 19]>
        g (uint8[2, 1, 3, 5] a, int8[4, 5, 6] b, uint8[3] az, int8[6] bz)
        => (int32[2, 4, 3, 6] file) {
            file = MatMulInteger(a, b, az, bz) }""")
    onnx.save(model, tmp_path / "m.onnx")
    a, az = RNG.integers(256, size=(2, 1, 3, 5)), RNG.integers(256, size=3)
    b, bz = RNG.integers(-128, 128, (4, 5, 6)), RNG.integers(-128, 128, 6)
    inputs = {"a": a, "b": b, "az": az, "bz": bz}
    systolic.infer(
        tmp_path / "m.onnx", inputs, output=tmp_path / "y.npz", dtype="int8", **SMALL, **options
    )
    assert np.array_equal(np.load(tmp_path / "y.npz")["file"], (a - az[:, None]) @ (b - bz))


def test_scales_whose_product_is_too_small_for_float16(tmp_path):
    path = saved(
        tmp_path,
        """g (int8[1, 4] x, int8[4, 1] w) => (float16[1, 1] y) <float16 s = {1024}> {
        a = DequantizeLinear(x, s)  b = DequantizeLinear(w, s)  y = MatMul(a, b) }""",
    )
    # Those bits are 2**-14.
    run = systolic.infer(path, {"x": [[64] * 4], "w": [[64]] * 4}, **SMALL)
    assert run.outputs["y"].tolist() == [[2**-14]]


def test_an_input_overrides_its_default(tmp_path):
    path = saved(
        tmp_path,
        """g (int8[1, 2] x, int8[2, 1] w) => (int32[1, 1] y) <int8[2, 1] w = {1, 1}> {
        y = MatMulInteger(x, w) }""",
    )
    for given, y in ({}, 7), ({"w": [[10], [100]]}, 430):
        assert systolic.infer(path, {"x": [[3, 4]]} | given, **SMALL).outputs["y"] == y


def test_scales_go_to_the_engine_only_along_columns(tmp_path):
    graph = """g (int8[2, 2] x) => (float[2, 2] y) <float one = {1}, float[2] s = {1, 2},
        int8[2] z = {0, 0}, float[2, 2] w = {2, 4, 6, 8}> {
        listed = Constant<value_floats = [1.0, 2.0]>()
        a = DequantizeLinear(x, one)  q = QuantizeLinear<axis = AXIS>(w, s, z)
        b = DequantizeLinear<axis = AXIS>(q, SCALE, z)  y = MatMul(a, b) }"""
    x = np.array([[1, 2], [3, 5]])
    path = saved(tmp_path, graph.replace("AXIS", "1").replace("SCALE", "s"))
    assert np.array_equal(
        systolic.infer(path, {"x": x}, **SMALL).outputs["y"], x @ [[2, 4], [6, 8]]
    )
    for scale in "s", "listed":
        path = saved(tmp_path, graph.replace("AXIS", "0").replace("SCALE", scale))
        with pytest.raises(InputError, match=r"only products that stay on the host \(1 MatMul\)"):
            systolic.infer(path, {"x": x}, **SMALL)


def test_an_estimate_names_the_products_that_it_leaves_out(floats, tmp_path):
    quantize_dynamic(floats, path := tmp_path / "part.onnx", op_types_to_quantize=["MatMul"])
    for report in (x(path, dims={"width": 8}, size=4) for x in (systolic.estimate, systolic.sweep)):
        assert report["not_modelled"] == ["products that stay on the host (2 Conv)"]


def test_mistakes(floats, tmp_path):
    with pytest.raises(InputError, match=r"16-bit integers. Quantise it: "):
        systolic.infer(floats, X)
    quantize_dynamic(floats, path := tmp_path / "int8.onnx")
    (cut := tmp_path / "cut.onnx").write_bytes(path.read_bytes()[:-300])
    np.savez(pickled := tmp_path / "pickled.npz", x=np.array([{}]))
    for model, inputs, message in [
        (cut, X, "cut.onnx is damaged"),
        (tmp_path / "none.onnx", X, "cannot read"),
        (path, {"y": 1, "z": 2}, "needs the input x, and was given y, z"),
        (path, {"x": X["x"][:, :3]}, r"has the shape \(3, 3, 9, 8\)"),
        (path, pickled, "holds pickled objects"),
    ]:
        with pytest.raises(InputError, match=message):
            systolic.infer(model, inputs, **SMALL)
