"""A typed function as a tool: its signature is the schema, and its docstring the description."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import pydantic
import pydantic_core
from pydantic.json_schema import GenerateJsonSchema

from aitest_engine.tools.base import LocalTool, ToolContext, ToolOutput, invalid_arguments
from aitest_engine.tools.sdk import is_sdk_result, read_sdk_result
from aitest_evidence import ImageContent


class _WithoutTitles(GenerateJsonSchema):
    """Titles only repeat the names, and each request pays for them."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def adapt_function(function: Callable[..., Any]) -> LocalTool:
    named: Any = function.func if isinstance(function, functools.partial) else function
    name = getattr(named, "__name__", type(named).__name__)
    try:
        model = _arguments_model(function)
        schema = model.model_json_schema(schema_generator=_WithoutTitles)
    except (NameError, TypeError, ValueError, pydantic.PydanticUserError) as error:
        raise TypeError(
            f"{name} cannot be a tool: {str(error).splitlines()[0]}."
            " Give it named parameters whose types can be written as JSON."
        ) from error
    del schema["title"]

    async def run(arguments: Any, context: ToolContext) -> ToolOutput:
        try:
            valid = model.model_validate(arguments or {})
        except pydantic.ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            return invalid_arguments("; ".join(problems))
        keywords = {
            str(info.alias): getattr(valid, key) for key, info in model.model_fields.items()
        }
        value = await context.caller.call(function, **keywords)
        try:
            return _as_output(value)
        except (ValueError, TypeError, RecursionError) as error:
            return ToolOutput(
                error=f"{name} ran, but its result cannot be written as JSON: {error}",
                gaps=["its result could not be written as JSON"],
            )

    return LocalTool(name=name, description=inspect.getdoc(named) or "", parameters=schema, run=run)


def _arguments_model(function: Callable[..., Any]) -> type[pydantic.BaseModel]:
    fields: dict[str, Any] = {}
    bound = function.keywords if isinstance(function, functools.partial) else {}
    for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"its parameter {name} is {parameter.kind.description}")
        if name in bound:
            continue
        hint = Any if parameter.annotation is parameter.empty else parameter.annotation
        default = ... if parameter.default is parameter.empty else parameter.default
        # An alias lets a parameter have a name that pydantic keeps for itself, such as `schema`.
        fields[f"field_{name}"] = (Annotated[hint, pydantic.Field(alias=name)], default)
    return pydantic.create_model("Arguments", __config__={"extra": "forbid"}, **fields)


def _as_output(value: Any) -> ToolOutput:
    if is_sdk_result(value):
        return read_sdk_result(value)
    if isinstance(value, bytes):
        return ToolOutput(error="The tool returned bytes. Return text, or an ImageContent.")
    images: list[ImageContent] = []

    def other(part: Any) -> str:
        if not isinstance(part, ImageContent):
            return str(part)
        images.append(part)
        return f"<image {len(images)}>"

    def as_text(part: Any) -> str:
        return (
            part if isinstance(part, str) else pydantic_core.to_json(part, fallback=other).decode()
        )

    parts = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(part, ImageContent) for part in parts):
        images += (part for part in parts if isinstance(part, ImageContent))
        texts = [as_text(part) for part in parts if not isinstance(part, ImageContent)]
    else:
        texts = [] if value is None else [as_text(value)]
    return ToolOutput(text="\n".join(texts) if texts else None, images=images)
