"""`cutrace report` in headless Chromium, and its short forms."""

import html
import re
from pathlib import Path

import pytest
from support import must, needs

HOSTILE = "</script><img src=x onerror=alert(1)>```&amp;"
# Appended to a copy of the page that has no policy, since that forbids any other script.
PROBE = """<script>
const rows = () => [...document.querySelectorAll("#calls .code > details")]
  .filter((row) => !row.hidden).length;
const all = rows(), box = document.querySelector("#calls input");
box.value = "CUFFTPLAN2D"; box.dispatchEvent(new Event("input"));
document.title = [all, rows(), getComputedStyle(document.body).backgroundColor].join("|");
</script>"""


def report(cutrace, trace):
    must(cutrace.binary, "report", "-o", "report.html", trace)
    return Path("report.html").read_text()


def in_chromium(page, *options):
    Path("page.html").write_text(page)
    offline = [
        "--headless",
        "--no-sandbox",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--user-data-dir=profile",
    ]
    return must("chromium", *offline, *options, "--dump-dom", Path("page.html").resolve().as_uri())


def test_every_part_is_there_in_order(cutrace, traces):
    trace = traces / "fft_plan_on_full_card"
    page = report(cutrace, trace)
    sections = re.findall(r'<section id="(\w+)"', page)
    assert sections == [
        "findings",
        "memory",
        "calls",
        "reproducer",
        "run",
        "gpus",
        "libraries",
        "environment",
    ]
    assert cutrace.findings(trace)[0]["summary"] in html.unescape(page) and "NVIDIA H200" in page
    must(cutrace.binary, "repro", "-o", "bug.c", trace)
    assert Path("bug.c").read_text() in html.unescape(page)
    assert not re.search(r"\b(src|href)=[\"']?(?!#)|url\(|@import", page)


@needs("chromium")
def test_search_and_both_themes(cutrace, traces):
    page = report(cutrace, traces / "fft_plan_on_full_card")
    # The page's own script, which its policy must allow, unhides the button.
    assert "<button>Copy" in in_chromium(page) and "<button>Copy" not in page
    probed = re.sub(r"<meta http-equiv[^>]*>", "", page) + PROBE
    light, dark = (
        re.search(
            "<title>(.*?)</title>",
            in_chromium(probed, f"--blink-settings=preferredColorScheme={n}"),
        )[1].split("|")
        for n in (1, 0)
    )
    assert int(light[0]) > int(light[1]) == 1
    assert (
        max(map(int, re.findall(r"\d+", dark[2])))
        < 60
        < 220
        < min(map(int, re.findall(r"\d+", light[2])))
    )


@needs("chromium")
def test_a_traces_text_stays_text(cutrace, build):
    program = build(
        "void *f; int r; cuGetProcAddress_v2(argv[1], &f, 1, 0, &r); return cuMemFree_v2(0);"
    )
    cutrace.record(program, HOSTILE, env={"CUDA_NOTE": HOSTILE})
    dom = in_chromium(report(cutrace, cutrace.trace))
    assert (
        "<img" not in dom and dom.count("<script") == 1 and html.unescape(dom).count(HOSTILE) >= 3
    )
    markdown = cutrace("diagnose", "--markdown", cutrace.trace).stdout
    outside = re.sub(r"(?ms)^(`{3,})text$.*?^\1$", "", markdown)
    assert HOSTILE in markdown and "<img" not in outside


def test_a_large_trace_makes_a_small_page(cutrace, build):
    body = """static char name[4000]; memset(name, '<', sizeof name - 1);
void *f; int r; uint64_t a;
for (int i = 0; i < 300000; i++) {
    cuMemAlloc_v2(&a, 16);
    if (i > 298000) cuGetProcAddress_v2(name, &f, 1, 0, &r);
}
return cuMemAlloc_v2(&a, 1UL << 50);"""
    cutrace.record(build(body))
    page = report(cutrace, cutrace.trace)
    assert len(page.encode()) < 5_000_000 and 'id="blamed"' in page


@pytest.mark.parametrize("name", ["outputs_kept_in_list", "buffer_every_step"])
def test_short_forms(cutrace, traces, name):
    markdown = cutrace("diagnose", "--markdown", traces / name)
    assert markdown.returncode == 1 and "NVIDIA H200" in markdown.stdout
    assert cutrace.findings(traces / name)[0]["summary"] in markdown.stdout
    plot = [line for line in cutrace("memory", traces / name).stdout.splitlines() if " |" in line]
    widths = [len(line.split("|")[1].strip()) for line in plot]
    assert len(plot) == 6 and widths == sorted(widths) and 0 < widths[0] < widths[-1]


def test_nothing_is_written_without_a_trace(cutrace):
    Path("report.html").write_text("mine")
    assert cutrace("report", "-o", "report.html", "absent").returncode == 2
    assert Path("report.html").read_text() == "mine"
