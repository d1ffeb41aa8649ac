"""GitHub's OpenAPI description: routing, validation, and filler for the fields that no test cares about."""

import json
import re
from functools import cache, lru_cache
from pathlib import Path
from urllib.parse import unquote

from openapi_schema_validator import OAS30Validator

DESCRIPTION = json.loads((Path(__file__).parent / "openapi" / "github.json").read_text())
# Any operation can answer with these, although the description lists them only here and there.
GENERAL_STATUSES = {301, 307, 401, 403, 404, 429, 500, 502, 503}


def resolved(node):
    while "$ref" in node:
        section, name = node["$ref"].split("/")[2:]
        node = DESCRIPTION["components"][section][name]
    return node


def _inlined(node):
    if isinstance(node, dict):
        return {key: _inlined(value) for key, value in resolved(node).items() if key != "discriminator"}
    return [*map(_inlined, node)] if isinstance(node, list) else node


def _problems(schema, value):
    return [f"{error.json_path}: {error.message[:200]}" for error in OAS30Validator(schema).iter_errors(value)]


def _json_schema(holder):
    return holder.get("content", {}).get("application/json", {}).get("schema")


class Operation:
    def __init__(self, method, template, described):
        self.method, self.id, self._described = method.upper(), described["operationId"], _inlined(described)
        self.pattern = re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", template.replace("{path}", "(?P<path>.+)")))

    def request_problems(self, query, body):
        known = {p["name"]: p["schema"] for p in self._described.get("parameters", []) if p["in"] == "query"}
        problems = [f"unknown parameter {name}" for name in query if name not in known]
        for name in query.keys() & known.keys():
            problems += _problems(known[name], int(query[name]) if known[name]["type"] == "integer" else query[name])
        schema = _json_schema(self._described.get("requestBody", {}))
        if schema is None or body is None:
            wanted = self._described.get("requestBody", {}).get("required", False)
            return problems + (["a body is missing or unexpected"] if wanted or body is not None else [])
        # The schemas allow any extra key, so by themselves they would pass a misspelt optional one.
        keys = {key for option in schema.get("oneOf", [schema]) for key in option.get("properties", {})}
        return problems + _problems(schema, body) + [f"unknown key {key}" for key in body if key not in keys]

    def reply_problems(self, status, body):
        if str(status) not in self._described["responses"]:
            return [] if status in GENERAL_STATUSES else [f"undocumented status {status}"]
        return self._problems_of_json(status, json.dumps(body)) if status < 300 else []

    @lru_cache(maxsize=1024)  # noqa: B019 - operations last as long as the process, and most replies repeat
    def _problems_of_json(self, status, text):
        schema = _json_schema(self._described["responses"][str(status)])
        return _problems(schema, json.loads(text)) if schema else []


@cache
def _operations():
    found = [Operation(m, path, op) for path, methods in DESCRIPTION["paths"].items() for m, op in methods.items()]
    return sorted(found, key=lambda operation: operation.pattern.groups)  # /issues/comments before /issues/{number}


def route(method, path):
    for operation in _operations():
        if operation.method == method and (match := operation.pattern.fullmatch(path)):
            return operation, {name: unquote(value) for name, value in match.groupdict().items()}
    return None, {}


def make(schema_name, /, **values):
    """An object of that schema, with filler in every required field that is not given."""
    return _filler_for(schema_name) | values


@cache
def _filler_for(name):
    return _filler(DESCRIPTION["components"]["schemas"][name])


def _filler(schema):
    schema = resolved(schema)
    if schema.get("nullable") and "properties" not in schema:
        return schema["enum"][0] if "enum" in schema else None
    if "enum" in schema:
        return schema["enum"][0]
    if options := schema.get("oneOf") or schema.get("anyOf"):
        return _filler(options[0])
    if schema.get("type") == "object":
        return {name: _filler(schema["properties"][name]) for name in schema.get("required", [])}
    if schema.get("format") == "date-time":
        return "2020-01-01T00:00:00Z"
    return {"integer": 1, "number": 1, "boolean": False, "array": []}.get(schema.get("type"), "filler")
