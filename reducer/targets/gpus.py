"""The GPUs that have a name, with the figures by which XLA compiles for them."""

from typing import NamedTuple

KIB, MIB = 1 << 10, 1 << 20
# Of each core's shared memory, the driver keeps this much for a block.
RESERVED_BYTES = KIB


class Gpu(NamedTuple):
    kind: str
    capability: tuple[int, int]
    cores: int
    fpus_per_core: int
    threads_per_core: int
    clock_ghz: float
    shared_bytes_per_core: int
    l2_bytes: int
    memory_bytes: int
    bytes_per_second: int

    @property
    def description(self) -> str:
        """As XLA's `GpuTargetConfigProto`, with only the fields that every release knows."""
        return f"""
gpu_device_info {{
  cuda_compute_capability {{ major: {self.capability[0]} minor: {self.capability[1]} }}
  core_count: {self.cores}
  fpus_per_core: {self.fpus_per_core}
  clock_rate_ghz: {self.clock_ghz}
  threads_per_warp: 32
  threads_per_block_limit: 1024
  threads_per_core_limit: {self.threads_per_core}
  registers_per_block_limit: 65536
  registers_per_core_limit: 65536
  shared_memory_per_block: {48 * KIB}
  shared_memory_per_block_optin: {self.shared_bytes_per_core - RESERVED_BYTES}
  shared_memory_per_core: {self.shared_bytes_per_core}
  l2_cache_size: {self.l2_bytes}
  device_memory_size: {self.memory_bytes}
  memory_bandwidth: {self.bytes_per_second}
  block_dim_limit_x: 2147483647
  block_dim_limit_y: 65535
  block_dim_limit_z: 65535
}}
platform_name: "CUDA"
dnn_version_info {{ major: 9 minor: 10 }}
device_description_str: "{self.kind}"
"""


# The L4's figures are NVIDIA's published ones, rounded. The others are those that XLA has read off real devices.
GPUS = {
    "a100": Gpu(
        "NVIDIA A100-SXM4-80GB", (8, 0), 108, 64, 2048, 1.41, 164 * KIB, 40 * MIB, 85_100_068_864, 2_039_040_000_000
    ),
    "l4": Gpu("NVIDIA L4", (8, 9), 58, 128, 1536, 2.04, 100 * KIB, 48 * MIB, 24_000_000_000, 300_000_000_000),
    "h100": Gpu(
        "NVIDIA H100 80GB HBM3", (9, 0), 132, 128, 2048, 1.98, 228 * KIB, 50 * MIB, 84_942_979_072, 3_352_320_000_000
    ),
    "h200": Gpu("NVIDIA H200", (9, 0), 132, 128, 2048, 1.98, 228 * KIB, 50 * MIB, 151_397_597_184, 4_800_000_000_000),
    "b200": Gpu(
        "NVIDIA B200", (10, 0), 148, 128, 2048, 1.965, 228 * KIB, 132_644_864, 191_502_876_672, 7_672_320_000_000
    ),
}
