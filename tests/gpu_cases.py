"""What cutrace must say about each program in gpu/, whether run live or read from a fixture."""

import json
import re
import tarfile
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Case:
    name: str
    rule: str | None  # None for a healthy program
    mentions: tuple[str, ...] = ()
    command: str = ""
    options: str = ""
    is_alone: bool = False  # it needs the whole card

    def check(self, findings):
        if self.rule is None:
            assert [f for f in findings if f["severity"] != "note"] == []
            return
        assert findings and findings[0]["rule"] == self.rule, json.dumps(findings[:1])[:700]
        milder = {"reduced-precision": "note", "non-finite": "warning"}
        assert findings[0]["severity"] == milder.get(self.rule, "error")
        assert [f["summary"] for f in findings[1:] if f["severity"] == "error"] == []
        words = json.dumps({key: findings[0][key] for key in ("summary", "evidence", "fix")})
        for mention in self.mentions:
            assert re.search(mention, words + findings[0].get("place", "")), words


def pair(name, rule, *mentions, alone=False):
    """A mistake in failures.cu, and its near miss."""
    return [
        Case(name, rule, mentions, f"./failures {name}", is_alone=alone),
        Case(f"{name}-fixed", None, (), f"./failures {name} fixed", is_alone=alone),
    ]


def script(name, rule, *mentions, alone=False):
    return Case(name, rule, mentions, f"python3 failures.py {name}", is_alone=alone)


def healthy(name, runner="python3", alone=False):
    return Case(name, None, (), f"{runner} healthy.py {name}", is_alone=alone)


CASES = [
    *pair("empty_grid", "launch-config", "gridDim.x is 0", "scale"),
    *pair("grid_and_block_swapped", "launch-config", "4,096", "1,024"),
    *pair("shared_memory_without_opt_in", "launch-config", "65,536", "49,152"),
    *pair("too_many_registers", "launch-config", "registers", "many_registers"),
    *pair("cooperative_grid_too_large", "launch-config", "100,000"),
    *pair("malloc_without_sizeof", "out-of-bounds", "4,000", "1,000", "sizeof"),
    *pair("int_size_wraps", "size-overflow", "-1,794,967,296"),
    *pair("pitch_in_elements", "bad-argument", "spitch is 64", "256"),
    *pair("memset_of_host_memory", "wrong-memory", "devPtr"),
    *pair("free_of_pinned_memory", "wrong-memory", "cudaFreeHost"),
    *pair("double_free", "use-after-free", "already been freed", "cudaFree at failures.cu"),
    *pair("copy_past_constant", "out-of-bounds", "64", "32"),
    *pair("pointer_as_symbol", "invalid-symbol", "cudaMalloc"),
    *pair("host_matrix_to_cublas", "wrong-memory", "cublasSgemm: A"),
    *pair("device_alpha_in_host_mode", "wrong-memory", "alpha", "SIGSEGV"),
    *pair("handle_after_destroy", "use-after-free", "cublasDestroy"),
    *pair("batch_stride_in_bytes", "out-of-bounds", "53,248", "16,384"),
    *pair("transposed_vector_too_short", "out-of-bounds", "x needs 1,200"),
    *pair("lt_shapes_disagree", "bad-argument", "k of B is 48", "32"),
    *pair("filter_channels_disagree", "bad-argument", "xDesc.c is 3", "c=4"),
    *pair("output_assumes_padding", "bad-argument", "is 32, and must be 30"),
    *pair("workspace_too_small", "bad-argument", "workSpaceSizeInBytes"),
    *pair("real_fft_output_too_short", "out-of-bounds", "16,416", "16,384"),
    *pair("host_pointer_to_kernel", "wrong-memory", "parameter 1 of scale"),
    *pair("index_from_data", "device-fault", "^[^;]*follow_links accessed", r"failures\.cu:\d+"),
    *pair("assertion_in_graph", "device-fault", "check_labels failed an assertion", "to a graph"),
    *pair("fault_in_built_graph", "device-fault", "follow_links accessed", "to a graph"),
    *pair("misaligned_vector_load", "device-fault", "load_wide accessed a misaligned"),
    *pair("unchecked_malloc", "oom", "2.0 TiB", "carried on"),
    *pair("buffer_after_reset", "use-after-free", "cudaDeviceReset"),
    *pair("wait_during_capture", "capture-violation", "cudaStreamSynchronize", "BeginCapture"),
    *pair("thread_without_context", "wrong-context", "another thread"),
    *pair("stream_of_other_context", "wrong-context", "cudaStreamCreate"),
    *pair("fork_after_work", "fork-after-init", "cublasCreate", "cudaMalloc"),
    *pair("probe_leaves_error", "stale-error", "cudaSetDevice"),
    *pair("copy_ignored", "ignored-error", "cudaMemcpy"),
    *pair("one_launch_of_many", "launch-config", "2,048"),
    *pair("timing_disabled_events", "bad-argument", "timing disabled"),
    *pair("rank_past_last_gpu", "no-visible-device", "asked for GPU"),
    *pair("kernel_never_ends", "unfinished-call", "cudaDeviceSynchronize", "spin", "SIGALRM"),
    *pair("ptx_newer_than_driver", "driver-too-old", "9.9"),
    *pair("ptx_for_later_gpu", "no-kernel-image", "compute_120"),
    *pair("name_not_mangled", "invalid-symbol", "idle", "extern"),
    *pair("tf32_math_mode", "reduced-precision", "cublasSgemm", "TF32"),
    *pair("address_limit", "address-space", "ulimit -v"),
    *pair("too_much_pinned", "host-memory", "32.0 TiB"),
    *pair("larger_than_free", "oom", "this process holds", r"failures\.cu:\d+", alone=True),
    *pair("buffer_every_step", "leak", "cudaMalloc", alone=True),
    *pair("fft_plan_on_full_card", "oom-disguised", "cufftPlan2d", alone=True),
    *pair("activation_on_full_card", "oom-disguised", "n=32, c=64, h=6, w=7", alone=True),
    *pair("neighbour_holds_card", "oom-other-process", "failures", alone=True),
    Case("other_gpu", "no-kernel-image", ("sm_75", "-gencode"), "./failures-sm75 launch"),
    Case("other_gpu_static", "no-kernel-image", ("sm_75",), "./failures-sm75-static launch"),
    Case("other_gpu-fixed", None, (), "./failures launch"),
    Case(
        "pinpoint_fault",
        "device-fault",
        (r"follow_links accessed an illegal address at failures\.cu:\d+", r"thread \(5,0,0\)\""),
        "./failures index_from_data",
        "--pinpoint",
        is_alone=True,
    ),
    Case(
        "pinpoint_assertion",
        "device-fault",
        (r"check_labels failed an assertion at failures\.cu:\d+", "to a graph"),
        "./failures assertion_in_graph",
        "--pinpoint",
        is_alone=True,
    ),
    script("label_out_of_range", "device-fault", r"nll_loss_forward\w* failed", r"failures\.py:12"),
    script("not_positive_definite", "solver-failed", "order 2", r"failures\.py"),
    script("item_in_graph", "capture-violation", r"failures\.py"),
    script("raw_kernel_block", "launch-config", "put", "4,096"),
    script("devices_hidden_in_code", "no-visible-device", "CUDA_VISIBLE_DEVICES=7"),
    Case(
        "overflow",
        "non-finite",
        ("float16", "captured.py:43"),
        "python3 captured.py overflow",
        "--check-numerics",
    ),
    Case("overflow-fixed", None, (), "python3 captured.py overflow fixed", "--check-numerics"),
    Case("captured_launch", "device-fault", (), "./failures index_from_data", "--capture *SCALE*"),
    script("other_bug_after_recovery", None),
    script("outputs_kept_in_list", "leak", r"failures\.py", "detach", alone=True),
    script("batch_too_large", "oom", "PyTorch", "smaller batch", alone=True),
    script("jax_pool_is_full", "oom", "XLA's allocator", r"failures\.py", alone=True),
    script("jax_starves_torch", "oom", "XLA_PYTHON_CLIENT", alone=True),
    *map(healthy, ["torch_eager", "autocast", "expandable_segments", "malloc_async"]),
    *map(healthy, ["compiled_graphs", "generation", "triton_kernel", "cupy_arrays"]),
    *map(healthy, ["jax_training", "sparse_product", "direct_storage"]),
    healthy("collective", "torchrun --standalone --nproc-per-node 1"),
    healthy("largest_batch", alone=True),
]

# What the reproducer of a case prints, and what its replay concludes.
REPRODUCED = {
    "filter_channels_disagree": ("cudnnConvolutionForward returned [1-9]", "fails always"),
    "workspace_too_small": ("cudnnConvolutionForward returned [1-9]", "fails always"),
    "lt_shapes_disagree": ("cublasLtMatmul returned [1-9]", "fails always"),
    "pitch_in_elements": ("cudaMemcpy2D returned [1-9]", "fails always"),
    "real_fft_output_too_short": ("wrote 32 bytes past", "32 bytes past the end of odata"),
    "fft_plan_on_full_card": ("cufftPlan2d returned [1-9]", "only when memory is short"),
}


def stored_cases():
    """Those that the fixtures have a trace of. A new case needs none."""
    with tarfile.open(Path(__file__).parent / "fixtures/format-1.tar.xz") as archive:
        names = set(archive.getnames())
    return [case for case in CASES if case.name in names]
