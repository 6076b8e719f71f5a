"""Checks the fakes, and the requests that reach them, against documents that the services publish."""

import inspect
import json
import re
from datetime import date, datetime
from functools import cache
from urllib.parse import unquote

breaches = []
"""What the fakes have found on their own threads. Any entry fails the test that is running."""


@cache
def discovery(api):
    """Return the installed discovery document of an API such as "drive.v3"."""
    from googleapiclient.discovery_cache import get_static_doc

    return json.loads(get_static_doc(*api.split(".")))


def google_breaches(api, scope, request, response):
    """Yield each way in which a request, or a 200 reply to it, departs from the discovery document."""
    document = discovery(api)
    path = request.path.removeprefix(f"/{document['servicePath']}")
    routes = ((method, re.fullmatch(pattern, path)) for pattern, method in _routes(api, request.method))
    method, in_path = next((route for route in routes if route[1]), (None, None))
    if not method:
        yield f"{request.method} {request.path}: no such method"
        return
    name, known = method["id"], document["parameters"] | method.get("parameters", {})
    if scope not in method["scopes"]:
        yield f"{name}: not allowed with {scope}"
    given = request.query | {key: [unquote(value)] for key, value in in_path.groupdict().items()}
    yield from (f"{name}: needs {key}" for key in known if known[key].get("required") and key not in given)
    for key, values in given.items():
        rule = known.get(key)
        if not rule or rule.get("deprecated") or (len(values) > 1 and not rule.get("repeated")):
            yield f"{name}: {key} is unknown, deprecated or repeated"
        elif not all(_parameter_fits(value, rule) for value in values):
            yield f"{name}: {key} cannot be {values}"
    schemas = document["schemas"]
    yield from _mask_breaches(field_mask(request.param("fields", "")), method["response"], schemas, name)
    if response.status == 200:
        yield from _value_breaches(response.body, method["response"], schemas, name)


def field_mask(fields):
    """Parse Google's `fields` parameter into nested dicts."""
    masks = [{}]
    for name, mark in re.findall(r"(\w*)([(),]|$)", fields):
        inner = masks[-1].setdefault(name, {}) if name else None
        if mark == "(":
            masks.append(inner)
        elif mark == ")":
            masks.pop()
    return masks[0]


@cache
def _routes(api, verb):
    def methods(resource):
        yield from resource.get("methods", {}).values()
        for inner in resource.get("resources", {}).values():
            yield from methods(inner)

    found = [method for method in methods(discovery(api)) if method["httpMethod"] == verb]
    found.sort(key=lambda method: method["path"].count("{"))  # a literal segment beats an id
    return [(re.sub(r"\{\+?(\w+)\}", r"(?P<\1>[^/]+)", method["path"]), method) for method in found]


def _parameter_fits(text, rule):
    if rule["type"] == "boolean":
        return text in ("true", "false")
    if rule["type"] == "integer":
        return text.isdecimal() and int(rule.get("minimum", 0)) <= int(text) <= int(rule.get("maximum", text))
    return _string_fits(text, rule)


def _string_fits(text, rule):
    try:
        match rule.get("format"):
            case "date-time":
                return "T" in text and datetime.fromisoformat(text).tzinfo is not None
            case "date":
                return bool(date.fromisoformat(text))
            case "int64":
                return -(2**63) <= int(text) < 2**63
            case "uint64":
                return 0 <= int(text) < 2**64
            case "byte":
                return bool(re.fullmatch(r"[\w-]*=*", text))
    except ValueError:
        return False
    return text in rule.get("enum", [text])


def _mask_breaches(mask, schema, schemas, where):
    schema = schema.get("items", schema)
    properties = schemas.get(schema.get("$ref"), schema).get("properties", {})
    for name, inner in mask.items():
        if name in properties:
            yield from _mask_breaches(inner, properties[name], schemas, f"{where}.{name}")
        else:
            yield f"{where}: `fields` asks for {name}, which does not exist"


def _value_breaches(value, schema, schemas, where):
    schema = schemas.get(schema.get("$ref"), schema)
    match schema["type"], value:
        case "object", dict():
            for name, inner in value.items():
                if rule := schema.get("properties", {}).get(name, schema.get("additionalProperties")):
                    yield from _value_breaches(inner, rule, schemas, f"{where}.{name}")
                else:
                    yield f"{where}: has no field {name}"
        case "array", list():
            for inner in value:
                yield from _value_breaches(inner, schema["items"], schemas, where)
        case "string", str() if _string_fits(value, schema):
            pass
        case ("boolean", bool()) | ("integer", int()) | ("number", int() | float()) | ("any", _):
            pass
        case _:
            yield f"{where}: cannot be {value!r}"


def slack_breaches(method, params):
    """Yield each way in which a call departs from the SDK's method. The SDK has no types for replies."""
    if (known := _slack_parameters(method)) is None:
        yield f"{method}: no such method"
        return
    yield from (f"{method}: has no parameter {name}" for name in params.keys() - known.keys())
    yield from (f"{method}: needs {name}" for name, needed in known.items() if needed and name not in params)


@cache
def _slack_parameters(method):
    from slack_sdk import WebClient

    if function := getattr(WebClient, method.replace(".", "_"), None):
        parameters = inspect.signature(function).parameters.values()
        return {p.name: p.default is p.empty for p in parameters if p.kind is p.KEYWORD_ONLY}
    return None
