"""Writes the TypeScript that mirrors Python, so that tsc checks the pages against it.

src/queries.d.ts has every query's parameters and result, and src/stages.ts has the table of stages.
"""

import inspect
import json
from pathlib import Path

from msgspec import inspect as types

import triton_trace_collector.client.traces  # noqa: F401  (importing it registers every query)
from triton_trace_collector.queries.query import Query
from triton_trace_collector.queries.registry import QUERIES
from triton_trace_proto.backends import SASS, STAGES
from triton_trace_proto.code import figures

SIMPLE = {
    types.NoneType: "null",
    types.BoolType: "boolean",
    types.IntType: "number",
    types.FloatType: "number",
    types.StrType: "string",
    types.BytesType: "string",
    types.AnyType: "unknown",
}

names: dict[type, str] = {}
declarations: list[str] = []


def spell(node: types.Type) -> str:
    match node:
        case types.Metadata():
            return spell(node.type)
        case types.UnionType():
            return " | ".join(dict.fromkeys(map(spell, node.types)))
        case types.LiteralType():
            return " | ".join(map(json.dumps, node.values))
        case types.EnumType():
            return " | ".join(json.dumps(member.value) for member in node.cls)
        case types.CollectionType():
            return f"Array<{spell(node.item_type)}>"
        case types.TupleType():
            return f"[{', '.join(map(spell, node.item_types))}]"
        case types.NamedTupleType():
            return f"[{', '.join(f'{field.name}: {spell(field.type)}' for field in node.fields)}]"
        case types.DictType():
            return f"Record<string, {spell(node.value_type)}>"
        case types.StructType():
            return declare(node)
    return SIMPLE[type(node)]


def declare(struct: types.StructType) -> str:
    if struct.cls in names:
        return names[struct.cls]
    name = struct.cls.__name__
    if struct.cls.__module__ == figures.__name__:  # Its names are common words, such as Access.
        name = "Code" + name.removeprefix("Code")
    elif name in names.values():
        name = struct.cls.__module__.rpartition(".")[2].title() + name
    names[struct.cls] = name
    if struct.array_like:
        body = "[" + ", ".join(f"{field.encode_name}: {spell(field.type)}" for field in struct.fields) + "]"
    else:
        omits = struct.cls.__struct_config__.omit_defaults
        members = [f"{struct.tag_field}: {json.dumps(struct.tag)}"] if struct.tag_field else []
        members += [
            f"{field.encode_name}{'?' if omits and not field.required else ''}: {spell(field.type)}"
            for field in struct.fields
        ]
        body = "{\n" + "".join(f"  {member};\n" for member in members) + "}"
    declarations.append(f"export type {name} = {body};")
    return name


def describe(query: Query) -> str:
    parameters = "; ".join(
        f"{name}{'' if parameter.default is inspect.Parameter.empty else '?'}: "
        + spell(types.type_info(query.types[name]))
        for name, parameter in query.signature.parameters.items()
    )
    result = spell(types.type_info(query.types["return"]))
    return f"  {query.name}: {{ parameters: {{ {parameters} }}; result: {result} }};"


def stage_table() -> str:
    rows = "".join(
        f"  {stage.name}: {{ title: {json.dumps(stage.title)}, language: {json.dumps(stage.language)} }},\n"
        for stage in (*STAGES.values(), SASS)
    )
    return f"// Written by generate_types.py.\nexport const STAGES = {{\n{rows}}} as const;\n"


if __name__ == "__main__":
    queries = "\n".join(map(describe, QUERIES.values()))
    text = "\n".join([*declarations, f"export interface Queries {{\n{queries}\n}}\n"])
    (Path(__file__).parent / "src" / "queries.d.ts").write_text(text)
    (Path(__file__).parent / "src" / "stages.ts").write_text(stage_table())
