"""The exports, read by Perfetto's own schema and by babeltrace2."""

import re
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from support import compile_c, must, needs


def perfetto(cutrace, trace):
    """The tracks by uuid, and each event as (time, type, name, details, the event itself)."""
    schema = pytest.importorskip("perfetto.protos.perfetto.trace.perfetto_trace_pb2")
    must(cutrace.binary, "export", "--format", "Perfetto", "-o", "out.pftrace", trace)
    parsed = schema.Trace.FromString(Path("out.pftrace").read_bytes())
    size = parsed.ByteSize()
    parsed.DiscardUnknownFields()
    assert parsed.ByteSize() == size
    tracks, events, names, keys = {}, [], {}, {}
    for packet in parsed.packet:
        names |= {entry.iid: entry.name for entry in packet.interned_data.event_names}
        keys |= {entry.iid: entry.name for entry in packet.interned_data.debug_annotation_names}
        if packet.HasField("track_descriptor"):
            tracks[packet.track_descriptor.uuid] = packet.track_descriptor
        if packet.HasField("track_event"):
            event = packet.track_event
            assert event.track_uuid in tracks
            details = {
                keys[d.name_iid]: getattr(d, d.WhichOneof("value")) for d in event.debug_annotations
            }
            kind = schema.TrackEvent.Type.Name(event.type).removeprefix("TYPE_")
            events.append(
                (packet.timestamp, kind, event.name or names.get(event.name_iid), details, event)
            )
    assert all(track.parent_uuid in tracks for track in tracks.values() if track.parent_uuid)
    return tracks, sorted(events, key=lambda event: event[0])


def slices(events):
    """Each with its name, details, event, start, end and parent, as Perfetto nests them."""
    stacks, found = defaultdict(list), []
    for time, kind, name, details, event in events:
        stack = stacks[event.track_uuid]
        if kind == "SLICE_BEGIN":
            parent = stack[-1] if stack else None
            stack.append(
                {"name": name, "details": details, "event": event, "start": time, "parent": parent}
            )
            found.append(stack[-1])
        if kind == "SLICE_END":
            stack.pop()["end"] = time
    return found


def test_perfetto_has_every_call_in_its_place(cutrace, tool_traces):
    trace = tool_traces / "kernels"
    tracks, events = perfetto(cutrace, trace)
    by_id = {s["details"]["call id"]: s for s in slices(events) if "call id" in s["details"]}
    calls = [call for call in cutrace.calls(trace=trace) if call["library"] != "nvtx"]
    assert len(by_id) == len(calls) > 1000
    for call in calls:
        found = by_id[call["id"]]
        assert (found["name"], found["start"]) == (call["name"], call["time_ns"])
        assert (found["parent"] and found["parent"]["details"]["call id"]) == call["parent"]
        assert tracks[found["event"].track_uuid].thread.tid == call["tid"]
        assert set(call["args"]) <= set(found["details"])
    (process,) = cutrace.json("memory", trace=trace)["processes"]
    assert max(event.counter_value for *_, event in events) == process["peak_bytes"]
    assert [name for _, kind, name, *_ in events if kind == "INSTANT"][-1] == "error[oom]"


def test_perfetto_joins_kernels_to_launches_and_has_ranges(cutrace, tool_traces):
    found = slices(perfetto(cutrace, tool_traces / "kernels")[1])
    launches = {flow: each for each in found for flow in each["event"].flow_ids}
    work = [each for each in found if each["event"].terminating_flow_ids]
    assert len(work) == cutrace.json("summary", trace=tool_traces / "kernels")["gpu_records"] > 50
    for each in work:
        assert launches[each["event"].terminating_flow_ids[0]]["start"] < each["start"] + 20_000
    names = Counter(each["name"] for each in found if "end" in each)
    assert names["forward"] == names["backward"] == 3


def test_kernels_in_summary_and_show(cutrace, tool_traces):
    summary = cutrace.json("summary", trace=tool_traces / "kernels")
    work = [
        each
        for call in cutrace.calls(trace=tool_traces / "kernels")
        for each in call.get("gpu", [])
    ]
    assert (
        sum(row["time_ns"] for row in summary["gpu_work"])
        == sum(w["duration_ns"] for w in work)
        > 0
    )
    assert "CUPTI dropped 0" in cutrace("summary", tool_traces / "kernels").stdout


def test_kernels_without_cupti_records_the_rest(cutrace, build):
    done = cutrace.record(build("cuInit(0); cuMemFree_v2(1);"), options=["--kernels"])
    assert "--kernels is off" in done.stderr and cutrace.names() == ["cuInit", "cuMemFree"]


@needs("babeltrace2")
@pytest.mark.parametrize("name", ["kernels", "torchrun_stalls"])
def test_ctf(cutrace, tool_traces, name):
    must(cutrace.binary, "export", "--format", "ctf", "-o", "a ctf", tool_traces / name)
    text, calls = must("babeltrace2", "a ctf"), cutrace.calls(trace=tool_traces / name)
    entries = re.findall(r"cutrace:(\w+)_entry: .*?call_stream = (\d+), call_number = (\d+)", text)
    assert {f"{stream}.{number}": symbol for symbol, stream, number in entries} == {
        call["id"]: call.get("symbol", call["name"]) for call in calls
    }
    assert text.count("_exit: ") == sum(call["duration_ns"] is not None for call in calls)
    size = next(call["args"]["size"] for call in calls if call["name"] == "cudaMalloc")
    assert re.search(rf"cudaMalloc_entry.*size = {size}\b", text)
    assert (
        text.count("duration_ns = ")
        == cutrace.json("summary", trace=tool_traces / name)["gpu_records"]
    )
    again = cutrace("export", "--format", "ctf", "-o", "a ctf", tool_traces / name)
    assert again.returncode == 2 and must("babeltrace2", "a ctf") == text


def test_nvtx_returns_what_it_does_without_a_tool(cutrace, nvidia, fake_driver):
    source = """#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
int cuInit(unsigned);
int main(void) {
    cuInit(0);
    int depth = nvtxRangePushA("outer");
    nvtxEventAttributes_t inner = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                   .message.ascii = "inner"};
    nvtxDomainRangePushEx(nvtxDomainCreateA("mine"), &inner);
    nvtxDomainRangePop(NULL);
    nvtxRangeEnd(nvtxRangeStartA("span"));
    printf("%d %d", depth, nvtxRangePop());
}"""
    headers = next(nvidia.glob("**/include/nvtx3")).parent
    program = compile_c(
        "ranges", source, f"-I{headers}", fake_driver, f"-Wl,-rpath,{fake_driver.parent}"
    )
    assert cutrace.record(program).stdout == must(program)
    found = {s["name"]: s for s in slices(perfetto(cutrace, cutrace.trace)[1]) if "end" in s}
    assert found["inner"]["parent"] is found["outer"] and found["span"]["parent"] is None
