"""NVIDIA's own libraries, in the calls that work without a GPU."""

import json
import re
import shutil
from pathlib import Path

import pytest
from support import TESTS, compile_c, compile_library, must, run

without_driver = pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="has a driver")

HEADERS = "".join(
    f"#include <{name}.h>\n" for name in ("assert", "dlfcn", "signal", "stdio", "unistd")
)
TENSOR = "cudnnTensorDescriptor_t t; cudnnCreateTensorDescriptor(&t);"


@pytest.fixture
def link(nvidia):
    """Builds a main that uses the header and library of one of the fetched packages."""

    def program(package, header, library, body):
        home, common = nvidia / package, nvidia / "current/nvidia/cu13"
        source = f"{HEADERS}#include <{header}>\nint main(void) {{{body}}}"
        flags = [f"-I{home}/include", f"-I{common}/include", f"-Wl,-rpath,{home}/lib", "-w"]
        return compile_c("program", source, *flags, home / "lib" / library)

    return program


@pytest.fixture
def cudnn(link):
    def program(body, major=9):
        package = "current/nvidia/cudnn" if major == 9 else "12.1/nvidia/cudnn"
        return link(package, "cudnn.h", f"libcudnn.so.{major}", body)

    return program


@pytest.mark.parametrize(("major", "status", "version"), [(9, 2000, "9.19.0"), (8, 3, "8.9.7")])
def test_negative_size_by_the_version_loaded(cutrace, cudnn, major, status, version):
    body = (
        "return !!cudnnSetTensor4dDescriptor(t, CUDNN_TENSOR_NHWC, CUDNN_DATA_HALF, 2, -3, 5, 7);"
    )
    cutrace.record(cudnn(TENSOR + body, major))
    created, failed = cutrace.calls()
    assert (failed["status"], failed["status_name"]) == (status, "CUDNN_STATUS_BAD_PARAM")
    assert failed["library"] == "cudnn" and failed["args"] == {
        "tensorDesc": created["args"]["tensorDesc"],
        "format": "CUDNN_TENSOR_NHWC",
        "dataType": "CUDNN_DATA_HALF",
        **{"n": 2, "c": -3, "h": 5, "w": 7},
    }
    (finding,) = cutrace.findings()
    assert (finding["rule"], finding["severity"]) == ("bad-argument", "error")
    assert "c is -3" in finding["summary"] and finding["place"].endswith(" in main")
    assert cutrace.json("libs")["libraries"][0]["version"] == version


@pytest.mark.parametrize(("side", "rules"), [(1 << 16, ["size-overflow"]), (1 << 15, [])])
def test_arrays_and_the_element_limit(cutrace, cudnn, side, rules):
    body = f"""int sizes[] = {{1, 1, {side}, {side}}}, strides[] = {{1, 1, {side}, 1}};
        return !!cudnnSetTensorNdDescriptorEx(t, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 4, sizes);"""
    cutrace.record(cudnn(TENSOR + body))
    assert cutrace.calls()[1]["args"]["dimA"] == [1, 1, side, side]
    assert [finding["rule"] for finding in cutrace.findings()] == rules


def test_the_program_still_gets_cudnns_error_text(cutrace, cudnn):
    body = """char text[300];
        cudnnSetTensor4dDescriptor(t, 0, 0, -1, 1, 1, 1);
        for (int i = 0; i < 2; i++) { cudnnGetLastErrorString(text, sizeof text); puts(text); }
        cudnnSetTensor4dDescriptor(0, 0, 0, 1, 1, 1, 1);
        cudnnGetLastErrorString(text, 8);
        puts(text);"""
    program = cudnn(TENSOR + body)
    assert cutrace.record(program).stdout == must(program)
    assert cutrace.calls("--errors")[0]["library_log"] == must(program).splitlines()[0] != ""
    assert cutrace.alarms() == []


def test_failed_descriptor_is_blamed_for_its_later_use(cutrace, cudnn):
    body = """cudnnSetTensor4dDescriptor(t, 0, 0, 0, 1, 1, 1);
        cudnnFilterDescriptor_t w;
        cudnnConvolutionDescriptor_t c;
        int n;
        cudnnCreateFilterDescriptor(&w);
        cudnnCreateConvolutionDescriptor(&c);
        return !!cudnnGetConvolution2dForwardOutputDim(c, t, w, &n, &n, &n, &n);"""
    cutrace.record(cudnn(TENSOR + body))
    (finding,) = cutrace.alarms()
    assert "n is 0" in finding["summary"] and "OutputDim" in " ".join(finding["evidence"])


@pytest.mark.parametrize(
    ("ending", "rules"),
    [
        ("cudnnGetPooling2dForwardOutputDim(pool, t, 0, 0, 0, 0);", ["unfinished-call"]),
        ("raise(15);", []),
    ],
)
def test_earlier_failure_is_not_blamed_for_another_death(cutrace, cudnn, ending, rules):
    body = """cudnnSetTensor4dDescriptor(t, 0, 0, 0, 1, 1, 1);
        cudnnPoolingDescriptor_t pool;
        cudnnCreatePoolingDescriptor(&pool);"""
    assert cutrace.record(cudnn(TENSOR + body + ending)).returncode < 0
    assert [finding["rule"] for finding in cutrace.alarms()] == rules


@pytest.mark.parametrize(("late", "rules"), [(True, ["use-after-free"]), (False, [])])
def test_descriptor_after_its_destruction(cutrace, cudnn, late, rules):
    steps = [
        "cudnnGetTensorSizeInBytes(t, &size); cudnnSetTensor4dDescriptor(t, 0, 0, 1, 1, 1, 1);"
    ]
    steps.insert(0 if late else 1, "cudnnDestroyTensorDescriptor(t);")
    cutrace.record(cudnn(f"{TENSOR} size_t size; {''.join(steps)} _exit(0);"))
    assert [finding["rule"] for finding in cutrace.alarms()] == rules


@pytest.mark.parametrize(("scale", "alpha"), [("FLOAT", "float"), ("DOUBLE", "double")])
def test_alpha_has_the_type_of_its_tensor(cutrace, cudnn, scale, alpha):
    body = f"""{alpha} alpha = 0.1;
        cudnnSetTensor4dDescriptor(t, 0, CUDNN_DATA_{scale}, 1, 1, 1, 1);
        cudnnScaleTensor(0, t, (void *)16, &alpha);
        cudnnScaleTensor(0, t, (void *)16, (void *)0x100000000000);"""
    assert cutrace.record(cudnn(TENSOR + body)).returncode == 0
    alphas = [call["args"]["alpha"] for call in cutrace.calls("--api", "cudnnScaleTensor")]
    assert alphas == [0.1, "0x100000000000"]


def test_a_setting_that_succeeds_replaces_one_that_failed(cutrace, cudnn):
    body = """double alpha = 0.1;
        cudnnSetTensor4dDescriptor(t, 0, CUDNN_DATA_FLOAT, 1, 1, 1, 1);
        cudnnSetTensor4dDescriptor(t, 0, CUDNN_DATA_FLOAT, 1, -1, 1, 1);
        cudnnSetTensor4dDescriptor(t, 0, CUDNN_DATA_DOUBLE, 1, 1, 1, 1);
        return !!cudnnScaleTensor(0, t, (void *)16, &alpha);"""
    cutrace.record(cudnn(TENSOR + body))
    assert "alpha=0.1)" in cutrace("diagnose", cutrace.trace).stdout


def test_backend_attributes_are_decoded_and_shown_as_tensors(cutrace, cudnn):
    body = """cudnnBackendDescriptor_t d;
        cudnnDataType_t type = CUDNN_DATA_HALF;
        int64_t sizes[] = {2, 3, 4}, strides[] = {12, 4};
        cudnnBackendCreateDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR, &d);
        cudnnBackendSetAttribute(d, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type);
        cudnnBackendSetAttribute(d, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, 3, sizes);
        cudnnBackendSetAttribute(d, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, 2, strides);
        return !!cudnnBackendFinalize(d);"""
    cutrace.record(cudnn(body))
    values = [call["args"]["arrayOfElements"] for call in cutrace.calls("--api", "*SetAttribute")]
    assert values == [["CUDNN_DATA_HALF"], [2, 3, 4], [12, 4]]
    (finding,) = cutrace.findings()
    assert finding["rule"] == "bad-argument" and "sizes [2, 3, 4]" in " ".join(finding["evidence"])


def test_nvrtc_options_are_recorded_and_its_source_is_not(cutrace, link):
    body = """nvrtcProgram p;
        const char *options[] = {"-arch=sm_90", "-std=c++17"};
        nvrtcCreateProgram(&p, "__global__ void trade_secret() {}", "k.cu", 0, 0, 0);
        return nvrtcCompileProgram(p, 2, options);"""
    program = link("current/nvidia/cu13", "nvrtc.h", "libnvrtc.so.13", body)
    assert cutrace.preload(program).returncode == 0
    created, compiled = cutrace.calls("--api", "nvrtc*")
    assert created["args"]["name"] == "k.cu"
    assert compiled["args"]["options"] == ["-arch=sm_90", "-std=c++17"]
    assert not any(b"trade_secret" in path.read_bytes() for path in cutrace.trace.iterdir())


@pytest.mark.parametrize(
    ("option", "source", "words"),
    [
        ("-arch=sm_70", "", "NVRTC 13.0 refused sm_70: nvrtc: error: invalid value"),
        ("-w", "void f() { f(trade_secret_2); }", 'k.cu(1): error: identifier "..." is undefined'),
        ("-w", "__nv_bfloat16 x;", 'identifier "__nv_bfloat16" is undefined'),
        ("-w", "int x;\\n#error trade_secret", "k.cu(2): catastrophic error: #error directive"),
        ("-w", 'int x; static_assert(0, \\"trade_secret\\");', "static assertion failed"),
        ("-w", "int x;\\n#include <absent.h>", 'source file "absent.h"'),
    ],
)
def test_nvrtc_is_quoted_without_the_source(cutrace, link, option, source, words):
    body = f"""nvrtcProgram p; const char *option = "{option}"; static char log[4096];
        nvrtcCreateProgram(&p, "__device__ void trade_secret(int); __device__ {source or "int x;"}",
                           "k.cu", 0, 0, 0);
        int status = nvrtcCompileProgram(p, 1, &option);
        nvrtcGetProgramLog(p, log); puts(log); return status;"""
    program = link("current/nvidia/cu13", "nvrtc.h", "libnvrtc.so.13", body)
    assert cutrace.preload(program).stdout == run(program).stdout
    (finding,) = cutrace.alarms()
    assert finding["rule"] == "compile-error" and words in finding["summary"]
    assert not any(b"trade_secret" in path.read_bytes() for path in cutrace.trace.iterdir())


def test_nvjitlink_is_quoted(cutrace, link):
    body = """nvJitLinkHandle h; const char *option = "-arch=sm_90";
        char ptx[] = ".version 8.0\\n.target sm_90\\n.address_size 64\\n.entry k() { frob; }";
        nvJitLinkCreate(&h, 1, &option);
        return nvJitLinkAddData(h, NVJITLINK_INPUT_PTX, ptx, sizeof ptx, "k") ||
            nvJitLinkComplete(h);"""
    cutrace.record(link("12.9/nvidia/nvjitlink", "nvJitLink.h", "libnvJitLink.so.12", body))
    (finding,) = cutrace.alarms()
    assert finding["rule"] == "compile-error" and "'...'" in finding["summary"]
    assert "frob" not in str(finding)


def test_what_a_library_prints_is_quoted(cutrace):
    source = """#include <stdio.h>
        int cusparseGetVersion() { return 0; }
        int cusparseCreate() { return 0; }
        int cusparseCreateDnVec(void *made, long size) { return size ? PRINT, 3 : 3; }"""
    prints = {
        'fprintf(stderr, " ** On entry to %s: size %ld\\n", "it", size)': "On entry to it: size 7",
        'fwrite(" ** On entry to it: no\\n", 1, 23, stderr)': "On entry to it: no",
    }
    for statement, words in prints.items():
        library = compile_library("libcusparse.so.12", source.replace("PRINT", statement), "-w")
        body = "cusparseCreate(0); cusparseCreateDnVec(0, 0L); return cusparseCreateDnVec(0, 7L);"
        program = compile_c("program", f"int main() {{{body}}}", library.resolve(), "-w")
        done = cutrace.record(program, env={"LD_LIBRARY_PATH": "."})
        assert done.stderr.startswith(f" ** {words}\n")
        logs = [call.get("library_log", "").strip() for call in cutrace.calls("--errors")]
        assert logs == ["", words] and cutrace.alarms()[0]["summary"].endswith(f"because: {words}")


def test_nccl_is_quoted(cutrace, link):
    body = "ncclUniqueId id; return ncclGetUniqueId(&id);"
    program = link("nccl/nvidia/nccl", "nccl.h", "libnccl.so.2", body)
    cutrace.record(program, env={"NCCL_SOCKET_IFNAME": "=absent0"})
    (finding,) = cutrace.alarms()
    assert finding["rule"] == "nccl-setup" and "no socket interface found" in finding["summary"]
    assert "NCCL_SOCKET_IFNAME==absent0" in str(finding["evidence"]).replace("'", "")


@without_driver
def test_structs_flags_and_results(cutrace, link):
    body = """cudaEvent_t event;
        struct cudaChannelFormatDesc format =
            cudaCreateChannelDesc(8, 16, 0, 0, cudaChannelFormatKindFloat);
        assert(format.y == 16 && format.f == cudaChannelFormatKindFloat);
        cudaEventCreateWithFlags(&event, cudaEventDisableTiming | cudaEventInterprocess | 64);
        cudaLaunchKernel(main, (dim3){1, 2, 3}, (dim3){4, 5, 6}, 0, 7, 0);"""
    program = link("current/nvidia/cu13", "cuda_runtime_api.h", "libcudart.so.13", body)
    assert cutrace.record(program).returncode == 0
    event, launch = (call["args"] for call in cutrace.calls())
    assert event == {"event": None, "flags": "cudaEventDisableTiming|cudaEventInterprocess|0x40"}
    assert (launch["blockDim"], launch["sharedMem"]) == ({"x": 4, "y": 5, "z": 6}, 7)


@without_driver
@pytest.mark.parametrize("library", ["libcudart.so.13", "libcudart_static.a"])
@pytest.mark.parametrize(("ending", "alarms"), [("return 1", ["no-driver"]), ("return 0", [])])
def test_no_driver(cutrace, link, library, ending, alarms):
    body = f"int count; if (cudaGetDeviceCount(&count)) {ending};"
    cutrace.record(link("current/nvidia/cu13", "cuda_runtime_api.h", library, body))
    assert [finding["rule"] for finding in cutrace.alarms()] == alarms


@pytest.mark.parametrize(
    ("folder", "answer", "rule", "words"),
    [
        ("stubs", "return 34", "stub-driver", "stubs off the library path"),
        ("old", "*version = 12040; return 0", "driver-too-old", "CUDA 12.4"),
    ],
)
@pytest.mark.parametrize("library", ["libcudart.so.13", "libcudart_static.a"])
def test_unusable_driver(cutrace, link, library, folder, answer, rule, words):
    source = f"""int cuDriverGetVersion(int *version) {{ {answer}; }}
        int cuGetProcAddress_v2(const char *name, void **found) {{
            void *self = cuGetProcAddress_v2;
            *found = !__builtin_strcmp(name, "cuDriverGetVersion") ? cuDriverGetVersion : 0;
            *found = !__builtin_strcmp(name, "cuGetProcAddress") ? self : *found;
            return cuDriverGetVersion(&(int){{0}});
        }}"""
    compile_library(f"{folder}/libcuda.so.1", source, "-Wl,-Bsymbolic")
    body = "void *p; return cudaMalloc(&p, 1);"
    program = link("current/nvidia/cu13", "cuda_runtime_api.h", library, body)
    cutrace.record(program, env={"LD_LIBRARY_PATH": folder})
    (finding,) = cutrace.alarms()
    assert finding["rule"] == rule and words in finding["fix"]


def test_older_nvjitlink_comes_first(cutrace, link, nvidia):
    body = (
        'nvJitLinkHandle h; const char *arch = "-arch=sm_90"; return nvJitLinkCreate(&h, 1, &arch);'
    )
    program = link("12.9/nvidia/nvjitlink", "nvJitLink.h", "libnvJitLink.so.12", body)
    old, new = (nvidia / release / "nvidia/nvjitlink/lib" for release in ("12.1", "12.9"))
    assert cutrace.record(program, env={"LD_LIBRARY_PATH": f"{new}:{old}"}).returncode == 0
    assert cutrace.names("--api", "nvJit*") == ["nvJitLinkCreate"] and cutrace.findings() == []
    cutrace.record(program, env={"LD_LIBRARY_PATH": f"{old}:{new}"})
    (finding,) = cutrace.findings()
    assert finding["rule"] == "symbol-missing" and "__nvJitLinkCreate_12_9" in finding["summary"]
    assert str(old) in finding["summary"] and str(new) in finding["fix"]


@pytest.mark.parametrize("driver", [11080, 12090, 13000])
@pytest.mark.parametrize(("major", "home"), [(12, "12.9/*/cuda_runtime"), (13, "current/*/cu13")])
def test_check_knows_a_static_runtime(cutrace, nvidia, driver, major, home):
    (runtime,) = nvidia.glob(f"{home}/lib/libcudart_static.a")
    compile_c("static", "int cudaFree(void *); int main() { return cudaFree(0); }", runtime, "-s")
    compile_library(
        "old/libcuda.so.1",
        f"""int cuDriverGetVersion(int *version) {{ *version = {driver}; return 0; }}
        int cuInit() {{ return 1; }} int cuDeviceComputeCapability() {{ return 1; }}""",
    )
    done = cutrace("check", "static", env={"LD_LIBRARY_PATH": "old"})
    assert (f"static is of CUDA {major}," in done.stdout) == (driver // 1000 < major), done.stdout
    assert done.returncode == (driver // 1000 < major)


@pytest.mark.parametrize(
    ("blas", "lt", "rules"),
    [
        ("12.9", "12.1", ["library-mismatch"]),
        ("12.1", "12.9", ["library-mismatch"]),
        ("12.9", "12.9", []),
    ],
)
def test_cublas_with_another_releases_lt(cutrace, link, nvidia, blas, lt, rules):
    Path("mixed").mkdir()
    Path("mixed/libcublasLt.so.12").symlink_to(nvidia / lt / "nvidia/cublas/lib/libcublasLt.so.12")
    body = "int v; return cublasGetProperty(MAJOR_VERSION, &v);"
    program = link(f"{blas}/nvidia/cublas", "cublas_v2.h", "libcublas.so.12", body)
    env = {"LD_LIBRARY_PATH": "mixed", "LD_BIND_NOW": "1"}
    cutrace.record(program, env=env)
    checked = json.loads(cutrace("check", "--json", program, env=env).stdout)["findings"]
    assert [f["rule"] for f in cutrace.alarms()] == [f["rule"] for f in checked] == rules


def test_cudnn_without_one_of_its_parts(cutrace, cudnn, nvidia):
    program = cudnn(TENSOR + "return !!cudnnSetTensor4dDescriptor(t, 0, 0, 1, 1, 1, 1);", major=8)
    Path("partial").mkdir()
    shutil.copy(nvidia / "12.1/nvidia/cudnn/lib/libcudnn.so.8", "partial")
    assert cutrace.record(program, env={"LD_LIBRARY_PATH": "partial"}).returncode != 0
    finding = cutrace.findings()[0]
    assert finding["rule"] == "library-missing" and "libcudnn_ops_infer.so.8" in finding["summary"]


def test_cudnn_with_another_releases_part(cutrace, cudnn, nvidia):
    program = cudnn(TENSOR + "return !!cudnnSetTensor4dDescriptor(t, 0, 0, 1, 1, 1, 1);")
    assert cutrace.record(program).returncode == 0 and cutrace.findings() == []
    older = nvidia / "cudnn-9.12/nvidia/cudnn/lib/libcudnn_ops.so.9"
    Path("mixed").mkdir()
    Path("mixed/libcudnn_ops.so.9").symlink_to(older)
    cutrace.record(program, env={"LD_LIBRARY_PATH": "mixed"})
    (finding,) = cutrace.alarms()
    assert finding["rule"] == "library-mismatch" and "mixed/libcudnn_ops" in json.dumps(finding)


def build_reproducer(cutrace, nvidia, *options):
    must(cutrace.binary, "repro", *options, "-o", "my bug.c", cutrace.trace)
    source = Path("my bug.c").read_text()
    home = nvidia / "current/nvidia"
    Path("libcudnn.so").unlink(missing_ok=True)
    Path("libcudnn.so").symlink_to(home / "cudnn/lib/libcudnn.so.9")
    env = {
        "CUDA_HOME": home / "cu13",
        "CPATH": home / "cudnn/include",
        "LIBRARY_PATH": ".",
        "LD_LIBRARY_PATH": home / "cudnn/lib",
    }
    return source, run("sh", "-c", source.splitlines()[0].removeprefix("//"), env=env)


def test_reproducer_fails_as_the_program_did(cutrace, cudnn, nvidia):
    body = """cudnnFilterDescriptor_t unrelated;
        cudnnCreateFilterDescriptor(&unrelated);
        for (int n = 2; n > -5; n -= 3)
            if (cudnnSetTensor4dDescriptor(t, 0, CUDNN_DATA_HALF, n + n * (n < 0) * 3, 128, 6, 7))
                return 1;"""
    cutrace.record(cudnn(TENSOR + body))
    source, done = build_reproducer(cutrace, nvidia)
    assert (done.returncode, done.stdout) == (1, "cudnnSetTensor4dDescriptor returned 2000\n")
    assert "CUDNN_DATA_HALF, -4," in source and "Filter" not in source
    assert len(source.splitlines()) < 40
    assert build_reproducer(cutrace, nvidia, "--call", "1.3")[1].returncode == 0


def test_reproducer_has_the_last_setting_of_each_descriptor(cutrace, cudnn, nvidia):
    body = """cudnnFilterDescriptor_t w;
        cudnnConvolutionDescriptor_t c;
        int n, sizes[] = {8, 5, 3, 3};
        cudnnCreateFilterDescriptor(&w);
        cudnnDestroyFilterDescriptor(w);
        cudnnCreateFilterDescriptor(&w);
        cudnnCreateConvolutionDescriptor(&c);
        cudnnSetConvolution2dDescriptor(c, 0, 0, 1, 1, 1, 1, 0, 0);
        cudnnSetFilterNdDescriptor(w, 0, 0, 4, sizes);
        for (int i = 1000; i >= 3; i--) cudnnSetTensor4dDescriptor(t, 0, 0, 1, i, 9, 9);
        return !!cudnnGetConvolution2dForwardOutputDim(c, t, w, &n, &n, &n, &n);"""
    cutrace.record(cudnn(TENSOR + body))
    source, done = build_reproducer(cutrace, nvidia)
    assert done.returncode == 1 and "OutputDim returned 2000" in done.stdout
    assert source.count("cudnnSetTensor4d") == source.count("cudnnCreateFilter") == 1
    assert "(int[]){8, 5, 3, 3}" in " ".join(source.split())


def test_names_in_a_trace_do_not_become_code(cutrace, cudnn):
    cutrace.preload(cudnn(TENSOR + "return !!cudnnSetTensor4dDescriptor(t, 0, 0, 0, 1, 1, 1);"))
    (description,) = cutrace.trace.glob("api-*")
    changed = description.read_bytes().replace(b"CUDNN_TENSOR_NCHW\0", b"some_other_symbol\0")
    description.write_bytes(changed)
    done = cutrace("repro", "-o", "bug.c", cutrace.trace)
    assert done.returncode == 2 and "names" in done.stderr and not Path("bug.c").exists()


def test_replay_uses_the_library_on_this_machines_path(cutrace, cudnn, nvidia):
    cutrace.record(cudnn(TENSOR + "return !!cudnnSetTensor4dDescriptor(t, 0, 0, -4, 1, 1, 1);"))
    other = {"LD_LIBRARY_PATH": nvidia / "cudnn-9.12/nvidia/cudnn/lib"}
    done = cutrace("replay", cutrace.trace, env=other)
    assert done.returncode == 1 and "alone: returned CUDNN_STATUS_BAD_PARAM (2000)" in done.stdout
    assert "verdict: fails always" in done.stdout
    assert cutrace("replay", "--call", "1.1", cutrace.trace, env=other).returncode == 0
    for body, verdict in (
        ("*(volatile int *)0 = 1", "crashed with SIGSEGV"),
        ("pause()", "in time"),
    ):
        source = f"""#include <unistd.h>
            int cudnnCreateTensorDescriptor() {{ return 0; }}
            int cudnnSetTensor4dDescriptor() {{ return {body}; }}"""
        compile_library("odd/libcudnn.so.9", source)
        done = cutrace("replay", "--time-limit", 1, cutrace.trace, env={"LD_LIBRARY_PATH": "odd"})
        assert done.returncode == 1 and verdict in done.stdout


def test_two_runtimes_are_a_note(cutrace, link, nvidia):
    older = nvidia / "12.9/nvidia/cuda_runtime/lib/libcudart.so.12"
    body = f'cudaGetErrorName(0); return !dlopen("{older}", 2);'
    cutrace.record(link("current/nvidia/cu13", "cuda_runtime_api.h", "libcudart.so.13", body))
    assert [(f["rule"], f["severity"]) for f in cutrace.findings()] == [
        ("library-mismatch", "note")
    ]


@pytest.mark.parametrize(
    ("package", "library", "name"),
    [
        ("current/nvidia/cu13", "libcudart.so.13", "runtime"),
        ("12.9/nvidia/cuda_runtime", "libcudart.so.12", "runtime"),
        ("current/nvidia/cudnn", "libcudnn.so.9", "cudnn"),
        ("12.1/nvidia/cudnn", "libcudnn.so.8", "cudnn"),
        ("12.1/nvidia/cublas", "libcublas.so.12", "cublas"),
        ("12.9/nvidia/cublas", "libcublasLt.so.12", "cublasLt"),
        ("current/nvidia/cu13", "libnvrtc.so.13", "nvrtc"),
        ("others/cutensor", "libcutensor.so.2", "cutensor"),
        ("others/nvidia/cu13", "libcusparseLt.so.0", "cusparseLt"),
        ("others/nvidia/cu13", "libcufile.so.0", "cufile"),
    ],
)
def test_every_public_function_is_described(nvidia, package, library, name):
    exported = set(re.findall(r" T (\w+)", must("nm", "-D", nvidia / package / "lib" / library)))
    headers = "".join(
        p.read_text(errors="replace") for p in (nvidia / package / "include").glob("*.h")
    )
    public = exported & set(re.findall(r"(\w+)\s*\(", headers))
    lines = (
        (TESTS.parent / f"tracer/api/libraries/{name}/signatures.jsonl").read_text().splitlines()
    )
    major = int(library.rpartition(".")[2])
    described = {entry.get("function") for entry in map(json.loads, lines) if major in entry["in"]}
    assert len(public) > 20 and public - described == set()


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize(
    ("code", "gpu", "has"),
    [
        ("arch=compute_80,code=sm_80", "sm_90", "sm_80 and no PTX"),
        ("arch=compute_80,code=sm_80", "8.6", None),
        ("arch=compute_86,code=sm_86", "SM_80", "sm_86 and no PTX"),
        ("arch=compute_80,code=compute_80", "90", None),
        ("arch=compute_90,code=compute_90", "sm_89", "no machine code and PTX for compute_90"),
        ("arch=compute_80,code=sm_80", "sm_87", "sm_80 and no PTX"),
        ("arch=compute_100f,code=compute_100f", "sm_103", None),
        (
            "arch=compute_100f,code=compute_100f",
            "sm_120",
            "no machine code and PTX for compute_100f",
        ),
        ("arch=compute_90a,code=compute_90a", "sm_100", "no machine code and PTX for compute_90a"),
    ],
)
def test_check_reads_fat_binaries(cutrace, code, gpu, has):
    Path("k.cu").write_text("__global__ void k() {} void run() { k<<<1, 1>>>(); }")
    must("nvcc", "-shared", "-Xcompiler", "-fPIC", "-gencode", code, "k.cu", "-o", "k.so")
    findings = json.loads(cutrace("check", "--json", "--arch", gpu, "k.so").stdout)["findings"]
    assert [f["summary"].split(", and")[0] for f in findings] == (
        [f"k.so has {has}"] if has else []
    )


@without_driver
@pytest.mark.parametrize(
    ("file", "function", "name", "version"),
    [
        ("cutensor/lib/libcutensor.so.2", "cutensorCreate", "cutensor", "2.9.0"),
        ("nvidia/cu13/lib/libcusparseLt.so.0", "cusparseLtInit", "cusparseLt", "0.10.0"),
        ("nvidia/cu13/lib/libcufile.so.0", "cuFileBufDeregister", "cufile", "1.20"),
    ],
)
def test_libraries_that_are_only_a_folder(cutrace, nvidia, file, function, name, version):
    script = f"""import ctypes as c
print(c.CDLL("{nvidia / "others" / file}").{function}(c.create_string_buffer(4096)))"""
    path = f"{nvidia}/13.0/nvidia/cu13/lib:{nvidia}/current/nvidia/cu13/lib"
    untraced = must("python3", "-c", script, env={"LD_LIBRARY_PATH": path})
    assert cutrace.record("python3", "-c", script, env={"LD_LIBRARY_PATH": path}).stdout == untraced
    (call,) = cutrace.calls("--api", function)
    assert (call["library"], call["status"]) == (name, int(untraced)) and call["status_name"]
    versions = {row["library"]: row["version"] for row in cutrace.json("libs")["libraries"]}
    assert versions[name] == version
