"""An editor for the adapter's tests: debugpy's client, with each message held to the schema."""

import contextlib
import functools
import importlib.metadata
import json
import queue
import subprocess

import jsonschema
from debugpy.common import messaging

from inspector_support import COMMAND

PATIENCE = 60


@functools.cache
def _definitions():
    files = importlib.metadata.files("debugpy")
    schema = next(each for each in files if each.name == "debugProtocol.json")
    return json.loads(schema.read_text("utf-8"))["definitions"]


def faults(message):
    """List how a response or an event departs from the protocol's JSON schema."""
    name = message.get("event") or (message["command"] if message["success"] else "error")
    kind = f"{name[0].upper()}{name[1:]}{message['type'].title()}"
    schema = {"$ref": f"#/definitions/{kind}", "definitions": _definitions()}
    found = jsonschema.Draft4Validator(schema).iter_errors(message)
    return [f"{kind}: {each.message}" for each in found]


class Refused(Exception):
    pass


class _CheckedStream(messaging.JsonIOStream):
    def read_json(self, decoder=None):
        message = super().read_json(decoder)
        self.received.append(json.loads(json.dumps(message)))
        return message


class Editor:
    def __init__(self, process):
        self.process, self._events, self.output = process, queue.Queue(), ""
        self.stream = _CheckedStream(process.stdout, process.stdin, "adapter")
        self.stream.received, self.changed = [], {}
        self._channel = messaging.JsonMessageChannel(self.stream, handlers=self)
        self._channel.start()

    def event(self, event):
        body = json.loads(json.dumps(event.body))
        if event.event == "output":
            self.output += body["output"]
        if event.event == "breakpoint":
            self.changed[body["breakpoint"]["id"]] = body["breakpoint"]
        self._events.put((event.event, body))

    def send(self, command, **arguments):
        return self._channel.send_request(command, arguments)

    def ask(self, command, **arguments):
        responses = queue.Queue()
        self.send(command, **arguments).on_response(responses.put)
        if not (response := responses.get(timeout=PATIENCE)).success:
            raise Refused(response.body.reason)
        return json.loads(json.dumps(response.body))

    def wait_for(self, *names):
        while (event := self._events.get(timeout=PATIENCE))[0] not in names:
            pass
        return {"event": event[0], **event[1]}

    def launch(self, program, breakpoints=(), script=None, **more):
        self.ask("launch", program=str(program), **more)
        self.set(script or program, *breakpoints)
        self.ask("configurationDone")

    def set(self, script, *breakpoints):
        asked = {"source": {"path": str(script)}, "breakpoints": list(breakpoints)}
        return self.ask("setBreakpoints", **asked)["breakpoints"]

    def stop(self):
        """Wait for the next stop, and return its reason and its line."""
        self.halt = self.wait_for("stopped", "terminated")
        if self.halt["event"] == "terminated":
            return None
        self.frames = self.ask("stackTrace", threadId=1)["stackFrames"]
        return self.halt["reason"], self.frames[0]["line"]

    def move(self, command):
        self.ask(command, threadId=1)
        return self.stop()

    def value(self, expression, frame=0):
        asked = {"expression": expression, "frameId": self.frames[frame]["id"]}
        return self.ask("evaluate", **asked)["result"]

    def children(self, parent, **page):
        found = self.ask("variables", variablesReference=parent["variablesReference"], **page)
        return {each["name"]: each for each in found["variables"]}

    def scopes(self, frame=0):
        found = self.ask("scopes", frameId=self.frames[frame]["id"])
        return {each["name"]: each for each in found["scopes"]}


@contextlib.contextmanager
def editor(**client):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([*COMMAND, "dap"], **pipes) as process:
        try:
            made = Editor(process)
            made.capabilities = made.ask("initialize", adapterID="pijit", **client)
            made.wait_for("initialized")
            yield made
            made.ask("disconnect")
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
    assert [fault for each in made.stream.received for fault in faults(each)] == []
