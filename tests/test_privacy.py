"""A trace can be sent to a stranger, and one from a stranger can be read."""

import json
import re
import shutil
import stat

import pytest
from support import compile_c, must, needs, run

SECRET = "s3cret"
NASTY = "a\033]0;b\a'\"$(touch pwned)`touch pwned`<script>é\\\n;x"


def stored(trace):
    return b"".join(path.read_bytes() for path in trace.iterdir())


@pytest.mark.parametrize(
    "arguments",
    [
        ["--api-key", SECRET],
        [f"--Token={SECRET}"],
        [f"https://me:{SECRET}@host/x"],
        [f"https://host/x?access_token={SECRET}"],
        [f"wandb.api_key={SECRET}"],
        ["--key", SECRET],
        [f"key={SECRET}"],
        ["-H", f"Authorization: Bearer {SECRET}"],
        [f'{{"password": "{SECRET}"}}'],
        ["-c", f"login(token='{SECRET}')"],
        [f"hf_{SECRET}{'a' * 30}"],
    ],
    ids=lambda arguments: arguments[0][:12],
)
def test_secrets_on_the_command_line_are_masked(cutrace, build, arguments):
    cutrace.preload(build("cuMemFree_v2(1);"), "--lr=0.1", *arguments)
    assert SECRET.encode() not in stored(cutrace.trace) and b"--lr=0.1" in stored(cutrace.trace)


def test_only_variables_about_gpus_and_loading_are_recorded(cutrace, build):
    variables = {name: SECRET for name in ("HF_TOKEN", "NCCL_AUTH_KEY", "HOME_MADE", "TF_VAR_db")}
    cutrace.preload(build("cuInit(0);"), env=variables | {"CUDA_VISIBLE_DEVICES": "3"})
    assert SECRET.encode() not in stored(cutrace.trace)
    assert b"NCCL_AUTH_KEY=***" in stored(cutrace.trace)
    assert b"CUDA_VISIBLE_DEVICES=3" in stored(cutrace.trace)


def test_neither_data_nor_source_nor_secret_options_reach_the_trace(cutrace, nvidia):
    home = nvidia / "current/nvidia/cu13"
    source = f"""#include <cuda_runtime_api.h>
        #include <nvrtc.h>
        int main() {{
            nvrtcProgram program; char data[] = "{SECRET} data", copy[99];
            cudaMemcpy(copy, data, sizeof data, cudaMemcpyHostToHost);
            nvrtcCreateProgram(&program, "{SECRET} source", "a.cu", 1,
                               (const char *[]){{"{SECRET} header"}}, (const char *[]){{"a.h"}});
            nvrtcCompileProgram(program, 2, (const char *[]){{"-DN=4", "-DAPI_KEY={SECRET}"}});
            char log[9999];
            nvrtcGetProgramLog(program, log);
        }}"""
    links = [home / "lib/libnvrtc.so.13", home / "lib/libcudart.so.13", f"-Wl,-rpath,{home}/lib"]
    cutrace.preload(compile_c("program", source, f"-I{home}/include", *links))
    assert SECRET.encode() not in stored(cutrace.trace)
    (compiled,) = cutrace.calls("--api", "nvrtcCompileProgram")
    assert compiled["args"]["options"] == ["-DN=4", "-DAPI_KEY=***"]


def test_only_the_owner_can_read_a_trace(cutrace, record, build):
    program = build("for (int i = 1; i < 99999; i++) cuMemFree_v2(i);")
    record(program, umask=0)
    modes = {stat.S_IMODE(path.stat().st_mode) for path in cutrace.trace.iterdir()}
    assert modes == {0o600} and stat.S_IMODE(cutrace.trace.stat().st_mode) == 0o700


@pytest.fixture
def nasty_trace(cutrace, build, tmp_path):
    """A library is missing, and its copy, the program and the trace all have hostile names."""
    hidden = tmp_path / NASTY
    compile_c(hidden / "libplugin.so", "", "-shared")
    body = 'cuInit(0); if (!dlopen("libplugin.so", RTLD_NOW)) return !!dlerror();'
    program = shutil.move(build(body), hidden / NASTY)
    done = cutrace("-o", f"{NASTY}.trace", program, NASTY, env={"CUDA_X": NASTY})
    assert "\033" not in done.stderr
    return f"{NASTY}.trace"


def test_names_stay_text(cutrace, nasty_trace, tmp_path):
    for command in ("diagnose", "summary", "libs", "memory", "show --stacks"):
        done = cutrace(*command.split(), nasty_trace)
        assert not re.search("[\033\a]", done.stdout + done.stderr), command
    (finding,) = cutrace.findings(nasty_trace)
    assert finding["rule"] == "library-missing" and finding["fix"].startswith("export ")
    shown = must("bash", "-c", f'{finding["fix"]}; printf %s "$LD_LIBRARY_PATH"')
    assert shown.startswith(str(tmp_path / NASTY)) and not (tmp_path / "pwned").exists()
    assert json.loads(cutrace("summary", "--json", nasty_trace).stdout)["processes"]


@needs("strace")
def test_reading_runs_nothing_and_asks_no_server(cutrace, nasty_trace, tmp_path):
    for launch in (tmp_path / nasty_trace).glob("*.launch"):
        launch.unlink()  # So every fact is looked up again.
    for command in ("diagnose", "libs", "show --stacks"):
        watcher = ["strace", "-f", "-o", "log", "-e", "trace=%network,execve,execveat"]
        server = {"DEBUGINFOD_URLS": "http://127.0.0.1:9"}
        run(*watcher, cutrace.binary, *command.split(), nasty_trace, env=server)
        calls = re.findall(r"^\d+ +(\w+)\(([^,]*)", (tmp_path / "log").read_text(), re.M)
        allowed = {("execve", f'"{cutrace.binary}"'), ("execve", '"/sbin/ldconfig"')}
        assert calls and set(calls) <= allowed
