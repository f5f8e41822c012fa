"""Nodes that have a model make up a list, a table, a record or a chart."""

from collections.abc import AsyncIterator
from typing import Annotated, Any, TypedDict

from ..core.errors import NodetoolError
from ..core.refs import DataframeRef
from ..core.values import Json, to_display_json
from ..graph.nodetypes import NodeContext
from .agents import DECLARES, Prompt
from .asking import ASKS, Images, MaxTokens, Model, Sounds, ask, fields_of, images_of, profile_for, schema_for
from .signatures import Extra, Family, Final, Flags, LongText, Setting
from .templates import as_text

TYPES = Family("Models", habits=ASKS, summary="prompt")

_CELL_TYPES = {"int": "integer", "float": "number", "bool": "boolean"}
_CHART_KINDS = ["line", "bar", "scatter", "histogram", "area", "pie"]
_CHART_SAMPLE_ROWS = 10


def _joined(*parts: Any) -> str:
    return "\n\n".join(filter(None, map(as_text, parts)))


def _record(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


class _Items(TypedDict, total=False):
    item: Extra[str]
    index: Extra[int]
    output: Final[list[str]]


@TYPES("nodetool.generators.ListGenerator")
async def _list_generator(
    model: Model = None, prompt: Prompt = "", input_text: Any = "", max_tokens: MaxTokens = None
) -> AsyncIterator[_Items]:
    """Has a model write a list. `item` sends its entries one at a time."""
    system, schema = "Write the list that the user asks for.", {"type": "array", "items": {"type": "string"}}
    items = (await ask(profile_for(model, max_tokens), system, _joined(prompt, input_text), schema)).value
    for index, item in enumerate(items):
        yield {"item": item, "index": index}
    yield {"output": items}


class _Rows(TypedDict, total=False):
    record: Extra[Json]
    index: Extra[int]
    dataframe: Final[DataframeRef]
    output: Annotated[Any, Flags(stream=False, extra=True)]


def _columns(given: Any) -> list[Json]:
    listed = given.get("columns") if isinstance(given, dict) else given
    columns = [{"name": one} if isinstance(one, str) else one for one in listed or ()]
    if not columns or not all(isinstance(column, dict) and column.get("name") for column in columns):
        raise NodetoolError('It needs columns, such as [{"name": "price", "data_type": "float"}].')
    return [{"data_type": "string"} | column for column in columns]


@TYPES("nodetool.generators.DataGenerator")
async def _data_generator(
    model: Model = None,
    prompt: Prompt = "",
    input_text: Any = "",
    max_tokens: MaxTokens = None,
    columns: Setting[Any] = None,
) -> AsyncIterator[_Rows]:
    """Has a model write a table with the given columns. `record` sends its rows one at a time."""
    columns = _columns(columns)
    cells = {
        column["name"]: {"type": _CELL_TYPES.get(column["data_type"], "string")}
        | ({"description": column["description"]} if column.get("description") else {})
        for column in columns
    }
    system, schema = "Write the rows that the user asks for.", {"type": "array", "items": _record(**cells)}
    rows = (await ask(profile_for(model, max_tokens), system, _joined(prompt, input_text), schema)).value
    for index, row in enumerate(rows):
        yield {"record": {name: row[name] for name in cells}, "index": index}
    table = DataframeRef(columns=columns, data=[[row[name] for name in cells] for row in rows])
    yield {"dataframe": table, "output": table}


@TYPES("nodetool.generators.StructuredOutputGenerator", **DECLARES, summary="instructions", takes_context=True)
async def _structured_output_generator(
    own: NodeContext,
    /,
    model: Model = None,
    system_prompt: LongText = "",
    instructions: Prompt = "",
    context: Any = "",
    max_tokens: MaxTokens = None,
    image: Images = None,
    audio: Sounds = None,
) -> Json:
    """Has a model fill each of its `outputs`, by the instructions."""
    fields, text = fields_of(own.outputs), _joined(instructions, context)
    turn = await ask(
        profile_for(model, max_tokens), system_prompt, text, schema_for(fields), await images_of(image, audio)
    )
    return {name: turn.value[name] for name in fields}


@TYPES("nodetool.generators.ChartGenerator")
async def _chart_generator(
    model: Model = None, prompt: Prompt = "", data: list[Json] | None = None, max_tokens: MaxTokens = None
) -> Json:
    """Has a model choose a chart for a table: its title, labels, and series by column. It sees the first ten rows."""
    if not data:
        raise NodetoolError("There is no data to chart.")
    column, text = {"type": "string", "enum": list(map(str, data[0]))}, {"type": "string"}
    series = _record(name=text, x=column, y=column, plot_type={"type": "string", "enum": _CHART_KINDS})
    schema = _record(title=text, x_label=text, y_label=text, series={"type": "array", "items": series})
    sample = f"The table has {len(data):,} rows. The first: {as_text(to_display_json(data[:_CHART_SAMPLE_ROWS]))}"
    turn = await ask(profile_for(model, max_tokens), "Design a chart of this table.", _joined(prompt, sample), schema)
    return {"type": "chart_config", **turn.value}
