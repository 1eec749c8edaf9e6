"""Several releases of NVIDIA's libraries and of glibc, and callers in other languages."""

import re

import pytest
from support import TESTS, compile_c, must, needs

ROOT = TESTS.parent
RUNTIMES = {
    11: "11.8/nvidia/cuda_runtime",
    12: "12.9/nvidia/cuda_runtime",
    13: "current/nvidia/cu13",
}
BLAS = {11: "11.8/nvidia/cublas", 12: "12.9/nvidia/cublas", 13: "13.0/nvidia/cu13"}


def linked(source, library):
    """The source declares what it uses, as a caller in another language would."""
    return compile_c(
        "program", source, "-w", library, f"-Wl,--disable-new-dtags,-rpath,{library.parent}"
    )


@pytest.mark.parametrize(
    ("major", "names"),
    [
        (11, ["pGraphExec", "graph", "pErrorNode", "pLogBuffer", "bufferSize"]),
        (12, ["pGraphExec", "graph", "flags"]),
        (13, ["pGraphExec", "graph", "flags"]),
    ],
)
def test_a_signature_follows_the_runtimes_release(cutrace, nvidia, major, names):
    source = "int cudaGraphInstantiate(); int main() { cudaGraphInstantiate(0L, 0L, 0L, 0L, 0L); }"
    cutrace.record(linked(source, next((nvidia / RUNTIMES[major]).glob("lib/libcudart.so.*"))))
    (call,) = cutrace.calls("--api", "cudaGraphInstantiate")
    assert list(call["args"]) == names and call["status_name"].startswith("cudaError")


@pytest.mark.parametrize(("major", "version"), [(11, "11.11.3"), (12, "12.9.1"), (13, "13.1.0")])
def test_cublas(cutrace, nvidia, major, version):
    source = """int cublasSgemm_v2();
        int main() {
            float alpha = 1.5, beta = 0;
            return cublasSgemm_v2(0L, 0, 1, 2, 3, 4, &alpha, 16L, 5, 32L, 6, &beta, 48L, 7);
        }"""
    assert (
        cutrace.record(
            linked(source, nvidia / BLAS[major] / f"lib/libcublas.so.{major}")
        ).returncode
        == 1
    )
    (call,) = cutrace.calls("--api", "cublasSgemm")
    assert call["status_name"] == "CUBLAS_STATUS_NOT_INITIALIZED"
    wanted = {"transb": "CUBLAS_OP_T", "k": 4, "alpha": 1.5, "B": "0x20", "ldc": 7}
    assert wanted.items() <= call["args"].items()
    versions = {each["library"]: each["version"] for each in cutrace.json("libs")["libraries"]}
    assert versions["cublas"] == version


def test_cudnn_8_0(cutrace, conda):
    source = """int cudnnCreateTensorDescriptor(), cudnnSetTensor4dDescriptor();
        int main() {
            void *tensor;
            cudnnCreateTensorDescriptor(&tensor);
            return cudnnSetTensor4dDescriptor(tensor, 0, 0, 2, -3, 5, 7);
        }"""
    assert cutrace.record(linked(source, conda("cudnn-8.0") / "lib/libcudnn.so.8")).returncode == 3
    (finding,) = cutrace.findings()
    assert (finding["rule"], finding["call"]["status_name"]) == (
        "bad-argument",
        "CUDNN_STATUS_BAD_PARAM",
    )
    assert "8.0.5" in [library["version"] for library in cutrace.json("libs")["libraries"]]


def assert_negative_size_is_found(cutrace, done):
    assert done.returncode == 1 and "status 2000" in done.stdout + done.stderr
    (finding,) = cutrace.alarms()
    assert finding["rule"] == "bad-argument" and finding["call"]["args"]["c"] == -3


def test_julia(cutrace, record, nvidia, conda):
    script = f"""const cudnn = "{nvidia}/current/nvidia/cudnn/lib/libcudnn.so.9"
        tensor = Ref{{Ptr{{Cvoid}}}}()
        ccall((:cudnnCreateTensorDescriptor, cudnn), Cint, (Ptr{{Cvoid}},), tensor)
        status = fetch(Threads.@spawn ccall((:cudnnSetTensor4dDescriptor, cudnn), Cint,
            (Ptr{{Cvoid}}, Cint, Cint, Cint, Cint, Cint, Cint), tensor[], 0, 0, 2, -3, 5, 7))
        error("status $status")"""
    julia = conda("julia") / "bin/julia"
    assert_negative_size_is_found(cutrace, record(julia, "--threads=2", "-e", script))


@needs("javac")
def test_java(cutrace, record, nvidia, tmp_path):
    (tmp_path / "Main.java").write_text(f"""class Main {{
        static native int describe(int channels);
        public static void main(String[] arguments) {{
            System.load("{tmp_path}/libglue.so");
            throw new RuntimeException("status " + describe(-3));
        }}
    }}""")
    glue = """int cudnnCreateTensorDescriptor(), cudnnSetTensor4dDescriptor();
        int Java_Main_describe(void *environment, void *class, int channels) {
            void *tensor;
            cudnnCreateTensorDescriptor(&tensor);
            return cudnnSetTensor4dDescriptor(tensor, 0, 0, 2, channels, 5, 7);
        }"""
    home = nvidia / "current/nvidia/cudnn/lib"
    compile_c("libglue.so", glue, "-shared", "-fPIC", home / "libcudnn.so.9", f"-Wl,-rpath,{home}")
    must("javac", "Main.java")
    assert_negative_size_is_found(cutrace, record("java", "-cp", ".", "Main"))


@pytest.mark.parametrize("version", ["2.28", "2.34", "2.39"])
@pytest.mark.parametrize("has_launcher", [True, False])
def test_glibc(cutrace, conda, tmp_path, version, has_launcher):
    root = conda(f"glibc-{version}") / "x86_64-conda-linux-gnu/sysroot"
    flags = [
        f"--sysroot={root}",
        f"-B{root}/lib64",
        f"-B{root}/usr/lib64",
        f"-L{root}/usr/lib64",
        "-g",
    ]
    driver = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1,-Bsymbolic"]
    compile_c("libcuda.so.1", TESTS / "programs/fake_driver.c", *flags, *driver)
    source = """#include "fake_driver.h"
        #include <gnu/libc-version.h>
        int (*release)(uint64_t), (*start)(unsigned);
        void *work(void *n) { for (int i = 0; i < 300; i++) release((uint64_t)n); return 0; }
        int main() {
            void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
            release = dlsym(driver, "cuMemFree_v2"), start = dlsym(driver, "cuInit");
            assert(!dlopen("libabsent.so", RTLD_NOW) && dlerror());
            for (long i = 1; i <= 100; i++) {
                pthread_t thread;
                pthread_create(&thread, 0, work, (void *)i); pthread_join(thread, 0);
            }
            if (!fork()) _exit(release(101));
            wait(0); puts(gnu_get_libc_version());
            return start(1);
        }"""
    loader = f"-Wl,--dynamic-linker={root}/lib64/ld-linux-x86-64.so.2"
    program = compile_c(
        "program", source, f"-I{TESTS}/programs", *flags, loader, "-ldl", "-pthread"
    )
    path = f"LD_LIBRARY_PATH={root}/lib64:{tmp_path}"
    if has_launcher:
        done = cutrace.record("env", path, program)
    else:
        done = cutrace.preload(program, env=dict([path.split("=")]))
    assert (done.returncode, done.stdout) == (1, f"{version}\n"), done.stderr
    if version == "2.28" and not has_launcher:
        assert "not recording" in done.stderr and "use the launcher" in done.stderr
        return
    assert cutrace.frees() == [n for n in range(1, 101) for _ in range(300)] + [101]
    assert len({call["id"].split(".")[0] for call in cutrace.calls()}) <= 4, "rings are reused"
    assert cutrace.findings()[0]["stack"][0]["function"] == "main"


@pytest.mark.parametrize("version", ["2.28", "2.34", "2.39"])
def test_much_static_tls_on_each_glibc(cutrace, conda, tmp_path, version):
    root = conda(f"glibc-{version}") / "x86_64-conda-linux-gnu/sysroot"
    flags = [f"--sysroot={root}", f"-B{root}/lib64", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64"]
    library = compile_c("libbig.so", "__thread char big[50000] = {7};", "-shared", "-fPIC", *flags)
    loader = f"-Wl,--dynamic-linker={root}/lib64/ld-linux-x86-64.so.2"
    source = "extern __thread char big[]; int main() { return big[0]; }"
    program = compile_c("program", source, library, *flags, loader)
    assert cutrace.record("env", f"LD_LIBRARY_PATH={root}/lib64", program).returncode == 7


def test_the_shim_asks_for_no_recent_glibc(cutrace):
    wanted = re.findall(r"GLIBC_2\.(\d+)", must("readelf", "--version-info", cutrace.shim))
    assert 0 < max(map(int, wanted)) <= 28


DRIVER_NAMES = """INVALID_VALUE OUT_OF_MEMORY NOT_INITIALIZED DEINITIALIZED STUB_LIBRARY NO_DEVICE
    INVALID_DEVICE INVALID_IMAGE INVALID_CONTEXT NO_BINARY=NO_BINARY_FOR_GPU INVALID_PTX
    UNSUPPORTED_PTX=UNSUPPORTED_PTX_VERSION INVALID_HANDLE NOT_FOUND NOT_READY ASSERT
    OUT_OF_RESOURCES=LAUNCH_OUT_OF_RESOURCES CONTEXT_DESTROYED=CONTEXT_IS_DESTROYED
    DRIVER_MISMATCH=SYSTEM_DRIVER_MISMATCH COMPAT_UNSUPPORTED=COMPAT_NOT_SUPPORTED_ON_DEVICE
    CAPTURE_FIRST=STREAM_CAPTURE_UNSUPPORTED CAPTURE_INVALIDATED=STREAM_CAPTURE_INVALIDATED
    CAPTURE_LAST=STREAM_CAPTURE_WRONG_THREAD"""
RUNTIME_NAMES = """INVALID_VALUE=InvalidValue OUT_OF_MEMORY=MemoryAllocation NOT_READY=NotReady
    DEINITIALIZED=CudartUnloading INVALID_SYMBOL=InvalidSymbol
    INSUFFICIENT_DRIVER=InsufficientDriver
    NEEDS_NEWER_DRIVER=CallRequiresNewerDriver NO_BINARY=NoKernelImageForDevice ASSERT=Assert"""
DEVICE_NAMES = """MAJOR=COMPUTE_CAPABILITY_MAJOR MINOR=COMPUTE_CAPABILITY_MINOR
    MAX_THREADS=MAX_THREADS_PER_BLOCK MAX_BLOCK_X=MAX_BLOCK_DIM_X
    MAX_GRID_X=MAX_GRID_DIM_X MAX_SHARED=MAX_SHARED_MEMORY_PER_BLOCK
    MAX_REGISTERS=MAX_REGISTERS_PER_BLOCK MAX_SHARED_OPT_IN=MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
    READS_HOST_MEMORY=PAGEABLE_MEMORY_ACCESS"""
KERNEL_NAMES = """MAX_THREADS=MAX_THREADS_PER_BLOCK STATIC_SHARED=SHARED_SIZE_BYTES
    LOCAL_BYTES=LOCAL_SIZE_BYTES REGISTERS=NUM_REGS
    MAX_DYNAMIC_SHARED=MAX_DYNAMIC_SHARED_SIZE_BYTES"""
CUDNN_NAMES = """ENGINE_OF_CONFIGURATION=ENGINECFG_ENGINE
    PLAN_WORKSPACE_SIZE=EXECUTION_PLAN_WORKSPACE_SIZE
    TENSOR_DATA_TYPE TENSOR_DIMENSIONS TENSOR_STRIDES TENSOR_VECTOR_COUNT TENSOR_UNIQUE_ID
    TENSOR_IS_VIRTUAL TENSOR_IS_BY_VALUE TENSOR_RAGGED_OFFSETS=TENSOR_RAGGED_OFFSET_DESC
    PACK_UNIQUE_IDS=VARIANT_PACK_UNIQUE_IDS PACK_POINTERS=VARIANT_PACK_DATA_POINTERS
    PACK_WORKSPACE=VARIANT_PACK_WORKSPACE ENGINE_NUMERICAL_NOTE"""


def assertions(file, our_prefix, names, their_prefix):
    source = (ROOT / file).read_text()
    for ours, _, theirs in (name.partition("=") for name in names.split()):
        number = re.search(rf"\b{our_prefix}{ours}\]? = (\d+)", source)[1]
        yield f'_Static_assert({their_prefix}{theirs or ours} == {number}, "{ours}");'


@pytest.mark.parametrize(("major", "cudnn"), [(11, "12.1"), (12, "12.1"), (13, "current")])
def test_the_numbers_that_the_code_knows_are_those_of_the_headers(tmp_path, nvidia, major, cudnn):
    lines = [
        *(f"#include <{header}.h>" for header in ("cuda", "driver_types", "cudnn")),
        *assertions("tracer/api/status.h", "STATUS_", DRIVER_NAMES, "CUDA_ERROR_"),
        *assertions("tracer/api/status.h", "STATUS_", RUNTIME_NAMES, "cudaError"),
        *assertions("shim/evidence/driver.c", "", DEVICE_NAMES, "CU_DEVICE_ATTRIBUTE_"),
        *assertions("shim/evidence/kernel.c", "", KERNEL_NAMES, "CU_FUNC_ATTRIBUTE_"),
        *assertions("analyzers/model/tensors.c", "", CUDNN_NAMES, "CUDNN_ATTR_"),
    ]
    homes = [
        RUNTIMES[major],
        f"{cudnn}/nvidia/cudnn",
        "11.8/nvidia/cuda_nvcc" if major < 13 else "",
    ]
    compile_c(
        tmp_path / "checked.o",
        "\n".join(lines),
        "-c",
        *(f"-I{nvidia / home}/include" for home in homes),
    )


@pytest.mark.parametrize(
    ("home", "major", "kernel", "copy"),
    [
        ("cupti-11/nvidia/cuda_cupti", 11, "Kernel8", "Memcpy5"),
        ("cupti-12/nvidia/cuda_cupti", 12, "Kernel9", "Memcpy6"),
        ("current/nvidia/cu13", 13, "Kernel10", "Memcpy6"),
    ],
)
def test_cuptis_records_are_laid_out_as_the_shim_reads_them(
    tmp_path, nvidia, home, major, kernel, copy
):
    source = (ROOT / "shim/base/cupti_layout.h").read_text()
    structs = {
        "KERNEL": [f"Activity{kernel}"],
        "COPY": [f"Activity{copy}", "ActivityMemset4", "ActivityMemcpyPtoP4"],
        "PEER": ["ActivityMemcpyPtoP4"],
        "AT": [f"Activity{kernel}", f"Activity{copy}", "ActivityMemset4", "ActivityMemcpyPtoP4"],
        "CALLBACK": ["CallbackData"],
    }
    lacking = {(f"Activity{kernel}", "bytes"), ("ActivityMemset4", "copyKind")}
    lacking |= {("ActivityMemcpyPtoP4", "correlationId")}
    lines = [
        "#include <stddef.h>\n#include <cupti.h>",
        *assertions(
            "shim/base/cupti_layout.h",
            "KIND_",
            "MEMCPY MEMCPY2 MEMSET KERNEL CONCURRENT_KERNEL",
            "CUPTI_ACTIVITY_KIND_",
        ),
        *assertions(
            "shim/base/cupti_layout.h", "DOMAIN_", "DRIVER_API RUNTIME_API", "CUPTI_CB_DOMAIN_"
        ),
        *assertions(
            "shim/base/cupti_layout.h",
            "ERROR_",
            "MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED",
            "CUPTI_ERROR_",
        ),
    ]
    for group, member, offset in re.findall(
        r"\b(KERNEL|COPY|PEER|AT|CALLBACK)_([a-z]\w+) = (\d+)", source
    ):
        lines += [
            f'_Static_assert(offsetof(CUpti_{struct}, {member}) == {offset}, "{struct} {member}");'
            for struct in structs[group]
            if (struct, member) not in lacking or group == "PEER"
        ]
    homes = [home, RUNTIMES[major], "11.8/nvidia/cuda_nvcc" if major < 13 else ""]
    assert len(lines) > 25
    compile_c(
        tmp_path / "checked.o",
        "\n".join(lines),
        "-c",
        *(f"-I{nvidia / each}/include" for each in homes),
    )
