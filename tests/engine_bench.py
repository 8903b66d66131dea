"""An engine on the compiled simulator, with a main memory full of noise."""

from dataclasses import replace

import numpy as np
from support import engine_of, finishing, operands

from systolic.backends.engine import EngineDriver
from systolic.backends.simulation import Simulation
from systolic.backends.surroundings import Surroundings
from systolic.compiler.blocking import best_blocking
from systolic.compiler.job import Job
from systolic.compiler.product import Product, compile_product, matrices, plain_strides
from systolic.hdl.engine.instructions import Buffer
from systolic.hdl.engine.registers import Error
from systolic.hdl.integers import INT8
from systolic.sim.compiled import compiled
from systolic.sim.golden import Finish, finished_product
from systolic.sim.integers import to_bytes
from systolic.sim.machine import Machine

MEMORY_BYTES = 2**18


def engine_with(array=(), shell=(), **options):
    """An engine of these options, with fields of its array and its shell that have no option."""
    design = engine_of(**{"max_k": 255, "bandwidth": 8} | options)
    return replace(design, **dict(array), shell=replace(design.shell, **dict(shell)))


# Their memories are so small that modest products are cut up in every way.
SMALL = {
    f"{layout}-{dataflow}": engine_with(dataflow=dataflow, shell={"sum_rows": 16}, **options)
    for layout, options in [
        ("split", {"size": "4x3", "scratchpad": 800}),
        ("pooled", {"size": 4, "scratchpad": 900}),
    ]
    for dataflow in ("os", "ws")
}


class Bench:
    """Matrices lie at odd addresses. `expected` is what `memory` must hold after the jobs."""

    def __init__(self, design, seed=0, *, latency=0, pauses=0, machine=None):
        self.design, self.rng = design, np.random.default_rng(seed)
        self.memory = np.frombuffer(self.rng.bytes(MEMORY_BYTES), np.uint8).copy()
        self.expected, self._before = self.memory.copy(), self.memory.copy()
        self._free = int(self.rng.integers(4096))
        self.machine = machine or Machine(compiled(design))
        self.machine.attach(self.memory, design.shell.bus_bytes, latency)
        pausing = Surroundings(input_gaps=pauses, output_stalls=pauses, seed=seed)
        pausing.pause(self.machine, "r", "w")
        self.engine = EngineDriver(Simulation(self.machine, design))

    def place(self, raw, *, gap=0, is_result=False):
        """Store a matrix that has its elements' bytes on its last axis. Returns its addresses."""
        rows = raw.reshape(len(raw), -1)
        start, stride = self._free, rows.shape[1] + gap
        places = start + stride * np.arange(len(rows))[:, None] + np.arange(rows.shape[1])
        for memory in [self.expected] if is_result else [self.expected, self._before, self.memory]:
            memory[places] = rows
        area = range(start, int(places[-1, -1]) + 1)
        self._free = area.stop + int(self.rng.integers(9))
        return area

    def job(self, m, k, n, *, a=None, b=None, serial=False, gaps=5, **finishing):
        """A product with up to `gaps` bytes between rows. No zero point is folded into a bias."""
        design, finish = self.design, Finish(**finishing)
        drawn = operands(design, m, k, n, self.rng)
        a, b = drawn[0] if a is None else a, drawn[1] if b is None else b
        has_bias, has_scale = finish.bias is not None, finish.scale is not None
        zeros = {name: getattr(finish, name) for name in ("a_zero", "b_zero", "c_zero")}
        modes = {"bias": has_bias, "requantize": has_scale, "relu": finish.relu, "serial": serial}
        product = Product(m=m, k=k, n=n, **zeros, **modes)
        raw = {
            Buffer.A: to_bytes(a, design.a),
            Buffer.B: to_bytes(b, design.b),
            Buffer.C: to_bytes(
                finished_product(a, b, finish), INT8 if has_scale else design.result
            ),
        }
        if has_bias:
            raw[Buffer.BIAS] = to_bytes(finish.bias[None], design.result)
        if has_scale:
            raw[Buffer.SCALE] = finish.scale.astype("<f4").view(np.uint8)[None]

        blocking = best_blocking(design, m, k, n)
        held, strides, buffers = matrices(design, product, blocking), {}, {}
        for buffer, matrix in held.items():
            gap = int(self.rng.integers(gaps + 1))
            strides[buffer] = plain_strides(matrix, gap and plain_strides(matrix).row + gap)
            if buffer in raw:
                buffers[buffer] = self.place(raw[buffer], gap=gap, is_result=buffer is Buffer.C)
        program = compile_product(design, product, blocking, strides)
        return Job(program, product, blocking, held, strides, buffers, self.memory)

    def finishing(self, n):
        return finishing(self.design, n, self.rng)

    def ends_within(self, cycles):
        self.machine.run(cycles)
        return bool(self.machine.port("irq"))

    def wait(self, cycles=10**7):
        """Wait for the job to end. Returns its error, and clears it."""
        assert self.ends_within(cycles), "the engine has hung"
        assert self.engine.read("status") == 0
        error = Error(self.engine.read("error"))
        self.engine.write("error", 0)
        return error

    def run(self, job):
        self.engine.send(job.writes)
        return self.wait()

    def assert_memory_is_right(self):
        wrong = np.flatnonzero(self.memory != self.expected)
        assert not wrong.size, f"{wrong.size} bytes are wrong, from {wrong[0]}"

    def check(self, job):
        assert self.run(job) is Error.NONE
        self.assert_memory_is_right()

    def assert_only_changed(self, area):
        """The area is then restored, so that nothing in it can pass for a later job's result."""
        self.memory[area.start : area.stop] = self._before[area.start : area.stop]
        changed = np.flatnonzero(self.memory != self._before)
        assert not changed.size, f"{changed.size} bytes have changed, from {changed[0]}"
