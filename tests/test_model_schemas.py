"""Pydantic models and dataclasses in `outputs=` and in tool parameters."""

import asyncio
import dataclasses
import datetime
import enum
import json
from decimal import Decimal
from typing import Annotated, Literal

import numpy as np
import pydantic
import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.core.schemas import fault_in
from nodetool_jupyter.core.types import short_type
from nodetool_jupyter.graph.storing import declared_outputs
from nodetool_jupyter.providers import schemas
from nodetool_jupyter.testing import Call

AGENT, EXTRACTOR = "nodetool.agents.Agent", "nodetool.agents.Extractor"
PROMPT_FIELDS = {AGENT: "prompt", EXTRACTOR: "text", "nodetool.generators.StructuredOutputGenerator": "instructions"}


class Tier(enum.Enum):
    GOLD = "gold"
    BASIC = "basic"


class Address(pydantic.BaseModel):
    city: str = pydantic.Field(description="Without the postcode")


class Vendor(pydantic.BaseModel):
    address: Address
    tier: Tier
    kind: Literal["vendor"]
    since: datetime.date
    rating: int | None = pydantic.Field(default=None, ge=1)


@dataclasses.dataclass
class Line:
    tier: Tier
    due: datetime.datetime


@dataclasses.dataclass
class Order:
    lines: list[Line]
    note: str = ""


class Tree(pydantic.BaseModel):
    label: str
    children: list[Tree]


class Cat(pydantic.BaseModel):
    species: Literal["cat"]


class Dog(pydantic.BaseModel):
    species: Literal["dog"]


type Vendors = list[Vendor]
type Rating = Annotated[int, pydantic.Field(ge=1, le=5, description="Stars")]

VENDOR = {"address": {"city": "Oslo"}, "tier": "gold", "kind": "vendor", "since": "2024-01-31"}
ORDER = {"lines": [{"tier": "gold", "due": "2024-01-31T10:00:00"}]}
ORDER_INSTANCE = Order([Line(Tier.GOLD, datetime.datetime(2024, 1, 31, 10))])  # noqa: DTZ001
TREE = {"label": "a", "children": [{"label": "b", "children": [{"label": "c", "children": []}]}]}
INVALID_TREE = json.loads(json.dumps(TREE).replace('"c"', "3"))


@pytest.fixture(autouse=True)
def default_model(model):
    nt.profiles.save("work", model.profile)


@pytest.mark.parametrize("kind", PROMPT_FIELDS)
def test_schema_is_sent_and_enforced_after_reopening(model, kind):
    wf = nt.Workflow()
    wf.add(kind, "ask", outputs={"vendor": Vendor, "count": int}, **{PROMPT_FIELDS[kind]: "ACME"})
    wf.save("copy.workflow.json")
    model.replies += [json.dumps({"vendor": vendor, "count": 1}) for vendor in (42, VENDOR)]
    assert nt.Workflow.open("copy.workflow.json").run()["ask"] == {"vendor": VENDOR, "count": 1}
    request = json.dumps(model.requests[0])
    assert "Without the postcode" in request
    assert "$ref" not in request


@pytest.mark.parametrize(
    ("hint", "valid", "invalid"),
    [
        (Vendor, VENDOR, VENDOR | {"address": {}}),
        (Vendor, VENDOR, VENDOR | {"tier": "silver"}),
        (Vendor, VENDOR, VENDOR | {"kind": "buyer"}),
        (Vendor, VENDOR, VENDOR | {"since": "N/A"}),
        (Vendor, VENDOR, VENDOR | {"rating": 0}),
        (Vendor, VENDOR, None),
        (Vendor | None, None, "ACME"),
        (list[Vendor], [VENDOR], [VENDOR, {}]),
        (Vendors, [VENDOR], [{}]),
        (dict[str, Vendor], {"a": VENDOR}, {"a": 1}),
        (Annotated[Cat | Dog, pydantic.Field(discriminator="species")], {"species": "dog"}, {"species": "cow"}),
        (Rating, 5, 6),
        (Rating | None, None, 0),
        (list[pydantic.PositiveInt], [1], [0]),
        (Order, ORDER, {"lines": [{"tier": "gold", "due": "soon"}]}),
        (Tree, TREE, INVALID_TREE),
        (list[Tree], [TREE], [INVALID_TREE]),
    ],
)
def test_answer_must_fit_the_hint(wf, model, hint, valid, invalid):
    wf.add(AGENT, "ask", prompt="ACME", outputs={"value": hint, "tree": Tree | None})
    model.otherwise = json.dumps({"value": invalid, "tree": None})
    with pytest.raises(nt.NodetoolError, match=r"does not fit the schema: at \$\.value"):
        wf.run()
    model.otherwise = json.dumps({"value": valid, "tree": TREE})
    assert wf.run()["ask"] == {"value": valid, "tree": TREE}


@pytest.mark.parametrize("outputs", [{"a": Vendor | None, "b": list[Order], "c": Tree}, Vendor, Tree])
def test_schema_survives_the_form_that_the_inspector_and_the_export_use(outputs):
    declared = declared_outputs("ask", outputs)
    assert declared_outputs("ask", {name: short_type(metadata) for name, metadata in declared.items()}) == declared


def test_fields_of_a_class_become_the_outputs(wf, model):
    wf.add(EXTRACTOR, "ask", text="ACME", outputs=Tree)
    assert wf.nodes["ask"].outputs == {"label": "str", "children": "list[dict]"}
    model.replies += [json.dumps(INVALID_TREE), json.dumps(TREE)]
    assert wf.run()["ask"] == TREE


def test_output_reaches_a_function_as_an_instance(wf, model):
    def get_cities(vendor: Vendor, others: list[Vendor]) -> list[str]:
        return [one.address.city for one in (vendor, *others)]

    ask = wf.add(EXTRACTOR, "ask", text="ACME", outputs={"vendor": Vendor, "others": list[Vendor]})
    wf.add(get_cities, "cities", vendor=ask["vendor"], others=ask["others"])
    model.otherwise = json.dumps({"vendor": VENDOR, "others": [VENDOR]})
    assert wf.run()["cities"] == ["Oslo", "Oslo"]


@dataclasses.dataclass
class Samples:
    values: np.ndarray


@pytest.mark.parametrize(
    ("hint", "message"),
    [(Samples, "no JSON Schema"), ([Vendor], r"list\[Class\]"), ({"city": "str"}, "not a JSON Schema")],
)
def test_output_without_a_schema_is_refused(wf, hint, message):
    with pytest.raises(nt.EditError, match=message):
        wf.add(EXTRACTOR, outputs={"value": hint})


def test_request_without_a_model_class_has_the_plain_schema(wf, model):
    wf.add(AGENT, "ask", prompt="ACME", outputs={"tiers": list[Tier], "extra": dict[str, int] | None})
    model.otherwise = '{"tiers": [], "extra": null}'
    wf.run()
    assert json.dumps(model.requests[0]["response_format"]["json_schema"]["schema"]) == (
        '{"type": "object", "properties": {"tiers": {"type": "array", "items": {"type": "string", "enum": ["gold", '
        '"basic"]}}, "extra": {"anyOf": [{"type": "object"}, {"type": "null"}]}}, "required": ["tiers", "extra"]}'
    )


class StrictDate(pydantic.BaseModel, strict=True):
    day: datetime.date


@pytest.mark.parametrize(
    ("hint", "valid", "invalid", "expected"),
    [
        (Vendor, VENDOR, VENDOR | {"address": {}}, Vendor(**VENDOR)),
        (list[Vendor] | None, [VENDOR], [{}], [Vendor(**VENDOR)]),
        (Order, ORDER, {"lines": [{"tier": "silver"}]}, ORDER_INSTANCE),
        (Rating, 5, 6, 5),
        (list[pydantic.PositiveInt] | None, [1], [0], [1]),
        (Annotated[list[Cat], pydantic.Field(min_length=1)], [{"species": "cat"}], [], [Cat(species="cat")]),
        (Cat | Dog, {"species": "dog"}, {"species": "cow"}, Dog(species="dog")),
        (Tree, TREE, INVALID_TREE, Tree(**TREE)),
        (StrictDate, {"day": "2024-01-31"}, {"day": 5}, StrictDate(day=datetime.date(2024, 1, 31))),
        (pydantic.RootModel[list[int]], [1], ["x"], pydantic.RootModel[list[int]]([1])),
    ],
)
def test_tool_gets_an_instance_and_refuses_other_arguments(wf, model, hint, valid, invalid, expected):
    received = []

    @nt.node
    def register(value: hint) -> str:
        received.append(value)
        return "ok"

    model.replies += [Call("register", {"value": invalid}), Call("register", {"value": valid}), "Done"]
    wf.add(AGENT, prompt="Register it", tools=[register])
    wf.run()
    assert received == [expected]
    assert "Bad arguments at $.value" in model.requests[1]["messages"][-1]["content"]
    assert ("$ref" in json.dumps(model.requests[0]["tools"])) == (hint is Tree)


def test_dataclass_fields_without_a_json_form_pass_unchanged(wf):
    def get_values(samples: Samples, order: Order) -> list:
        return [samples.values, order.note]

    wf.add(get_values, "values", samples={"values": [1]}, order={"lines": [], "note": 5})
    assert wf.run()["values"] == [[1], 5]


def test_tool_takes_a_class_as_its_parameters(model):
    model.replies.append([Call("save", VENDOR), Call("save", VENDOR | {"tier": "silver"})])
    valid, invalid = nt.complete(model.profile, "Save it", [nt.Tool("save", "", Vendor)]).tool_calls
    assert valid.fault is None
    assert "$.tier" in invalid.fault
    assert "$ref" not in json.dumps(model.requests[0])


def test_tool_of_a_function_converts_its_arguments():
    async def submit(order: Order) -> Order:
        return order

    tool = nt.Tool.of(submit)
    assert asyncio.run(tool.call({"order": ORDER})) == ORDER_INSTANCE
    with pytest.raises(nt.NodetoolError, match="lines"):
        asyncio.run(tool.call({"order": {}}))


@pytest.mark.parametrize(("cls", "valid"), [(Vendor, VENDOR), (Tree, TREE)])
def test_plain_schema_has_no_references(cls, valid):
    schema = schemas.plain(cls.model_json_schema())
    assert "$" not in json.dumps(schema)
    assert fault_in(valid, schema) is None
    assert fault_in(valid | {"address": 1, "children": [1]}, schema)


def test_decimal_parameter_gets_a_decimal(wf, model):
    @nt.node
    def add_tax(amount: Decimal) -> str:
        return str(amount * Decimal("1.1"))

    wf.add(add_tax, "stored", amount=Decimal("2.50"))
    assert wf.run()["stored"] == "2.750"
    model.replies += [Call("add_tax", {"amount": "N/A"}), Call("add_tax", {"amount": 0.1}), "Done"]
    wf.add(AGENT, prompt="Add the tax", tools=[add_tax])
    wf.run()
    refusal, result = (request["messages"][-1]["content"] for request in model.requests[1:])
    assert "'N/A' is not a valid Decimal" in refusal
    assert json.loads(result) == "0.11"


def test_field_description_and_constraints_are_in_a_tool_schema():
    async def rate(rating: Rating) -> None: ...

    expected = {"type": "integer", "minimum": 1, "maximum": 5, "description": "Stars"}
    assert nt.Tool.of(rate).parameters["properties"] == {"rating": expected}
