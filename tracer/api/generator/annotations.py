"""Reads the annotations: what headers do not say. docs/api-description.md has the language."""

import ast
import re
from dataclasses import dataclass, field
from pathlib import Path

from description import Function
from globs import pattern

# A clause of these kinds with several operands stands for one clause for each.
FOR_EACH = ("factor", "results", "label", "reads", "writes", "updates", "scratch", "pointers")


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


@dataclass(eq=False)
class Stanza:
    place: str
    globs: list[str]
    needs: list[str]
    clauses: list[Clause] = field(default_factory=list)


@dataclass
class Macro:
    params: list[str]
    words: str | None  # what findings call it, as a format of its parameters
    body: ast.expr


@dataclass
class Annotations:
    stanzas: list[Stanza] = field(default_factory=list)
    macros: dict[str, Macro] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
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

    def add(self, place: str, statement: str, indented: bool) -> None:
        if indented:
            call = ast.parse(statement, mode="eval").body
            assert isinstance(call, ast.Call), place
            is_list = ast.unparse(call.func) in FOR_EACH
            for args in [[arg] for arg in call.args] if is_list else [call.args]:
                self.stanzas[-1].clauses.append(
                    Clause(place, ast.Call(call.func, args, call.keywords))
                )
        elif macro := re.fullmatch(r'define (\w+)\((.*?)\)(?: "(.*?)")? = (.*)', statement):
            body = ast.parse(macro[4], mode="eval").body
            self.macros[macro[1]] = Macro(re.findall(r"\w+", macro[2]), macro[3], body)
        elif table := re.fullmatch(r"table (\w+) = (.*)", statement):
            self.tables[table[1]] = ast.literal_eval(table[2])
        elif text := re.fullmatch(r'text (\w+) = "(.*)"', statement):
            self.texts[text[1]] = text[2]
        else:
            globs, _, needs = statement.removesuffix(":").partition(" with ")
            self.stanzas.append(Stanza(place, globs.split(), needs.split()))

    def extended(self, folder: Path) -> "Annotations":
        """A copy that has the folder's own annotations too."""
        more = Annotations([*self.stanzas], {**self.macros}, {**self.texts}, {**self.tables})
        for path in sorted(folder.glob("*.txt")):
            pending = ""
            for number, line in enumerate(path.read_text().splitlines(), 1):
                pending += (" " + line.strip()) if pending else line.partition("#")[0].rstrip()
                text = pending.strip()
                is_header = not re.match(r"\s|define |table |text ", pending)
                is_open = sum(map(text.count, "([{")) > sum(map(text.count, ")]}"))
                if text and not is_open and (text.endswith(":") or not is_header):
                    more.add(f"{folder.name}/{path.name}:{number}", text, pending[0] == " ")
                    pending = ""
        return more


def unused(all_annotations: list[Annotations]) -> list[str]:
    """Places that apply to no function, and so hold a typing mistake."""
    names: dict[Stanza, list[str]] = {s: [] for each in all_annotations for s in each.stanzas}
    for each in all_annotations:
        for name, stanzas in each.by_name.items():
            for stanza in stanzas:
                names[stanza].append(name)
    places = []
    for stanza, matched in names.items():
        places += [f"{c.place}: {ast.unparse(c.call)}" for c in stanza.clauses if not c.used]
        idle = [g for g in stanza.globs if not any(map(pattern(g).match, matched))]
        places += [f"{stanza.place}: {glob}" for glob in idle if glob[0] != "-"]
    return places
