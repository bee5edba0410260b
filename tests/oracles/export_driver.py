"""Runs many exported files in one interpreter, since importing a framework takes seconds.

Usage: export_driver.py jax|dtensor|hlo FOLDER. Each NAME.py there gets a NAME.json.
"""

import contextlib
import io
import json
import math
import os
import re
import runpy
import socket
import sys
from pathlib import Path

_COLLECTIVE = re.compile(
    r"= (\(.*?\)|\S+) (all-reduce|all-gather|reduce-scatter|all-to-all|collective-permute)"
    r"(?:-start)?\("
)


def exports(folder):
    for path in sorted(folder.glob("*.py")):
        yield path.with_suffix(".json"), runpy.run_path(str(path))


def verdict(check, argument):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        matches = check(argument)
    return json.dumps({"matches": matches, "printed": printed.getvalue()})


def cpu_jax():
    import jax

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 8)
    jax.config.update("jax_enable_x64", True)
    return jax


def check_jax(folder):
    cpu_jax()
    for result, code in exports(folder):
        result.write_text(verdict(code["check"], 8))


def check_on_rank(rank, folder):
    import torch.distributed as dist

    store = (folder / "store").as_uri()
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=4)
    for result, code in exports(folder):
        text = verdict(code["check"], code["shrunk"](4))
        if rank == 0:
            result.write_text(text)
    dist.barrier()
    dist.destroy_process_group()


def check_dtensor(folder):
    import torch
    import torch._dynamo  # Once here, and not in each process.
    import torch.distributed.tensor

    names = [name for _, name in socket.if_nameindex()]
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if "lo" in names else "lo0"
    method = "fork" if sys.platform == "linux" else "spawn"
    torch.multiprocessing.start_processes(check_on_rank, (folder,), 4, start_method=method)


def collectives(compiled):
    """[collective, elements], one for each operand of those that XLA has combined."""
    return sorted(
        [name, math.prod(int(n) for n in shape.split(",") if n)]
        for shapes, name in _COLLECTIVE.findall(compiled.as_text())
        for shape in re.findall(r"\[([\d,]*)\]", shapes)
    )


def compiled_collectives(jax, code):
    """Of one repeat at the job's real sizes, which are compiled and never run."""
    meshes = code["make_meshes"]()
    on = code["OnMesh"](meshes)
    arrays = {
        name: jax.ShapeDtypeStruct(
            code["shape_of"](spec, code["SIZES"]),
            "float32",
            sharding=code["sharding"](meshes, spec),
        )
        for name, spec in (code["PARAMETERS"] | code["INPUTS"]).items()
    }

    def forward(arrays):
        return code["each_block_once"](on, arrays)

    def both(arrays, cotangent):
        results, backward = jax.vjp(forward, arrays)
        return results, {n: on.constrain(n, x) for n, x in backward([cotangent])[0].items()}

    return {
        "forward": collectives(jax.jit(forward).lower(arrays).compile()),
        "both": collectives(jax.jit(both).lower(arrays, arrays["residual.stream"]).compile()),
    }


def read_hlo(folder):
    jax = cpu_jax()
    for result, code in exports(folder):
        result.write_text(json.dumps(compiled_collectives(jax, code)))


if __name__ == "__main__":
    {"jax": check_jax, "dtensor": check_dtensor, "hlo": read_hlo}[sys.argv[1]](Path(sys.argv[2]))
