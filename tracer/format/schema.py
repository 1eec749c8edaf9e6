"""Turns schema.txt into a C header. usage: schema.py SCHEMA HEADER"""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

TOKEN = re.compile(r'"[^"]*"|[\w.]+(?:\[[^]]*\])?')


@dataclass
class Record:
    sort: str
    name: str
    kind: str = ""
    fields: list[str] = field(default_factory=list)


def parse(text: str) -> list[Record]:
    records: list[Record] = []
    for line in (line.partition("#")[0] for line in text.splitlines()):
        if line.startswith(" "):
            is_saved = records[-1].sort == "saved"
            records[-1].fields += line.split() if is_saved else TOKEN.findall(line)
        elif line:
            sort, name, *kind = line.split()
            records.append(Record(sort, name, "".join(kind)))
    return records


class Layout:
    """The numbers come first in the struct, as in the record, and then the lists and the texts."""

    def __init__(self, record: Record) -> None:
        self.name = f"{record.sort}_{record.name}"
        self.rows: list[str] = []
        self.members: list[str] = []
        self.reading: list[str] = []
        self.spans: list[str] = []
        self.texts = "0, 0"
        self.words = 0
        for token in record.fields:
            if match := re.fullmatch(r"(\w+)(?:\[(\d+)\])?", token):
                self.members.append(f"uint64_t {token};")
                self.words += int(match[2] or 1)
        for token in record.fields:
            if match := re.fullmatch(r"(\w+)\[([a-z_ ]*)\]", token):
                self.add_list(match[1], match[2].split(), f"{match[1]}_count" in record.fields)
        self.add_texts([token.strip('"') for token in record.fields if token[0] == '"'])

    def add_list(self, name: str, columns: list[str], is_counted: bool) -> None:
        row = f"struct {self.name}_{name}" if columns else "event_word"
        if columns:
            self.rows.append(f"{row} {{ uint64_t {', '.join(columns)}; }} EVENT_UNALIGNED;")
        self.members.append(f"const {row} *{name};")
        if not is_counted:
            self.members.append(f"uint64_t {name}_count;")
            self.reading.append(f"fields.{name}_count = UINT64_MAX;")
        width = len(columns) or 1
        self.reading.append(f"fields.{name} = event_take(&rest, &fields.{name}_count, {width});")
        self.spans.append(f"{{fields->{name}, fields->{name}_count * {width}}}")

    def add_texts(self, names: list[str]) -> None:
        if names and names[0].endswith("[]"):
            (name,) = [name.removesuffix("[]") for name in names]
            self.members.append(f"struct event_texts {name};")
            self.reading.append(f"fields.{name} = rest.texts;")
            self.texts = f"fields->{name}.items, fields->{name}.count"
        elif names:
            self.members += [f"const char *{name};" for name in names]
            self.reading += [
                f"fields.{name} = texts_at(rest.texts, {at});" for at, name in enumerate(names)
            ]
            self.texts = f"(const char *const *)((const char *)fields + OFFSET), {len(names)}"
            self.texts = self.texts.replace("OFFSET", f"offsetof(struct {self.name}, {names[0]})")

    def source(self) -> str:
        spans = ", ".join([f"{{fields, {self.words}}}", *self.spans])
        return f"""
{" ".join(self.rows)}
struct {self.name} {{ {" ".join(self.members)} int64_t time_ns; }};
static inline struct {self.name} read_{self.name}(const struct event *event) {{
    struct event rest = event ? *event : (struct event){{0}};
    struct {self.name} fields = {{.time_ns = rest.time_ns}};
    event_copy(&rest, &fields, {self.words});
    {" ".join(self.reading)}
    return fields;
}}
static inline struct event_parts parts_of_{self.name}(const struct {self.name} *fields) {{
    return (struct event_parts){{{self.name.upper()}, {{{spans}}}, {self.texts}}};
}}
"""


def header(records: list[Record]) -> str:
    events = [record for record in records if record.sort != "saved"]
    if len({record.kind for record in events}) != len(events):
        raise SystemExit("two records of the schema have the same kind")
    kinds = "".join(f"{each.sort.upper()}_{each.name.upper()} = {each.kind},\n" for each in events)
    saved = [
        f"#define SAVED_{each.name}(F) {' '.join(f'F({each.name}, {f})' for f in each.fields)}\n"
        for each in records
        if each.sort == "saved"
    ]
    head = f'#pragma once\n#include "tracer/format/event.h"\nenum event_kind {{\n{kinds}}};\n'
    return "".join([head, *(Layout(each).source() for each in events), *saved])


if __name__ == "__main__":
    schema, output = map(Path, sys.argv[1:])
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(header(parse(schema.read_text())))
