"""Validates a server's responses against its own OpenAPI file, and TEI's if KILN_DATA is set."""

import json
import os
from pathlib import Path

import jsonschema


def validate(document, method, path, status, body):
    responses = document["paths"][path][method]["responses"]
    response = responses.get(str(status)) or responses["default"]
    if "$ref" in response:
        response = document["components"]["responses"][response["$ref"].split("/")[-1]]
    schema = response["content"]["application/json"]["schema"]
    jsonschema.validate(body, schema | {"components": document["components"]})


def allow_nulls(schema):
    """Rewrites OpenAPI 3.0's `nullable` as JSON Schema has it."""
    if schema.get("nullable") is True and "type" in schema:
        schema["type"] = [schema["type"], "null"]
    return schema


class Checked:
    """Calls a server, and validates each response against both OpenAPI files."""

    def __init__(self, server):
        self.server, self.own, self.tei = server, server("/openapi.json")[1], {"paths": {}}
        if data := os.environ.get("KILN_DATA"):
            text = (Path(data) / "tei/openapi.json").read_text()
            self.tei = json.loads(text, object_hook=allow_nulls)

    def __call__(self, path, body=None, status=200):
        found, answer = self.server(path, body)
        assert found == status, answer
        method, route = "get" if body is None else "post", path.split("?")[0]
        validate(self.own, method, route, status, answer)
        if status == 200 and body is not None:
            schema = self.own["paths"][route][method]["requestBody"]["content"]["application/json"]
            jsonschema.validate(body, schema["schema"] | {"components": self.own["components"]})
        if route in self.tei["paths"] and status != 404:
            validate(self.tei, method, route, status, answer)
        return answer
