"""Turns each of a netlist's memories into an instance of one module, which an SRAM can replace."""

from collections import Counter
from dataclasses import replace

from ..sim.netlist.graph import Module, Op, Primitive, Word, in_order


def with_memory_instances(module: Module, kind: str) -> Module:
    """The same logic, with a primitive of this `kind` for each memory's read port.

    A read that only loads a register is synchronous, and takes that register into the instance.
    """
    roots = module.roots()
    words = in_order(roots)
    uses = Counter([*roots, *(arg for word in words for arg in word.args)])
    clocked = {read: name for name, read in module.clocked_reads().items() if uses[read] == 1}
    registers, primitives = dict(module.registers), dict(module.primitives)
    new: dict[Word, Word] = {}
    for word in words:
        args = tuple(new[arg] for arg in word.args)
        new[word] = word if args == word.args else replace(word, args=args)
        if word.op is not Op.READ:
            continue
        name, memory = word.name, module.memories[word.name]
        while name in primitives:
            name += "_copy"
        address, enable = word.args
        if word in clocked:
            register = registers.pop(clocked[word])
            output, enable = register.word, (*register.enables, Word(Op.CONST, 1, number=1))[0]
        else:
            output = new[word] = Word(Op.INPUT, word.width, name=f"{name}_word")
        (write,) = memory.writes
        sizes = {"BITS": memory.width, "WORDS": memory.depth, "ADDRESS_BITS": address.width}
        inputs = {"clk": Word(Op.INPUT, 1, name="clk"), "read": enable, "address": address}
        inputs |= {"write": write.enable, "write_address": write.address, "data": write.data}
        parameters = {x: f"{size:032b}" for x, size in sizes.items()}
        parameters["SYNCHRONOUS"] = f"{word in clocked:b}"
        primitives[name] = Primitive(kind, parameters, inputs, {"word": output})

    def renewed(named: dict[str, Word]) -> dict[str, Word]:
        return {name: new.get(word, word) for name, word in named.items()}

    return Module(
        module.ports,
        renewed(module.outputs),
        {name: replace(x, next=new[x.next]) for name, x in registers.items()},
        grids={
            name: replace(x, cell=with_memory_instances(x.cell, kind), inputs=renewed(x.inputs))
            for name, x in module.grids.items()
        },
        primitives={name: replace(x, inputs=renewed(x.inputs)) for name, x in primitives.items()},
        names={new[x]: name for x, name in module.names.items() if x in new and new[x].args},
    )
