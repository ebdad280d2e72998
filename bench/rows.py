"""The rows of the results: what is compared with what, and the target for each."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from sides import Samples


@dataclass(frozen=True)
class Target:
    text: str
    # Takes our value and the baseline's.
    holds: Callable[[float, float], bool]


def faster(times: float) -> Target:
    text = f"{times:,g}× faster" if times > 1 else "faster"
    return Target(text, lambda ours, base: ours * times <= base)


def within(percent: float) -> Target:
    return Target(f"within {percent:g}%", lambda ours, base: ours <= base * (1 + percent / 100))


def adds(microseconds: float, text: str) -> Target:
    return Target(f"at most {text} more", lambda ours, base: ours - base <= microseconds)


def times_as_long(times: float) -> Target:
    return Target(f"at most {times:g}× as long", lambda ours, base: ours <= base * times)


def at_most(microseconds: float, text: str) -> Target:
    return Target(f"at most {text}", lambda ours, _: ours <= microseconds)


@dataclass(frozen=True)
class Row:
    work: str
    measure: str
    target: Target | None = None
    side: str = "ours"
    # The baseline: a side, or none; and its measure, where that is another one.
    against: str | None = "bare"
    against_measure: str | None = None
    # "size" is in bytes. "time", "cpu" and "added", which shows a difference, are in microseconds.
    unit: str = "time"
    # Set for the rows that the chart shows.
    charted: bool = False

    def figure(self, rounds: list[float]) -> float:
        return min(rounds) if self.measure in BOUND_BY_ONE_CORE else median(rounds)


# Each round of these does the same on one core, so only a slower core makes it take longer.
BOUND_BY_ONE_CORE = {
    *("warm_256b", "warm_32mib", "warm_1gib", "warm_pinned", "warm_deep"),
    *("async_pair", "async_synchronised", "token", "tiny_step"),
}

WARM = [
    ("allocate and free 256 B", "warm_256b", 100),
    ("allocate and free 32 MiB", "warm_32mib", 100),
    ("allocate and free 1 GiB", "warm_1gib", 100),
    ("random sizes, one thread", "random_one_thread", 25),
    ("random sizes, eight threads", "random_eight_threads", 20),
    ("allocate and free 32 MiB, pinned", "warm_pinned", 5000),
]
AHEAD = Target("10% faster", lambda ours, base: ours <= 0.9 * base)
NO_SLOWER = Target("no slower", lambda ours, base: ours <= base)
NEAR_PINNED = Target("90% of its speed", lambda ours, base: base >= 0.9 * ours)

# fmt: off
SECTIONS = {
    "Allocation, against the bare driver": [
        *(Row(work, measure, faster(times), charted=True) for work, measure, times in WARM),
        Row("stream-ordered pair and synchronise", "async_synchronised", faster(100), charted=True),
        Row("stream-ordered pair alone", "async_pair", within(5), charted=True),
        Row("the same from our own pool", "async_pair", faster(2), "own_pool"),
        Row("first forty blocks of 100 MiB", "first_forty", within(2), charted=True),
        Row("first 1 GiB of pinned memory", "first_pinned", faster(4), charted=True),
        Row("capacity of 4 GiB after scattered frees", "capacity",
            Target("97%", lambda ours, base: ours >= 0.97 * base), "quota_4gib", unit="size"),
    ],
    "Allocation, against RMM's pool": [
        *(Row(work, measure, AHEAD, against="rmm") for work, measure, _ in WARM[:3]),
        *(Row(work, measure, faster(1), against="rmm") for work, measure, _ in WARM[3:5]),
    ],
    "Allocation under quotas, against the bare driver": [
        Row(f"{name}: {work}", measure, faster(times), side)
        for side, name in (("quota", "process"), ("group", "group"))
        for work, measure, times in WARM
    ],
    "A million live blocks, against a hundred thousand": [
        Row("replace a random block", "million_blocks", within(30),
            against="ours", against_measure="hundred_thousand_blocks"),
        Row("host memory for each block", "host_bytes_per_block",
            Target("at most 128 B", lambda ours, _: ours <= 128), against=None, unit="size"),
    ],
    "After a million random replacements, against the start": [
        Row("replace a random block", "churn_late", within(10), "quota", "quota", "churn_early"),
        Row("capacity of 8 GiB", "room_late", Target("99%", lambda ours, base: ours >= 0.99 * base),
            "quota", "quota", "room_early", "size"),
    ],
    "Copies, against the bare driver": [
        Row("upload 1 GiB", "upload_1gib", faster(5), charted=True),
        Row("download 1 GiB", "download_1gib", faster(2.5), charted=True),
        Row("upload 16 MiB", "upload_16mib", faster(2), charted=True),
        Row("download 16 MiB", "download_16mib"),
        Row("upload 4 MiB", "upload_4mib"),
        Row("download 4 MiB", "download_4mib"),
        Row("upload 1 MiB", "upload_1mib", within(5)),
        Row("download 1 MiB", "download_1mib", within(5)),
        Row("upload 4 KiB", "upload_4kib", within(5), charted=True),
        Row("download 4 KiB", "download_4kib", within(5)),
        Row("upload 1 GiB, pinned", "pinned_upload", within(5)),
        Row("download 1 GiB, pinned", "pinned_download", within(5)),
        Row("upload 240 MiB in rows of 7,680 B", "upload_rows"),
        Row("upload 256 MiB from each of four threads", "upload_four_threads"),
        Row("download 256 MiB to untouched memory", "download_untouched"),
        Row("a process's first upload of 16 MiB", "first_upload", NO_SLOWER),
        *(Row(f"{way} 1 GiB on {cores} cores", f"{way}_1gib", target,
              f"ours@{cores}", f"bare@{cores}")
          for cores, target in ((2, within(5)), (4, None)) for way in ("upload", "download")),
        Row("upload 1 GiB while every core is busy", "upload_1gib_busy"),
        Row("upload 16 MiB while every core is busy", "upload_16mib_busy"),
        Row("CPU time to upload 1 GiB", "upload_1gib_cpu", times_as_long(1.5), unit="cpu"),
        Row("CPU time to download 1 GiB", "download_1gib_cpu", unit="cpu"),
    ],
    "Pageable copies, against the bare driver's pinned copies": [
        Row(f"{way} 1 GiB", f"{way}_1gib", NEAR_PINNED, against_measure=f"pinned_{way}")
        for way in ("upload", "download")
    ],
    "Programs, against the bare driver": [
        Row("Thrust: build, sort and reduce 4 MiB", "thrust_sort", faster(2), charted=True),
        Row("Thrust: upload, sort and download 256 MiB", "thrust_pipeline", charted=True),
        Row("PyTorch: load 1.1 GiB of weights", "load_weights", charted=True),
        Row("Numba: round trip of 256 MiB", "numba_round_trip", charted=True),
        Row("PyTorch: training step", "training_step", within(2), charted=True),
        Row("PyTorch: training step under a quota", "training_step", within(2), "quota"),
        Row("PyTorch: first step", "first_step"),
        Row("PyTorch: first step under a quota", "first_step", within(5), "quota"),
        Row("PyTorch: a tensor's round trip to another process", "ipc_round_trip", NO_SLOWER),
        Row("the same, in a block that was never sent", "ipc_new_block", NO_SLOWER),
        Row("JAX: fifty matrix products", "jax_products", within(2)),
        Row("kernel launch, from separate processes", "launch", within(1), "ours@1", "bare@1",
            charted=True),
        *(Row(f"kernel launch, in turn within one process{how}", "hooked:cuLaunchKernel", within(1),
              side, side, "driver:cuLaunchKernel")
          for side, how in (("ours@1", ""), ("quota@1", ", under a quota"))),
        Row("start-up, to the first allocation", "start_up", adds(10e3, "10 ms"), unit="added"),
        Row("a process that uses no GPU", "no_gpu", adds(1e3, "1 ms"), unit="added"),
    ],
    "Models of over 4 GiB, against the bare driver": [
        Row(work + how, measure, target, side)
        for work, measure, target in (
            ("transformers: load from safetensors", "load_model", faster(3)),
            ("transformers: save a checkpoint", "save_model", None),
            ("transformers: generate one token", "token", within(2)),
            ("llama.cpp: start and load", "llama_load", None))
        for side, how in (("ours", ""), ("quota", ", under a quota"))
    ],
    "Parking, against the bare driver's pinned copies": [
        Row("park 8 GiB", "park_8gib", times_as_long(3), against_measure="pinned_down_8gib"),
        Row("wake 8 GiB", "wake_8gib", times_as_long(1.6), against_measure="pinned_up_8gib"),
        Row("two jobs keep swapping 8 GiB each, against a copy each way at once", "swap_8gib",
            times_as_long(1.3), against_measure="pinned_both_8gib"),
        Row("their first swaps", "first_swaps", against_measure="pinned_both_8gib"),
    ],
    "Parking, against its size": [
        *(Row(f"{way} 40 GiB against 8 GiB, for each GiB", f"{way}_40gib_per_gib", within(10),
              against="ours", against_measure=f"{way}_8gib_per_gib") for way in ("park", "wake")),
        Row("host RAM for 8 GiB of data", "ram_8gib", within(5),
            against="ours", against_measure="hold_8gib", unit="size"),
        Row("host RAM for 16 GiB that was never written", "ram_untouched",
            Target("under 5%", lambda ours, base: ours < 0.05 * base),
            against="ours", against_measure="hold_untouched", unit="size"),
    ],
    "PyTorch jobs that share a limit, against the bare driver": [
        Row("8 GiB within a guarantee, from a busy borrower", "claim_8gib",
            at_most(1.5e6, "1.5 s"), "guaranteed", None),
        Row("two jobs of 6 GiB take turns in 8 GiB, against one after the other", "two_jobs",
            times_as_long(1.15), "turns"),
        Row("a job of 5 GiB spills under a quota of 4 GiB", "train_5gib", None, "spill"),
    ],
    "CPU time in a second, on the simulated driver": [
        Row(work, measure, at_most(50e3, "50 ms"), "member", None, unit="cpu")
        for work, measure in (("32 waiters together", "waiters_cpu"),
                              ("200 idle members of a group together", "members_cpu"))
    ],
    "With --leaks, against without": [
        *(Row(work, measure, adds(5, "5 µs"), "leaks", "ours", unit="added")
          for work, measure in (("allocate and free 32 MiB", "warm_32mib"),
                                ("the same, 60 calls deep", "warm_deep"))),
        Row("PyTorch: training step", "training_step", within(2), "leaks", "ours"),
    ],
    "With --tensors, against the bare driver": [
        Row("PyTorch: training step", "training_step", within(15), "tensors"),
        Row("PyTorch: a tiny model's step, bound by the CPU", "tiny_step", None, "tensors"),
    ],
    "With --leaks, ten million allocations against one million": [
        Row(work, f"{measure}_10m", within(1), "leaks", "leaks", f"{measure}_1m", "size")
        for work, measure in (("host memory", "resident"), ("the state folder", "stored"))
    ],
}
# fmt: on


def slower_calls(samples: Samples) -> list[Row]:
    """A row for each call that takes over 5% longer through vramkeeper, with or without a quota.

    It shows the worse of the two, and names the quota if the call is slower only with one.
    """
    rows = []
    for call in (name.partition(":")[2] for name in samples if name.startswith("hooked:")):
        hooked, driver = f"hooked:{call}", f"driver:{call}"
        ratios = {
            side: median(samples[hooked][side]) / median(samples[driver][side])
            for side in ("ours@1", "quota@1")
        }
        side = max(ratios, key=ratios.__getitem__)
        if ratios[side] > 1.05:
            how = "" if ratios["ours@1"] > 1.05 else ", only under a quota"
            rows.append(
                Row(call.replace("+", ", ") + how, hooked, None, side, side, driver, "added")
            )
    return rows
