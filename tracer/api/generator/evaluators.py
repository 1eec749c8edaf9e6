"""Spells the contracts' expressions as macro calls, for the analyzers to compile."""

from expressions import Expression, Tables

FOLDS = ("SUM", "PRODUCT", "LEAST")


class Speller:
    def __init__(self, tables: Tables) -> None:
        self.nodes = list(tables.expressions)
        self.definitions: dict[int, str] = {}

    def children(self, node: Expression) -> tuple[int, ...]:
        return node.operands[1:] if node.op == "POINTEE" else node.operands

    def has_free_index(self, node: Expression) -> bool:
        return node.op == "INDEX" or (
            node.op not in FOLDS
            and any(self.has_free_index(self.nodes[child]) for child in self.children(node))
        )

    def spell(self, node: Expression) -> str:
        shape = [str(node.value), str(node.size), str(int(node.is_signed))]
        parts = [self.reference(child) for child in self.children(node)]
        match node.op:
            case "NONE":
                return "UNKNOWN"
            case "INDEX":
                return "INDEX"
            case "CONSTANT":
                return f"(value_t){node.value}"
            case "ARGUMENT":
                parts = shape
            case "POINTEE":
                parts = [str(node.operands[0]), *parts, *shape]
            case "PROPERTY" | "LOOK_UP":
                parts.append(str(node.value))
        return f"{node.op}({','.join(parts)})"

    def define(self, number: int) -> None:
        if number not in self.definitions:
            self.definitions[number] = f"EXPRESSION({number},{self.spell(self.nodes[number])})"

    def reference(self, number: int) -> str:
        """The inside of a fold is spelled in place, where it sees the index."""
        node = self.nodes[number]
        if not node.operands or self.has_free_index(node):
            return self.spell(node)
        self.define(number)
        return f"VALUE({number})"


def source(tables: Tables) -> str:
    speller = Speller(tables)
    roots = sorted(tables.roots)
    for number in roots:
        speller.define(number)
    lookups = [
        f"TABLE({number},{''.join(f'CASE({key},{value})' for key, value in cases)})"
        for cases, number in tables.lookups.items()
    ]
    entries = ",\n".join(f"EVALUATOR({number})" for number in roots)
    lines = [*lookups, *speller.definitions.values()]
    return "\n".join(lines) + f"\nevaluator *const evaluators[] = {{\n{entries}}};\n"
