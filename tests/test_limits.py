"""Limits hold in sum, and neither they nor the reader's own shortages change a diagnosis."""

import re
import resource
import shlex
from collections import Counter

import pytest
from support import compile_library, needs, run, trace_bytes

CAP = 16 << 20
CAPPED = ["--max-size", "16M"]


def test_threads_count_toward_max_size(cutrace, build):
    before = """pthread_barrier_t all;
        void *work(void *n) {
            for (int i = 0; i < 100; i++) cuMemFree_v2((uint64_t)n);
            pthread_barrier_wait(&all); pthread_barrier_wait(&all);
            if ((long)n == 300) exit(cuMemAlloc_v2(&(uint64_t){0}, 1L << 50));
            pause();
        }"""
    body = """pthread_t thread; pthread_barrier_init(&all, 0, 301);
        for (long i = 1; i <= 300; i++) pthread_create(&thread, 0, work, (void *)i);
        pthread_barrier_wait(&all); system("du -sb $CUTRACE_OUTPUT"); pthread_barrier_wait(&all);
        pause();"""
    done = cutrace.record(build(body, before=before), options=CAPPED)
    assert int(done.stdout.split()[0]) <= CAP
    assert Counter(cutrace.frees()) == dict.fromkeys(range(1, 301), 100)
    assert len({call["tid"] for call in cutrace.calls()}) == 300
    assert [(f["call"]["name"], f["severity"]) for f in cutrace.findings()] == [
        ("cuMemAlloc", "error")
    ]


def test_more_threads_inside_calls_than_there_is_room_for(cutrace, build):
    before = """pthread_barrier_t all;
        void meet(void *unused) { pthread_barrier_wait(&all); }
        void *work(void *unused) { cuLaunchHostFunc(0, meet, 0); return 0; }"""
    body = """pthread_t threads[40]; pthread_barrier_init(&all, 0, 40);
        for (int i = 0; i < 40; i++) pthread_create(threads + i, 0, work, 0);
        for (int i = 0; i < 40; i++) pthread_join(threads[i], 0);"""
    assert cutrace.record(build(body, before=before), options=CAPPED).returncode == 0
    summary = cutrace.json("summary")
    assert summary["lost"][0].startswith(f"{40 - summary['recorded']} calls of process")


@pytest.mark.skipif(run("unshare", "-rm", "true").returncode, reason="cannot mount")
@pytest.mark.parametrize("has_launcher", [True, False])
def test_the_last_of_a_disk_is_left_to_the_program(cutrace, build, tmp_path, has_launcher):
    body = """static char results[4 << 20];
        for (uint64_t i = 1; i < 3000000; i++) cuMemFree_v2(i * 0x9e3779b97f4a7c15);
        FILE *file = fopen("disk/results", "w");
        return fwrite(results, sizeof results, 1, file) != 1 || fclose(file);"""
    (tmp_path / "disk").mkdir()
    preload = ["env", f"LD_PRELOAD={cutrace.shim}", "CUTRACE_OUTPUT=disk/trace"]
    recorder = [cutrace.binary, "-q", "-o", "disk/trace"] if has_launcher else preload
    command = shlex.join(map(str, [*recorder, build(body)]))
    done = run("unshare", "-rm", "sh", "-c", f"mount -t tmpfs -o size=10m none disk; {command}")
    assert done.returncode == 0 and done.stderr.count("\n") == 1


def limited(kind, value):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (value, value))}


def test_the_reader_needs_few_descriptors(cutrace, build):
    program = build("return cuMemAlloc_v2(&(uint64_t){0}, 1L << atoi(argv[1]));")
    script = f"for i in $(seq 200); do {program} 4; done; {program} 50; exit $?"
    done = cutrace.record("sh", "-c", script, **limited(resource.RLIMIT_NOFILE, 24))
    assert "]: cuMemAlloc" in done.stderr and "incomplete" not in done.stderr
    for command in ("diagnose", "show", "summary", "memory"):
        few = cutrace(command, cutrace.trace, **limited(resource.RLIMIT_NOFILE, 16))
        assert (few.stdout, few.stderr) == (cutrace(command, cutrace.trace).stdout, "")


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (resource.RLIMIT_NOFILE, range(4, 16)),
        (resource.RLIMIT_AS, range(8 << 20, 64 << 20, 1 << 19)),
    ],
    ids=["descriptors", "memory"],
)
def test_the_readers_own_trouble_is_no_finding(cutrace, build, tmp_path, kind, values):
    plugin = compile_library(tmp_path / "elsewhere/libplugin.so", "")
    cutrace.preload(build(f'cuInit(0); return !dlopen("{plugin.name}", RTLD_NOW) && dlerror();'))
    whole = cutrace("diagnose", cutrace.trace)
    outcomes = Counter()
    for value in values:
        done = cutrace("diagnose", cutrace.trace, **limited(kind, value))
        if re.search("error while loading|GLib.*'malloc'", done.stderr) and not done.stdout:
            continue
        is_refused = done.returncode == 2 and re.search("open files|out of memory", done.stderr)
        assert is_refused or (done.stdout, done.stderr) == (whole.stdout, ""), (value, done)
        outcomes[done.returncode] += 1
    assert outcomes[1] and outcomes[2] and "library-missing" in whole.stdout


STACKS = """uint64_t p;
    void flood(long bits, int depth, void (*call)(void)) {
        if (!depth) call(); else if (bits & 1) flood(bits / 2, depth - 1, call);
        else flood(bits / 2, depth - 1, call), p++;
    }
    void allocate(void) { cuMemAlloc_v2(&p, 8); cuMemFree_v2(p); }
    int last(size_t size) { return cuMemAlloc_v2(&p, size); }"""
FLOODS = {
    "searches": 'for (int i = 0; i < n; i++) dlopen("libpolled.so", RTLD_NOW), dlerror();',
    "loads": 'for (int i = 0; i < n; i++) dlclose(dlopen("./other.so", RTLD_NOW));',
    "stacks": "for (int i = 0; i < n; i++) flood(i, 20, allocate);",
}
ENDINGS = {
    "library": 'return !dlopen("libneeded.so", RTLD_NOW) && dlerror();',
    "call": "return last(1L << 50);",
    "plugin": 'return ((int (*)(void))dlsym(dlopen("./plugin.so", RTLD_NOW), "run"))();',
}


@pytest.mark.parametrize("ending", ENDINGS.values(), ids=ENDINGS)
@pytest.mark.parametrize("flood", FLOODS.values(), ids=FLOODS)
def test_a_full_catalog_does_not_change_the_diagnosis(cutrace, build, fake_driver, flood, ending):
    compile_library("other.so", "")
    compile_library("plugin.so", "int cuInit(int); int run() { return cuInit(1); }", fake_driver)
    program = build(f"int n = atoi(argv[1]); last(8); {flood} {ending}", before=STACKS)
    told = []
    for count in (1, 12000):
        cutrace.record(program, count, options=CAPPED)
        told.append(
            [(f["rule"], f["severity"], f["summary"], f["place"]) for f in cutrace.findings()]
        )
    summary = cutrace.json("summary")
    assert told[0] == told[1] and told[0][0][1] == "error" and trace_bytes(cutrace.trace) < CAP
    assert "only the first and the newest" in summary["remarks"][0] and summary["lost"] == []


FAILURES = {
    "work": "cuMemsetD8_v2(1, 0, 1);",
    "work-then-more": "cuMemsetD8_v2(1, 0, 1); cuLaunchKernel((void *)1, 2, 3, 4, 5, 6, 7, 8, "
    "(void *)9, 0, (void **)11);",
    "setup": "cuInit(1); cuInit(0);",
    "memory": "cuMemAlloc_v2(&p, 1L << 50); cuMemAlloc_v2(&p, 8);",
    "sizes": "cuMemAlloc_v2(&p, 8); cuMemsetD8_v2(p, 0, 9 + p % 999983);",
}


@needs("valgrind")
@pytest.mark.parametrize("failure", FAILURES.values(), ids=FAILURES)
def test_analysis_is_linear_in_distinct_failures(cutrace, build, failure):
    """Counted in instructions, which do not depend on how busy the machine is."""
    body = "for (int i = atoi(argv[1]); i--;) flood(i, 14, fail); return 1;"
    program = build(body, before=f"{STACKS} void fail(void) {{ {failure} }}")
    counts = []
    for count in (1000, 4000):
        cutrace.record(program, count, options=["-q"])
        counter = [
            "valgrind",
            "--tool=cachegrind",
            "--cache-sim=no",
            "--cachegrind-out-file=/dev/null",
        ]
        done = run(*counter, cutrace.binary, "diagnose", cutrace.trace)
        counts.append(int(re.search(r"I +refs: +([\d,]+)", done.stderr)[1].replace(",", "")))
    assert counts[1] < 4.5 * counts[0]
