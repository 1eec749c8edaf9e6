"""Reads the annotations: what headers do not say. docs/api-description.md has the language."""

import ast
import fnmatch
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from description import Function


class NotApplicableError(Exception):
    """The clause names something that this function or release lacks."""


@dataclass
class Clause:
    place: str
    call: ast.Call
    used: bool = False

    @property
    def kind(self) -> str:
        return ast.unparse(self.call.func)

    def option(self, name: str) -> ast.expr | None:
        return next((k.value for k in self.call.keywords if k.arg == name), None)


@dataclass
class Stanza:
    place: str
    globs: list[str]
    needs: list[str]
    clauses: list[Clause] = field(default_factory=list)


@cache
def pattern(*globs: str) -> re.Pattern[str]:
    """Shell globs, with {a,b} alternatives."""
    expanded, pending = [], list(globs)
    while pending:
        glob = pending.pop()
        if brace := re.search(r"\{([^{}]*)\}", glob):
            pending += [glob.replace(brace[0], part, 1) for part in brace[1].split(",")]
        else:
            expanded.append(fnmatch.translate(glob))
    return re.compile("|".join(expanded) or "(?!)")


@dataclass
class Annotations:
    stanzas: list[Stanza] = field(default_factory=list)
    macros: dict[str, tuple[list[str], ast.expr]] = field(default_factory=dict)
    tables: dict[str, dict[str, str | int]] = field(default_factory=dict)
    by_name: dict[str, list[Stanza]] = field(default_factory=dict)

    def clauses_of(self, function: Function) -> list[Clause]:
        name = function.name
        if name not in self.by_name:
            self.by_name[name] = [
                stanza
                for stanza in self.stanzas
                if pattern(*stanza.globs).match(name)
                and not pattern(*(g[1:] for g in stanza.globs if g[0] == "-")).match(name)
            ]
        fitting = [s for s in self.by_name[name] if set(s.needs) <= set(function.params)]
        return [clause for stanza in fitting for clause in stanza.clauses]

    def unused(self) -> list[str]:
        """Places that apply to no function, and so hold a typing mistake."""
        places = [c.place for stanza in self.stanzas for c in stanza.clauses if not c.used]
        for stanza in self.stanzas:
            names = [name for name, stanzas in self.by_name.items() if stanza in stanzas]
            idle = [g for g in stanza.globs if not any(map(pattern(g).match, names))]
            places += [f"{stanza.place}: {glob}" for glob in idle if glob[0] != "-"]
        return places

    def add(self, place: str, statement: str, indented: bool) -> None:
        if indented:
            call = ast.parse(statement, mode="eval").body
            assert isinstance(call, ast.Call), place
            self.stanzas[-1].clauses.append(Clause(place, call))
        elif macro := re.fullmatch(r"define (\w+)\((.*?)\) = (.*)", statement):
            body = ast.parse(macro[3], mode="eval").body
            self.macros[macro[1]] = (re.findall(r"\w+", macro[2]), body)
        elif table := re.fullmatch(r"table (\w+) = (.*)", statement):
            self.tables[table[1]] = ast.literal_eval(table[2])
        else:
            globs, _, needs = statement.removesuffix(":").partition(" with ")
            self.stanzas.append(Stanza(place, globs.split(), needs.split()))


def load(directory: Path) -> Annotations:
    annotations = Annotations()
    for path in sorted(directory.glob("*.txt")):
        pending = ""
        for number, line in enumerate(path.read_text().splitlines(), 1):
            pending += (" " + line.strip()) if pending else line.partition("#")[0].rstrip()
            text = pending.strip()
            is_header = not re.match(r"\s|define |table ", pending)
            is_open = sum(map(text.count, "([{")) > sum(map(text.count, ")]}"))
            if text and not is_open and (text.endswith(":") or not is_header):
                annotations.add(f"{path.name}:{number}", text, pending[0] == " ")
                pending = ""
    return annotations
