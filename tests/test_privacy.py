"""A trace can be sent to a stranger, and one from a stranger can be read."""

import json
import re
import shutil
import stat

import pytest
from support import compile_c, must, needs, run

SECRET = "s3cret"
TOKEN = f"hf_{SECRET}{'a' * 28}"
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
        ["-c", f"login('{TOKEN}')"],
        ["-c", f"os.environ.setdefault('OPENAI_API_KEY', '{SECRET}')"],
        ["-c", f"os.environ['DB_PASS'] = 'a {SECRET}'"],
        ["-c", f'send("{{\\"clientSecret\\": \\"{SECRET}\\"}}")'],
        [f"a,{TOKEN}"],
        [f"https://h/x/{TOKEN}"],
        [f"q=Bearer%20{TOKEN}"],
        [f"-t{TOKEN}"],
        [f"https://h/c?sv=2020&sig={SECRET}"],
        [f"https://h/b?X-Amz-Signature={SECRET}&a=1"],
        [f"https://u:a@b/{SECRET}@h/x"],
        [f"cmd '--password' '{SECRET}'"],
        [f"cd x && PGPASSWORD={SECRET} psql"],
        [f"--db-pass=a b {SECRET}"],
        ["--pwd", SECRET],
        ["--opts", "WANDB.API_KEY", SECRET],
        ["-u", f"me:{SECRET}"],
        [f"-----BEGIN RSA PRIVATE KEY-----\n{SECRET}"],
        ["--innocent", f"{SECRET}Xk9PqLm2ZrTv8WbNc4YhJd"],
        ["-c", f"train --token \\\n  {SECRET}"],
        [f'{{"api_keys": ["a1", "{SECRET}"]}}'],
        ["--token_value", SECRET],
        ["-storepass", SECRET],
        [f"--user=me:{SECRET}"],
        [f"-ume:{SECRET}"],
        ["--proxy", f"me:{SECRET}@proxy:3128"],
        [f"https://h/?next=a%3Ftoken%3D{SECRET}"],
        ["-c", f'token: str = "{SECRET}"'],
        ["-c", f'password="""{SECRET}"""'],
        ["-e", f'connect(password => "{SECRET}")'],
        [f"<password>{SECRET}</password>"],
        ["docker", "login", "-u", "me", "-p", SECRET],
        ["-c", f"sshpass -p {SECRET} ssh host"],
        ["/usr/bin/mysql", f"-p{SECRET}"],
        ["x" * 4070 + f" {TOKEN}"],
    ],
    ids=lambda arguments: arguments[0][:12],
)
def test_secrets_on_the_command_line_are_masked(cutrace, build, arguments):
    cutrace.preload(build("cuMemFree_v2(1);"), "--lr=0.1", *arguments)
    assert SECRET.encode() not in stored(cutrace.trace) and b"--lr=0.1" in stored(cutrace.trace)


def test_what_is_no_secret_stays(cutrace, build):
    harmless = """--max_new_tokens 512 --tokenizer gpt2 --pad_token [PAD] --eos_token_id=2
        --num_key_value_heads 8 --token_file /run/token --use_auth_token --lr 0.1 --monkey=1
        --sort_key length --revision 0123456789abcdef0123456789abcdef01234567
        --author me /home/mickey:/opt/key:/usr
        https://github.com/a/b@main sk-learn-experiment-2024 hf_transformers_cache_directory
        --max_token 512 --checkpoint_key teacher --use_auth_token True --no-auth data.json
        -u 1000:1000 -p 8080 /runs/key=5/a image:tag@sha256:1
        git+https://h/b.git@0123abcd4567ef89a1b2c3d4e5f60718293a4b5c
        --passes 3 at::token::run""".split()
    cutrace.preload(build("cuInit(0);"), *harmless)
    assert (
        cutrace.json("summary")["processes"][0]["command"].replace("'", "").split()[1:] == harmless
    )


def test_a_hexadecimal_key_is_masked(cutrace, build):
    cutrace.preload(build("cuInit(0);"), "wandb", "login", "0123456789abcdef" * 2 + "01234567")
    assert cutrace.json("summary")["processes"][0]["command"].endswith("login '***'")


def test_secrets_in_every_kind_of_text(cutrace, build, nvidia, tmp_path):
    body = f"""void *found;
        nvtxMarkA("GET https://me:{SECRET}@host/x"); nvtxRangePushA("step 3 {TOKEN}");
        cuGetProcAddress_v2("{TOKEN}", &found, 1, 0, 0);
        return !dlopen("/models/{TOKEN}/libplugin.so", RTLD_NOW) && dlerror();"""
    headers = f"-I{nvidia}/nvtx/nvidia/cu13/include"
    program = build(body, headers, before="#include <nvtx3/nvToolsExt.h>")
    (tmp_path / TOKEN).mkdir()
    cutrace.preload(program, cwd=tmp_path / TOKEN, env={"CUDA_X": f"a b {TOKEN}"})
    assert SECRET.encode() not in stored(cutrace.trace)
    texts = [call["args"]["message"] for call in cutrace.calls("--api", "nvtx*")]
    assert texts == ["GET https://***@host/x", "step 3 ***"]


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
