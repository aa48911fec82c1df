"""Validate requests and the mock's responses against GitHub's OpenAPI description.

GITHUB_OPENAPI names generated/api.github.com.json from the npm package @octokit/openapi.
"""

import json
import os
from functools import cache
from pathlib import Path

PATH = os.environ.get("GITHUB_OPENAPI")


@cache
def _load_description():
    return json.loads(Path(PATH).read_bytes())


def _resolve_reference(node):
    if "$ref" not in node:
        return node
    _, _, section, name = node["$ref"].split("/")
    return _load_description()["components"][section][name]


@cache
def _get_validator(schema):
    from openapi_schema_validator import OAS30Validator

    return OAS30Validator({**json.loads(schema), "components": _load_description()["components"]})


def _validate(value, definition):
    schema = definition["content"]["application/json"]["schema"]
    _validate_once(json.dumps(value), json.dumps(schema))


@cache
def _validate_once(value, schema):
    errors = _get_validator(schema).iter_errors(json.loads(value))
    problems = [f"{error.json_path}: {error.message}" for error in errors]
    assert not problems, problems


def check_exchange(call, reply):
    operation = _load_description()["paths"][call.route][call.method.lower()]
    parameters = map(_resolve_reference, operation.get("parameters", []))
    known = {parameter["name"] for parameter in parameters if parameter["in"] == "query"}
    assert set(call.query) <= known, f"{call.route} takes only {known}"
    if call.body is not None:
        _validate(call.body, operation["requestBody"])
    if reply is None:
        return
    definition = operation["responses"].get(str(reply.status))
    if definition is None:  # 401, 429 and the like are documented once for all operations
        assert reply.status >= 400, f"{call.route} never answers {reply.status}"
        definition = {"$ref": "#/components/responses/forbidden"}
    if not isinstance(reply.body, bytes):
        _validate(reply.body, _resolve_reference(definition))
