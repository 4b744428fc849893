"""The bytes that one update moves through an H100's memory, counted with no GPU.

python benchmarks/traffic.py [--preset NAME] [--runs N] [--csv FILE] [PRECISION ...]

XLA compiles a pack of runs from a description of the device. That needs JAX 0.12, and
`pip install jax-cuda13-plugin jax-cuda13-pjrt nvidia-cuda-nvcc`. The count adds up the operands
and the result of each kernel of an update. It ignores the cache, and nothing is run or autotuned.
"""

import argparse
import math
import os
import re
from pathlib import Path
from unittest import mock

os.environ["TEMPDIV_TUNING"] = "accelerator"
os.environ["CUDA_VISIBLE_DEVICES"] = ""
os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # Only a real GPU could load an entry.

import equinox as eqx
import jax
import pandas as pd
from jax.experimental import topologies
from race import untrained

from tempdiv.runs.stretches import Layout
from tempdiv.store.csv_files import write_csv

# NVIDIA's published figures, in the format of XLA's target configuration.
H100 = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info { major: 9 minor: 10 }
gpu_device_info {
  cuda_compute_capability { major: 9 feature_extension: ACCELERATED_FEATURES }
  driver_version: "13.0.0" runtime_version: "13.0.0" compile_time_toolkit_version: "13.0.0"
  dnn_version: "9.10.0" cub_version: "3.1.2"
  core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  device_memory_size: 84942979072 memory_bandwidth: 3352320000000 l2_cache_size: 52428800
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  registers_per_block_limit: 65536 registers_per_core_limit: 65536
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472
  thread_dim_limit_x: 1024 thread_dim_limit_y: 1024 thread_dim_limit_z: 64
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
}
"""
_INSTRUCTION = re.compile(r"%(?P<name>\S+) = (?P<shape>.*?) (?P<op>[a-z-]+)\((?P<operands>.*?)\)")
_NOT_KERNELS = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "while"}


def compiled_pack(preset: str, runs: int, precision: str) -> str:
    """The text of the program that a sweep's worker would run."""
    start = untrained(preset, M=4096, gamma=0.001, precision=precision)
    call = Layout(1, runs, is_pack=True).program([start] * runs, [1] * runs)
    [gpu] = topologies.get_topology_desc("", "cuda", target_config=H100, topology="1x1x1").devices
    arrays, rest = eqx.partition(call.args, eqx.is_array)
    on_gpu = jax.sharding.make_single_device_sharding(gpu)
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=on_gpu), arrays)
    with mock.patch("jax.local_devices", return_value=[gpu]):
        lowered = jax.jit(lambda x: call.func(*eqx.combine(x, rest))).lower(shapes)
    return lowered.compile().as_text()


def bytes_of(shape: str) -> int:
    """The size of a shape as XLA prints it, such as `(f32[4,8], pred[])`."""
    return sum(
        int(bits or 8) // 8 * math.prod(map(int, re.findall(r"\d+", sizes)))
        for bits, sizes in re.findall(r"[a-z]+(\d*)\[([\d,]*)\]", shape)
    )


def kernels_of(computation: str) -> pd.DataFrame:
    """The kind of each kernel of a computation, and the bytes that it reads and writes."""
    instructions = list(_INSTRUCTION.finditer(computation))
    sizes = {x["name"]: bytes_of(x["shape"]) for x in instructions}
    rows = [
        (
            re.sub(r"[._]\d+", "", x["name"]),
            sum(sizes[name] for name in {x["name"], *re.findall(r"%([\w.-]+)", x["operands"])}),
        )
        for x in instructions
        if x["op"] not in _NOT_KERNELS
    ]
    return pd.DataFrame(rows, columns=["kind", "bytes"])


def kernels_of_an_update(program: str) -> pd.DataFrame:
    """The update is the body of the loop that moves the most."""
    computations = dict(re.findall(r"^%(\S+) \(.*?\{\n(.*?)^\}", program, re.MULTILINE | re.DOTALL))
    bodies = [kernels_of(computations[name]) for name in re.findall(r"body=%([\w.-]+)", program)]
    return max(bodies, key=lambda kernels: kernels["bytes"].sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("precisions", nargs="*", default=["fp32", "bf16"])
    parser.add_argument("--preset", default="paper")
    parser.add_argument("--runs", type=int, default=4)
    parser.add_argument("--csv", type=Path, help="Write the counts to this table too.")
    arguments = parser.parse_args()
    rows = []
    for precision in arguments.precisions:
        kernels = kernels_of_an_update(compiled_pack(arguments.preset, arguments.runs, precision))
        each = kernels.groupby("kind")["bytes"].sum() / arguments.runs / 1e9
        print(f"{precision}: {each.sum():.2f} GB for each run, in {len(kernels)} kernels")
        print(each.nlargest(6).round(2).to_string(header=False), flush=True)
        rows.append({"precision": precision, "kernels": len(kernels), "gigabytes": each.sum()})
    if arguments.csv:
        write_csv(pd.DataFrame(rows), arguments.csv)


if __name__ == "__main__":
    main()
