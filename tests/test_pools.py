"""The tensors inside a pool, on the simulated GPU. WRONG tells a mistake from its fix."""

import json
import re
import sys
from pathlib import Path

import pytest
from support import compile_library, must, needs
from test_report import in_chromium, report

# The first finding's rule, severity and line, what it must say, and the script.
CASES = {
    "kept-results": (
        "leak error 4",
        r"tensors made at p.py:4.*, 8.0 MiB more each step.*a list or a cache",
        """kept = []
for step in range(300):
    result = Tensor(8 * MiB)
    scratch = Tensor(100 * MiB); del scratch
    WRONG and kept.append(result); wait()""",
    ),
    "kept-graph": (
        "leak error 4",
        r"autograd was recording.*last result of that graph is made at p.py:5.*\.detach",
        """kept = []
for step in range(300):
    hidden = forward(lambda: Tensor(8 * MiB, True))
    loss = Tensor(512, True)
    kept.append((hidden, loss) if WRONG else 0); wait()""",
    ),
    "kept-twice": (
        "leak error 4",
        "300.0 MiB more each step",
        """kept = []
for step in range(9):
    kept.append(forward(lambda: [Tensor(30 * MiB) for _ in range(10)])); wait()
    WRONG or kept.clear()""",
    ),
    "server": (
        "leak warning 4",
        r"outlived 1\d\d refusals",
        """cache = {}
for request in range(300):
    try: cache[request if WRONG else 0] = Tensor(8 * MiB); wait()
    except OutOfMemoryError: pass""",
    ),
    "layers-that-wait": (
        "oom error 3",
        "the forward pass's tensors do not fit on GPU 0.*smaller batch",
        """def layer():
    result = Tensor((32 if WRONG else 4) * MiB, True); wait(); return result
forward(lambda: [layer() for _ in range(100)])""",
    ),
    "weights-that-wait": (
        "oom error 2",
        "the weights do not fit on GPU 0.*smaller batch will not help",
        """loading(lambda: [(Tensor(16 * MiB), wait()) for _ in range(100 if WRONG else 9)])""",
    ),
    "cache-then-giant": (
        "oom error 5",
        "PyTorch ran out of memory on GPU 0: 1000.0 MiB more",
        """kept = []
for step in range(20): kept.append(Tensor(8 * MiB)); wait()
for step in range(200): Tensor(MiB); wait()
Tensor((1000 if WRONG else 500) * MiB)""",
    ),
    "data-then-a-model": (
        "oom error 4",
        "forward pass's tensors do not fit.*320.0 MiB in 20 tensors made at p.py:3.*piled up over",
        """data = []
for batch in range(20): data.append(Tensor(16 * MiB)); wait()
forward(lambda: [Tensor(100 * MiB, True) for _ in range(8 if WRONG else 4)])""",
    ),
    "data-then-a-larger-batch": (
        "oom error 4",
        "ran out of memory on GPU 0: 500.0 MiB more",
        """data = []
for batch in range(40): data.append(Tensor(16 * MiB)); wait()
for size in [9] * 6 + [500 if WRONG else 9]: Tensor(size * MiB); wait()""",
    ),
    "kept-now-and-then": (
        "leak error 4",
        ", 1.6 MiB more each step",
        """kept = []
for step in range(700):
    result = Tensor(16 * MiB)
    WRONG and step % 10 == 0 and kept.append(result); del result; wait()""",
    ),
    "results-joined": (
        "oom error 2",
        "made at p.py:2 in <module>, which grew in each of the last 16 steps",
        """for step in range(1, 20 if WRONG else 9): joined = Tensor(step * 30 * MiB); wait()""",
    ),
    "cap": (
        "oom error 3",
        "pool is capped.*Raise the cap",
        """pool.cap = (100 if WRONG else 300) * MiB
Tensor(200 * MiB)""",
    ),
    "cap-beside-others": (
        "oom error 3",
        "pool is capped",
        """machine(others=600 * MiB); pool.cap = (100 if WRONG else 300) * MiB
Tensor(200 * MiB)""",
    ),
    "others": (
        "oom-other-process error 3",
        "PyTorch failed because other processes hold 900",
        """machine(others=(900 if WRONG else 100) * MiB)
Tensor(200 * MiB)""",
    ),
    "fragments": (
        "fragmentation error 4",
        r"largest free piece is 14.0 MiB.*"
        r"around 60 tensors \(120.0 MiB\) made at p.py:2.*expandable",
        """small = [Tensor(2 * MiB) for _ in range(480)]
small = small[::8] if WRONG else small[:60]
Tensor(200 * MiB)""",
    ),
    "cache-starves-library": (
        "oom-disguised error 5",
        r"keeps 1000.0 MiB that it does not use. Call torch.cuda.empty_cache",
        """Tensor(1000 * MiB)
WRONG or pool.empty_cache()
answer("cublasCreate_v2", lambda: cu.status.cuMemAlloc_v2(c.byref(c.c_uint64()), 64 * MiB) and 1)
made(cublas.cublasCreate_v2)""",
    ),
    "leak-starves-library": (
        "leak error 3",
        "cublasCreate then ran out of memory at p.py:5",
        """kept = []
for step in range(62 if WRONG else 3): kept.append(Tensor(16 * MiB)); wait()
answer("cublasCreate_v2", lambda: cu.status.cuMemAlloc_v2(c.byref(c.c_uint64()), 64 * MiB) and 1)
made(cublas.cublasCreate_v2)""",
    ),
    "into-the-neighbour": (
        "out-of-bounds error 3",
        "needs 4,096 bytes, and has 3,072",
        """out, neighbour = Tensor(4096), Tensor(4096)
cu.cuMemsetD8_v2(out.address + 1024, 0, 4096 if WRONG else 3072)
cu.cuMemsetD8_v2(out.address, 0, 16 * MiB)  # the whole segment""",
    ),
    "freed": (
        "use-after-free warning 4",
        "Keep a reference",
        """address = Tensor(4096).address
other = WRONG and Tensor(32 * MiB)
cu.cuMemsetD8_v2(address, 0, 4096)""",
    ),
    "freed-outside-a-graph": (
        "use-after-free warning 6",
        "had been freed",
        """on = stream(); WRONG or cu.cuStreamBeginCapture_v2(on, 0)
address = Tensor(4096, on=on).address
WRONG or made(lambda graph: cu.cuStreamEndCapture(on, graph))
other = Tensor(32 * MiB)
cu.cuMemsetD8_v2(address, 0, 4096)""",
    ),
}
LEAK = """kept = []
for step in range(STEPS):
    kept.append(Tensor(4 * MiB))
    scratch = Tensor(50 * MiB); del scratch; wait()"""


@pytest.fixture
def pooled(simulate):
    def record(script, settings="", **options):
        return simulate(f"start(); from pool import *; {settings}\n{script}", **options)

    return record


def words_of(finding):
    return " ".join([finding["summary"], *finding["evidence"], finding["fix"]])


@pytest.mark.parametrize("name", CASES)
def test_cause_and_near_miss(cutrace, pooled, name):
    verdict, mention, script = CASES[name]
    pooled(script, "WRONG = True")
    (finding,) = cutrace.alarms()
    line = re.match(r"p.py:(\d+)", finding["place"])[1]
    assert f"{finding['rule']} {finding['severity']} {line}" == verdict, finding
    assert re.search(mention, words_of(finding)), words_of(finding)
    done = pooled(script, "WRONG = False")
    assert done.returncode == 0 and cutrace.alarms() == [], done.stderr


def test_growth_is_said_before_it_hurts(cutrace, pooled):
    done = pooled(LEAK, "STEPS = 51")
    (finding,) = cutrace.findings()
    assert (finding["rule"], finding["severity"]) == ("leak", "note")
    assert "p.py:4 in <module> pile up on GPU 0, by 4.0 MiB each step" in finding["summary"]
    assert re.search(r"1.0 GiB are full in .*, or 1[789]\d steps", words_of(finding))
    assert finding["summary"] in done.stderr and done.returncode == 0


@pytest.mark.parametrize(
    "script",
    [
        "for step in range(60): cache = Tensor((step + 1) * 2 * MiB); wait()",
        "kept = []\nfor step in range(400): kept = [*kept[-30:], Tensor(4 * MiB)]; wait()",
        "kept = []\nfor step in range(200): kept = [*kept[: step % 10], Tensor(9 * MiB)]; wait()",
    ],
    ids=["a longer cache", "a window", "accumulation"],
)
def test_what_is_bounded_or_replaced_is_no_leak(cutrace, pooled, script):
    assert pooled(script).returncode == 0
    assert "leak" not in [finding["rule"] for finding in cutrace.findings()]


def test_the_hosts_memory_is_not_the_gpus(cutrace, pooled):
    script = """pool.cap = MiB
try: Tensor(2 * MiB)
except OutOfMemoryError: pass
raise MemoryError("the parser ran out of memory")"""
    assert pooled(script).returncode == 1 and cutrace.alarms() == []


def test_memory_has_one_row_a_line(cutrace, pooled):
    pooled("""a = [Tensor(MiB), forward(lambda: Tensor(MiB)), Tensor(2 * MiB)]
b = Tensor(20 * MiB); del b
c = Tensor(MiB)""")
    (process,) = cutrace.json("memory")["processes"]
    (pool,) = process["pools"]
    assert [pool[f"{key}_bytes"] >> 20 for key in ("reserved", "live", "free")] == [36, 24, 12]
    assert [(row["place"], row["count"], row["bytes"] >> 20) for row in pool["tensors"]] == [
        ("p.py:3 in <module>", 1, 20),
        ("p.py:2 in <module>", 2, 3),
        ("p.py:2 in <lambda>", 1, 1),
    ]
    calls = cutrace.calls("--api", "poolAllocate")
    assert process["pools_at"] == calls[3]["id"]
    (later,) = cutrace.json("memory", "--at", calls[4]["id"])["processes"][0]["pools"]
    assert later["live_bytes"] == 5 << 20
    assert (
        "36.0 MiB reserved, 24.0 MiB live, 12.0 MiB free" in cutrace("memory", cutrace.trace).stdout
    )


def test_diff_names_the_line_that_holds_more(cutrace, pooled):
    for steps in (3, 40):
        pooled(LEAK, f"STEPS = {steps}")
    rows = json.loads(cutrace("diff", "--json", "trace1", "trace2").stdout)["differences"]
    assert [(row["name"], row["good"], row["bad"]) for row in rows if "made at" in row["name"]] == [
        ("tensors made at p.py:4 in <module>, at the peak", "12.0 MiB", "160.0 MiB")
    ]


@pytest.mark.parametrize("name", ["kept-graph", "server", "fragments", "freed"])
@pytest.mark.parametrize("cuts", [[50], [30, 60, 100]], ids=str)
def test_max_size_keeps_the_diagnosis(cutrace, pooled, test_program, name, cuts):
    pooled(CASES[name][2], "WRONG = True")
    whole = cutrace.findings(), cutrace.json("memory")
    for cut in cuts:
        must(test_program("cut_trace"), cutrace.trace, cut)
    assert (cutrace.findings(), cutrace.json("memory")) == whole
    assert name == "freed" or cutrace.json("summary")["removed"] > 0


@needs("chromium")
def test_report_has_flames_and_zooms(cutrace, pooled):
    pooled(LEAK, "STEPS = 300")
    page = report(cutrace, cutrace.trace)
    assert re.search(r'class="own" title="9\d\d.0 MiB: p.py:4 in &lt;module&gt;"', page)
    assert re.search(r'<i class="layer0"></i>p.py:4 in', page)
    probe = """<script>{
const box = plot.getBoundingClientRect(), view = document.getElementById("span").viewBox.baseVal;
const whole = view.width; plot.setPointerCapture = () => {};
for (const [type, share] of [["pointerdown", 0.5], ["pointerup", 0.7]])
  plot.dispatchEvent(new PointerEvent(type, {clientX: box.x + share * box.width}));
const zoomed = view.width; plot.dispatchEvent(new Event("dblclick"));
document.title = [zoomed / whole, view.width / whole].map((x) => x.toFixed(1)).join("|");
}</script>"""
    shown = in_chromium(re.sub(r"<meta http-equiv[^>]*>", "", page) + probe)
    assert "<title>0.2|1.0</title>" in shown


def test_unknown_releases_are_left_alone(cutrace):
    compile_library("libc10.so", "int _ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE() {}")
    compile_library("cupy/cuda/other.so", "")
    Path("cupy/cuda/memory.py").write_text(
        "class MemoryPool: malloc = len\nMemoryPointer = PooledMemory = OutOfMemoryError = int"
    )
    script = """import ctypes, cupy.cuda.memory as memory
ctypes.CDLL("./libc10.so")._ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE(8, 8, 8, 8, 1)
ctypes.CDLL("./cupy/cuda/other.so")
print([memory.MemoryPool.malloc("abc") for _ in range(2)])"""
    assert cutrace.record(sys.executable, "-c", script).stdout == "[3, 3]\n"
    assert cutrace.calls() == []
