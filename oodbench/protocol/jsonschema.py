"""The JSON Schema of a protocol file, for editors."""

from typing import Any

from oodbench.protocol.schema import Protocol


def json_schema() -> dict[str, Any]:
    """Returns a schema looser than `Protocol`: a file may leave keys to other layers, and remove them with null."""
    schema = _loosened(Protocol.model_json_schema())
    entry = {"$ref": "#/$defs/DetectorEntry"}
    nothing = {"type": "null"}
    schema["properties"]["detectors"] = {
        "anyOf": [
            {"type": "array", "items": {"anyOf": [{"type": "string"}, entry]}},
            {"type": "object", "additionalProperties": {"anyOf": [entry, nothing]}},
        ]
    }
    schema["properties"]["extends"] = {"type": "string"}
    schema["properties"]["profiles"] = {"type": "object", "additionalProperties": {"anyOf": [{"$ref": "#"}, nothing]}}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "oodbench protocol", **schema}


def _loosened(node: Any) -> Any:
    if isinstance(node, list):
        return [_loosened(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: _loosened(value) for key, value in node.items() if key not in ("required", "title")}
    if isinstance(node.get("additionalProperties"), dict):
        node["additionalProperties"] = {"anyOf": [node["additionalProperties"], {"type": "null"}]}
        node["type"] = ["object", "null"]
    if node.get("type") == "string" and "maxLength" in node:  # a name, which may be typed as a number
        node["type"] = ["string", "number", "boolean"]
    if node.get("type") == "array" and node.get("minItems") and node.get("items"):  # one value stands for a list of it
        return {"anyOf": [node, node["items"]]}
    return node
