"""Reports say what they leave to the host, and what they assume."""

import csv

import numpy as np
import onnx
import pytest
from networks.onnx_models import MODELS, SMALL, saved

import systolic
from systolic import InputError

MS = "com.microsoft."
# Each has the shapes of the node's float inputs, and its multiplies, worked out from the operator.
NODES = {
    "y = MatMul(a, b)": ([(2, 3, 4), (4, 5)], 6 * 4 * 5),
    "y = MatMul(b, a)": ([(2, 3, 4), (3,)], 2 * 3 * 4),
    "y = Gemm<transA = 1, transB = 1>(a, b)": ([(4, 3), (5, 4)], 3 * 4 * 5),
    f'y = {MS}FusedGemm<activation = "Relu">(a, b)': ([(3, 4), (4, 5)], 3 * 4 * 5),
    f"y = {MS}FusedMatMul<transA = 1>(a, b)": ([(2, 4, 3), (4, 5)], 6 * 4 * 5),
    f"y = {MS}FusedMatMul<transA = 1, transBatchA = 1>(a, b)": ([(4, 2, 3), (2, 4, 5)], 120),
    f"w = Cast<to = 2>(b)  y = {MS}MatMulNBits<K=32, N=5, bits=4, block_size=16>(a, w, c)": (
        [(3, 32), (5, 2, 8), (5, 2)],
        3 * 32 * 5,
    ),
    f"w = Cast<to = 3>(b)  y = {MS}DynamicQuantizeMatMul(a, w, c)": ([(3, 4), (4, 5), (1,)], 60),
    "y = Conv<group = 2>(a, b)": ([(1, 4, 5, 5), (6, 2, 3, 3)], 9 * 18 * 6),
    f'y = {MS}FusedConv<activation = "Relu">(a, b)': ([(1, 2, 5, 5), (6, 2, 3, 3)], 9 * 18 * 6),
    "y = ConvTranspose<strides = [2, 2]>(a, b)": ([(1, 2, 5, 5), (2, 6, 3, 3)], 25 * 2 * 54),
    'y = Einsum<equation = "bik,bjk->bij">(a, b)': ([(2, 3, 4), (2, 5, 4)], 2 * 3 * 4 * 5),
    'y = Einsum<equation = "...ik, ...kj">(a, b)': ([(2, 3, 4), (2, 4, 5)], 2 * 3 * 4 * 5),
    'y = Einsum<equation = "ij->ji">(a)': ([(3, 4)], 0),
    "y = RNN<hidden_size = 5>(a, b, c)": ([(7, 2, 3), (1, 5, 3), (1, 5, 5)], 14 * 8 * 5),
    "y = GRU<hidden_size = 5>(a, b, c)": ([(7, 2, 3), (1, 15, 3), (1, 15, 5)], 14 * 8 * 15),
    'all, y = LSTM<hidden_size = 5, direction = "bidirectional">(a, b, c)': (
        [(7, 2, 3), (2, 20, 3), (2, 20, 5)],
        2 * 14 * 8 * 20,
    ),
    # There are 2 heads, 3 queries and 5 keys. A key has 4 elements, and a value has 6.
    "y = Attention(a, b, c)": ([(1, 2, 3, 4), (1, 2, 5, 4), (1, 2, 5, 6)], 2 * 3 * 5 * (4 + 6)),
    f"y = {MS}MultiHeadAttention<num_heads = 2>(a, b, c)": (
        [(1, 3, 8), (1, 5, 8), (1, 5, 12)],
        2 * 3 * 5 * (4 + 6),
    ),
    f"y = {MS}Attention<num_heads = 2>(a, b, c)": (
        [(1, 3, 8), (8, 24), (24,)],
        3 * 8 * 24 + 2 * 3 * 3 * (4 + 4),
    ),
    f"w = Cast<to = 3>(b)  q = Cast<to = 2>(a)  y = {MS}QAttention<num_heads = 2>(q, w, c, d, d)": (
        [(1, 3, 8), (8, 24), (24,), (1,)],
        3 * 8 * 24 + 2 * 3 * 3 * (4 + 4),
    ),
    "last = Constant<value = int32[1] {2}>()  total = Constant<value = int32 {3}>()"
    f"  y, k, v = {MS}GroupQueryAttention<num_heads = 2, kv_num_heads = 1>"
    '(a, b, c, "", "", last, total)': ([(1, 3, 16), (1, 3, 8), (1, 3, 8)], 2 * 3 * 3 * (8 + 8)),
    "y = ai.onnx.ml.LinearRegressor<coefficients = [1.0, 2.0]>(a)": ([(3, 2)], 6),
}
BRANCH = "g () => (float[] t) { t = MatMul(a, a) }"
UNKNOWN = {
    'y = Einsum<equation = "ij,jk,kl->il">(a, a, a)': {"Einsum": 1},
    f"y = {MS}CDist(a, a)": {"CDist": 1},
    f"c = Cast<to = 9>(x)  y = If(c) <then_branch = {BRANCH}, else_branch = {BRANCH}>": {
        "MatMul": 2
    },
}


def beside_one_multiply(folder, nodes, shapes):
    graph = f"""g (int8[1, 1] x) => (int32[1, 1] other, float[] y) {{
        other = MatMulInteger(x, x)  {nodes} }}"""
    arrays = {name: np.ones(shape, np.float32) for name, shape in zip("abcd", shapes, strict=False)}
    return saved(folder, graph, opset=23, **arrays)


@pytest.mark.parametrize("nodes", NODES)
def test_the_count_for_each_kind_of_operator(tmp_path, nodes):
    shapes, macs = NODES[nodes]
    path = beside_one_multiply(tmp_path, nodes, shapes)
    for report in systolic.estimate(path), systolic.infer(path, [[1]], **SMALL).report:
        assert (report["host_macs"], report["host_uncounted"]) == (macs, {})


@pytest.mark.parametrize("nodes", UNKNOWN)
def test_a_count_that_cannot_be_known_is_named(tmp_path, nodes, cli):
    path = beside_one_multiply(tmp_path, nodes, [(2, 2)])
    assert systolic.infer(path, [[1]], **SMALL).report["host_uncounted"] == UNKNOWN[nodes]
    ((kind, count),) = UNKNOWN[nodes].items()
    assert f"host: an unknown number in {count} {kind}" in cli("estimate", path).stdout


def test_the_share_is_beside_every_total(tmp_path, cli):
    path = beside_one_multiply(tmp_path, "y = MatMul(a, b)", [(1, 3), (3, 1)])
    np.save(tmp_path / "x.npy", [[1]])
    for command, *rest in ["estimate"], ["infer", "x.npy"], ["sweep", "--plot", "front.svg"]:
        lines = cli(command, path, *rest, "--size", 4, "--csv", "table.csv").stdout.splitlines()
        assert lines[1] == "Multiplies left to the host: 3 (75.0% of all)."
        *_, total = csv.DictReader((tmp_path / "table.csv").read_text().splitlines())
        assert (total["macs"], total["host_macs"]) == ("1", "3")
    assert "75.0% of all" in (tmp_path / "front.svg").read_text()


def test_a_shape_and_a_topology_leave_nothing_to_the_host(tmp_path):
    (topology := tmp_path / "net.csv").write_text("Layer,M,N,K\nfc,2,3,4")
    for source in "8", topology:
        for report in systolic.estimate(source), systolic.sweep(source):
            assert (report["host_macs"], report["host_uncounted"], report["assumed"]) == (0, {}, [])


def test_a_size_that_depends_on_the_data(cli):
    path, inputs = MODELS / "selected_rows.onnx", MODELS / "selected_rows.npz"
    for command in "estimate", "sweep":
        assert "Assumed: the size of expert may depend on the data" in cli(command, path).stdout
    total = systolic.infer(path, inputs, **SMALL).report["total"]
    report = systolic.sweep(path, inputs=inputs, size=4)
    assert total["cycles"] > total["macs"] / 16 and not report["assumed"]
    assert all(report["points"][0][key] == total[key] for key in ("macs", "cycles"))


@pytest.mark.parametrize(
    ("nodes", "is_unknown"),
    [
        ("s = Shape(x)  a = Reshape(x, s)", False),
        ("s = Shape(x)  t = Add(s, n)  a = Reshape(x, t)", True),
        ("i = NonZero(n)  j = Squeeze(i, zero)  a = Gather(x, j)", True),
        ("a = Gather(x, n)", False),
    ],
)
def test_sizes_are_followed_through_the_graph(tmp_path, nodes, is_unknown):
    graph = f"""g (int8[2, 2] x, int64[2] n) => (int32[] first, int32[] y) {{
        [fixed] first = MatMulInteger(x, x)  {nodes}  [open] y = MatMulInteger(a, x) }}"""
    assumed = systolic.estimate(saved(tmp_path, graph, zero=[0]))["assumed"]
    assert [x.partition(" may")[0] for x in assumed] == ["the size of open"] * is_unknown


def test_an_estimate_needs_no_weights(tmp_path):
    assert systolic.estimate(MODELS / "no_weights_file.onnx")["total"]["macs"] == 24
    graph = """g (float[2, 64] x) => (float[] y) {
        q = QuantizeLinear(x, s)  a = DequantizeLinear(q, s)  b = DequantizeLinear(w, s)
        t = MatMul(a, b)  r = Reshape(t, shape)  y = MatMul(r, v) }"""
    weights = {"w": np.ones((64, 32), np.int8), "v": np.ones((16, 99), np.float32)}
    path = saved(tmp_path, graph, s=np.float32(1), shape=[4, 16], **weights)
    whole, x, model = systolic.estimate(path), np.ones((2, 64)), onnx.load(path)
    constant = onnx.helper.make_node("Constant", [], ["v"], value=model.graph.initializer.pop())
    model.graph.node.insert(0, constant)
    onnx.save(
        model, path, save_as_external_data=True, location="weights.bin", convert_attribute=True
    )
    assert systolic.infer(path, x, **SMALL).outputs["y"].tolist() == [[64 * 16] * 99] * 4
    (tmp_path / "weights.bin").unlink()
    assert systolic.estimate(path) == whole and whole["host_macs"] == 4 * 16 * 99
    with pytest.raises(InputError, match=r"keeps its weights in .*weights.bin, which is missing"):
        systolic.infer(path, x, **SMALL)
