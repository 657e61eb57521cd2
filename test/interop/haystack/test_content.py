"""Any value can be described quickly, and one that has JSON is committed to as that JSON."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import reduce

import pytest

from loopgrid_temporal_haystack import InvalidInputError
from loopgrid_temporal_haystack.content import assert_exact, disclose


@dataclass
class Row:
    id: int
    links: list = field(default_factory=list)


class Unreadable:
    def to_dict(self):
        raise RuntimeError("CANARY")


class Endless:
    def to_dict(self):
        return {"left": Endless(), "right": Endless()}


def double(levels, leaf):
    return reduce(lambda half, _: [half, half], range(levels), leaf)


def link_both_ways(count):
    posts, tags = ([Row(id) for id in range(count)] for _ in range(2))
    for post, tag in zip(posts, tags, strict=True):
        post.links, tag.links = [*tags], [*posts]
    return posts


@pytest.mark.parametrize(
    "make",
    [
        lambda: double(60, "leaf"),
        lambda: link_both_ways(12),
        lambda: RuntimeError(double(60, "leaf")),
        lambda: ["x" * 10**6] * 10**5,
        lambda: 10**5000,
        Endless,
    ],
)
def test_a_vast_value_is_described_as_an_output_and_refused_as_an_input(make):
    assert len(disclose(make(), False)["sha256"]) == 64
    with pytest.raises(InvalidInputError):
        assert_exact({"value": make()}, "The input")


def test_an_outline_has_each_object_once_and_keeps_all_that_can_be_read():
    assert disclose({"id": 1, "lazy": Unreadable()}, True) == {"content": {"id": 1, "lazy": "[unreadable]"}}
    linked = [{"id": 0, "links": [{"id": 0, "links": ["[object 1]"]}]}]
    assert disclose(link_both_ways(1), True) == {"content": linked}


def test_shared_objects_are_committed_to_as_json_writes_them():
    customer = {f"field{index}": index for index in range(30)}
    for value in [[{"id": id, "customer": customer} for id in range(5000)], double(10, {"a": 1.5})]:
        text = json.dumps(value, sort_keys=True, separators=(",", ":"))
        assert disclose(value, False) == {"sha256": hashlib.sha256(text.encode()).hexdigest()}
    assert disclose([Row(1), 2.0], True) == {"content": ["Row(id=1, links=[])", 2]}
