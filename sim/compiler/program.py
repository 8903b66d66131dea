"""Compiled machine code, and how it is stored and loaded. It needs no Amaranth."""

import ctypes
import hashlib
import json
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

from llvmlite import binding as llvm

from .layout import Arrangement, Layout, Role, Slot

_DIGEST_BYTES = 32


def host_cpu() -> tuple[str, str]:
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def host() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = host_cpu()
    return llvm.Target.from_default_triple().create_target_machine(cpu, features, opt=2, jit=True)


@dataclass(frozen=True)
class Program:
    """An object file with `step(state)` and `run(state, cycles)`, and the layout of `state`."""

    object_code: bytes
    layout: Layout

    @cached_property
    def _engine(self) -> llvm.ExecutionEngine:
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), host())
        engine.add_object_file(llvm.ObjectFileRef.from_data(self.object_code))
        engine.finalize_object()
        return engine

    def function(self, name: str, *arguments: Any) -> Any:
        """Callable for as long as this program lives."""
        prototype = ctypes.CFUNCTYPE(None, ctypes.c_void_p, *arguments)
        return prototype(self._engine.get_function_address(name))

    def to_bytes(self) -> bytes:
        body = json.dumps(asdict(self.layout)).encode() + b"\n" + self.object_code
        return hashlib.sha256(body).digest() + body

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        digest, body = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if hashlib.sha256(body).digest() != digest:
            raise ValueError("the stored program is damaged")
        header, object_code = body.split(b"\n", 1)
        layout = json.loads(header)
        slots = {
            name: Slot(**slot | {"role": Role(slot["role"]), "cells": Arrangement(**slot["cells"])})
            for name, slot in layout["slots"].items()
        }
        return cls(object_code, Layout(**layout | {"slots": slots}))
