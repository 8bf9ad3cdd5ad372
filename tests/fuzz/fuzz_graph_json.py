"""The JSON form of a graph. What the verifier accepts must print as SSA that reads back."""

import json

from fuzz_ssa import check_round_trips
from fuzzing import Target
from stored_stages import dumps, mutate_json

from pijit.errors import IRError
from pijit.ir.serialize import graph_from_json


def read(data):
    check_round_trips(graph_from_json(json.loads(data)))


def seeds():
    return [json.dumps(dumps()[n, "captured"]["graphs"][0]["data"]).encode() for n in (0, 1)]


TARGET = Target(read, (IRError, json.JSONDecodeError, UnicodeError), seeds, mutate=mutate_json)
