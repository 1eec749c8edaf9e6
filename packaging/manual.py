"""Makes the man page and the shells' completions from what `cutrace --help` says.

usage: manual.py OUTPUT_DIRECTORY TEMPLATE_DIRECTORY COMMAND...
"""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Option:
    names: list[str]
    value: str
    purpose: str

    @property
    def choices(self) -> list[str]:
        return self.value.split("|") if "|" in self.value else []


@dataclass
class Command:
    name: str
    operands: str
    purpose: str
    options: list[Option]


def output_of(*arguments: str) -> str:
    plain = os.environ | {"LC_ALL": "C.UTF-8"}
    return subprocess.check_output([*sys.argv[3:], *arguments], encoding="utf-8", env=plain)


def read_command(name: str, purpose: str) -> Command:
    text = output_of(name, "--help")
    rows = re.findall(r"(?m)^  (?:(-\w), )?(--[\w-]+)(?:=(\S+))? +(.*)", text)
    options = [
        Option([n for n in (short, long) if n], value, why) for short, long, value, why in rows
    ]
    return Command(name, text.splitlines()[1].partition("]")[2].strip(), purpose, options)


def roff(text: str) -> str:
    return text.replace("\\", "\\e").replace("-", "\\-")


def man_section(command: Command) -> str:
    lines = [f".SS {roff(f'cutrace {command.name} {command.operands}')}", roff(command.purpose)]
    for option in (option for option in command.options if "--help" not in option.names):
        lines += [".TP", f"\\fB{roff(', '.join(option.names))}\\fR \\fI{roff(option.value)}\\fR"]
        lines += [roff(option.purpose) + "."]
    return "\n".join(lines)


def bash_case(command: Command) -> str:
    names = " ".join(name for option in command.options for name in option.names)
    valued = " ".join(name for option in command.options if option.value for name in option.names)
    choices = " ".join(
        f"[{o.names[-1]}]='{' '.join(o.choices)}'" for o in command.options if o.choices
    )
    return f"    {command.name}) options='{names}' valued='{valued}' choices=({choices}) ;;"


def zsh_quoted(text: str) -> str:
    return re.sub(r"([][:])", r"\\\1", text).replace("'", "'\\''")


def zsh_case(command: Command) -> str:
    specifications = []
    for option in command.options:
        action = f"({' '.join(option.choices)})" if option.choices else " "
        action = "_files" if re.match("DIR|FILE|PATH", option.value) else action
        value = f":{zsh_quoted(option.value)}:{action}" if option.value else ""
        specifications += [
            f"'{name}[{zsh_quoted(option.purpose)}]{value}'" for name in option.names
        ]
    return f"{command.name}) specifications=({' '.join(specifications)}) ;;"


def main() -> None:
    output, templates = map(Path, sys.argv[1:3])
    listed = output_of("--help").partition("\nCommands")[2]
    commands = [read_command(*row) for row in re.findall(r"(?m)^  (\w+) +(.*)", listed)]
    parts = {
        "VERSION": output_of("--version").strip(),
        "NAMES": " ".join(command.name for command in commands),
        "RULES": " ".join(sorted(page.stem for page in templates.glob("../docs/rules/*.md"))),
        "PURPOSES": " ".join(f"'{c.name}:{zsh_quoted(c.purpose)}'" for c in commands),
        "MAN_SECTIONS": "\n".join(map(man_section, commands)),
        "BASH_CASES": "\n".join(map(bash_case, commands)),
        "ZSH_CASES": "\n".join(map(zsh_case, commands)),
    }
    for name in ("cutrace.1", "cutrace.bash", "cutrace.zsh"):
        template = (templates / f"{name}.in").read_text()
        filled = re.sub(r"@([A-Z_]+)@", lambda found: parts[found[1]], template)
        (output / name).write_text(filled, encoding="utf-8")


main()
