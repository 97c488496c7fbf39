"""The server's /docs: its OpenAPI description as a page that loads nothing from elsewhere."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from oodbench.report.content import document as doc
from oodbench.report.writers import html

_EXAMPLE = 'curl --data-binary @part.png -H "Authorization: Bearer $OODBENCH_TOKEN" http://127.0.0.1:8000/score'


def api_page(description: Mapping[str, Any]) -> str:
    """Returns the HTML for an OpenAPI description: each route with its parameters and answers, then their fields."""
    blocks: list[doc.Block] = [
        doc.Heading(description["info"]["summary"], 1),
        doc.Paragraph(["For programs, this description is at ", doc.Link("openapi.json", "openapi.json"), "."]),
        doc.Command(_EXAMPLE),
    ]
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            blocks += _route(f"{method.upper()} {path}", operation)
    for name, schema in description["components"]["schemas"].items():
        blocks += _fields(name, schema)
    return html.write(blocks)


def _route(title: str, operation: Mapping[str, Any]) -> Iterator[doc.Block]:
    yield doc.Heading(title)
    yield doc.Paragraph(operation["description"])
    if "security" in operation:
        yield doc.Paragraph(["If the server has a token, send ", doc.Code("Authorization: Bearer TOKEN"), "."])
    if "parameters" in operation:
        rows: list[list[doc.Cell]] = []
        for parameter in operation["parameters"]:
            rows.append([doc.Code(parameter["name"]), parameter["description"]])
        yield doc.Table(["Query parameter", "Meaning"], rows, 2)
    answers = []
    for status, answer in operation["responses"].items():
        bodies = [_type(content["schema"]) for content in answer.get("content", {}).values()]
        answers.append([status, answer["description"], " or ".join(bodies)])
    yield doc.Table(["Status", "When", "Body"], answers, 3)


def _fields(name: str, schema: Mapping[str, Any]) -> Iterator[doc.Block]:
    yield doc.Heading(name)
    if "description" in schema:
        yield doc.Paragraph(schema["description"])
    rows: list[list[doc.Cell]] = []
    for key, field in schema["properties"].items():
        rows.append([doc.Code(key), _type(field), field.get("description", "")])
    yield doc.Table(["Field", "Type", "Meaning"], rows, 3)


def _type(schema: Mapping[str, Any]) -> str:
    """Says in words what a JSON Schema allows."""
    if "$ref" in schema:
        return schema["$ref"].rpartition("/")[2]
    if "anyOf" in schema:
        return " or ".join(map(_type, schema["anyOf"]))
    if "enum" in schema:
        return " or ".join(map(json.dumps, schema["enum"]))
    if "prefixItems" in schema:
        return f"[{', '.join(map(_type, schema['prefixItems']))}]"
    if "items" in schema:
        return f"list of {_type(schema['items'])}"
    return schema.get("type", "any")
