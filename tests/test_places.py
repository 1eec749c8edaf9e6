"""A finding's place is the user's line, whatever lies between it and the launch."""

import sys
from pathlib import Path

import pytest
from support import compile_library

FAULT = "launch(kernel('bad', 0.01, 700))"
ENGINE = """#include <memory>
#include <thread>
#include <dlfcn.h>
#include <cstdlib>
#include <cstring>
namespace torch::autograd {
struct Node { virtual void apply() = 0; };
struct GraphTask {};
struct InputBuffer {};
struct ReadyQueue {};
struct Engine {
    void compute_dependencies(Node *, GraphTask &, unsigned long);
    void evaluate_function(std::shared_ptr<GraphTask> &, Node *, InputBuffer &,
                           const std::shared_ptr<ReadyQueue> &);
};
// An older unwinder could not pass a frame of the shim.
static void check_caller(void *address) {
    Dl_info info;
    if (!dladdr(address, &info) || !strstr(info.dli_fname, "libtorch"))
        abort();
}
void Engine::compute_dependencies(Node *, GraphTask &, unsigned long) {
    check_caller(__builtin_return_address(0));
}
void Engine::evaluate_function(std::shared_ptr<GraphTask> &, Node *node, InputBuffer &,
                               const std::shared_ptr<ReadyQueue> &) {
    check_caller(__builtin_return_address(0));
    node->apply();
}
extern "C" int cuCtxSetCurrent(void *);
extern "C" int cuLaunchKernel(void *, int, int, int, int, int, int, int, void *, void *, void *);
namespace generated { struct MmBackward0 : Node {
    void *kernel;
    void apply() override { cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0); throw 1; }
}; }
extern "C" void backward(void *context, void *kernel) {
    auto task = std::make_shared<GraphTask>();
    generated::MmBackward0 node;
    InputBuffer inputs;
    node.kernel = kernel;
    Engine().compute_dependencies(&node, *task, 0);
    std::thread([&] {
        cuCtxSetCurrent(context);
        try { Engine().evaluate_function(task, &node, inputs, nullptr); } catch (int) {}
    }).join();
}
}"""


def test_work_in_autograds_thread_has_its_node_and_the_line_of_backward(cutrace, simulate, sim):
    flags = ["-lstdc++", "-pthread", sim / "libcuda.so.1"]
    Path("engine.cc").write_text(ENGINE)
    compile_library("libtorch_cpu.so", Path("engine.cc"), *flags)
    simulate("""start(notices_after=0.05); engine = c.CDLL("./libtorch_cpu.so")
context = c.c_void_p(made(cu.cuCtxGetCurrent))
engine.backward(context, c.c_void_p(kernel("good")))
wait(); engine.backward(context, c.c_void_p(kernel("bad", 0.01, 700)))
wait()""")
    (finding,) = cutrace.alarms()
    assert (finding["place"], finding["backward_node"]) == ("p.py:4 in <module>", "MmBackward0")
    assert "in autograd's MmBackward0" in cutrace("diagnose", cutrace.trace).stdout


@pytest.mark.parametrize(
    "file", ["<string>", "<eval_with_key>.3", f"/scratch/cache/ab/c{'a2' * 25}b.py"]
)
def test_generated_code_is_not_the_place(cutrace, simulate, file):
    simulate(f"start()\nexec(compile({FAULT!r}, {file!r}, 'exec'))\nwait()")
    assert cutrace.alarms()[0]["place"] == "p.py:2 in <module>"


def test_a_frame_that_dynamo_rewrote_is_not_the_place(cutrace, simulate):
    simulate(f"""start()
exec(compile({f"def _fn(): {FAULT}"!r}, "/site-packages/torch/_dynamo/eval_frame.py", "exec"))
def forward(): _fn()
forward()
wait()""")
    assert cutrace.alarms()[0]["place"] == "p.py:4 in <module>"


def test_a_librarys_frame_and_the_test_are_shown_beside_it(cutrace, sim):
    library = "def embedding(): cu.cuLaunchKernel(kernel('bad', 0.01, 700), *[1] * 6, 0, 0, 0, 0)"
    Path("test_model.py").write_text(f"""from sim import *
exec(compile({library!r}, "/site-packages/torch/nn/functional.py", "exec"))
def step(): embedding()
def test_step(): start(); step(); wait()
""")
    cutrace.record(sys.executable, "-m", "pytest", env={"PYTHONPATH": sim, "LD_LIBRARY_PATH": sim})
    text = cutrace("diagnose", cutrace.trace).stdout
    assert "--> test_model.py:3 in step, in embedding, during test_model.py::test_step (" in text
