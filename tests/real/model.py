"""A scripted model behind the four APIs that the real CLIs call.

It obeys the last order in the conversation that it has not answered yet:

    SAY: text           answer with this
    RUN: command        call the shell tool, then answer "RESULT: " and its output
    TOOL: name {json}   call the tool whose name ends like that, and answer likewise
    FAIL: status words  refuse with this HTTP status, and these words if there are any
    STEPS: [json]       obey each of these orders in turn; a pair is some text and then an order

Codex's models reach most tools only from a script, so there the call is written as one.
An answer stops at " | " for as long as `Model.writing` is clear.
"""

import itertools
import json
import re
import threading
from collections import namedtuple
from functools import partial

from tests.support.harness import PATIENCE
from tests.support.loopback import Loopback

ORDER = re.compile(r"^(SAY|RUN|TOOL|FAIL|STEPS): (.*)$", re.MULTILINE)
SHELLS = ("Bash", "bash", "run_terminal_command", "run_shell_command")
SCRIPT = """// @exec: {"yield_time_ms": 600000}
const wanted = %s;
const tool = ALL_TOOLS.find(each => each.name.endsWith(wanted));
const result = tool ? await tools[tool.name](%s) : `NO TOOL ${wanted}`;
text(result.output ?? result.content?.map(block => block.text).join("\\n") ?? result);
"""


def text_of(content):
    if isinstance(content, list):
        return "\n".join(map(text_of, content))
    if isinstance(content, dict):
        keys = ("text", "content", "output", "encrypted_content")
        return text_of(next(filter(None, map(content.get, keys)), ""))
    return content or ""


def is_result(item):
    blocks = item.get("content") if isinstance(item.get("content"), list) else []
    kinds = {item.get("role"), item.get("type"), *(block.get("type") for block in blocks)}
    return bool(kinds & {"tool", "function_call_output", "custom_tool_call_output", "tool_result"})


def tool_names(tools):
    """Each tool's name, and its namespace where the API has those."""
    for tool in tools:
        if tool.get("type") == "namespace":
            yield from ((inner["name"], tool["name"]) for inner in tool["tools"])
        else:
            yield tool.get("function", tool).get("name", ""), None


def offered(asked):
    """The tools of a request. Codex lists them among its messages."""
    added = [tool for item in asked.get("input", ()) for tool in item.get("tools", ())]
    return dict(tool_names([*(asked.get("tools") or ()), *added]))


def as_messages(asked):
    """A request to Gemini's API, in the shape of the others."""
    declared = [each for tool in asked.get("tools", ()) for each in tool["functionDeclarations"]]
    messages = []
    for item in asked["contents"]:
        for part in item["parts"]:
            if "functionResponse" in part:
                messages.append({"role": "tool", "content": part["functionResponse"]["response"]})
            else:
                messages.append({"role": item["role"], "content": part.get("text")})
    return asked | {"tools": declared, "messages": messages}


Failure = namedtuple("Failure", "status words")
PAUSE = object()


def in_pieces(text, as_event):
    """The events that stream a text, with a pause where it has " | "."""
    first, bar, rest = text.partition(" | ")
    yield as_event(first + bar)
    if bar:
        yield PAUSE
        yield as_event(rest)


def with_delta(event, key, text):
    return event | {"delta": event["delta"] | {key: text}}


def frame(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


class Model(Loopback):
    def __init__(self):
        self.requests = []  # Those that offered tools, so not titles or summaries.
        self.writing = threading.Event()
        self.writing.set()
        self._ids = itertools.count(1)
        self._local = threading.local()  # A CLI may ask for a title at the same time.

    @property
    def preamble(self):
        """What the model says before its call, in the answer that is being written."""
        return self._local.preamble

    @preamble.setter
    def preamble(self, text):
        self._local.preamble = text

    def handle(self, request, body):
        route = request.path.partition("?")[0].rpartition("/v1/")[2].rpartition(":")[2]
        apis = {
            "messages": self.anthropic,
            "responses": self.responses,
            "chat/completions": self.completions,
            "streamGenerateContent": self.gemini,
        }
        if route not in apis:
            return request.reply(404, {})
        asked = json.loads(body)
        self.preamble = ""
        action = self.decide(as_messages(asked) if "contents" in asked else asked)
        if isinstance(action, Failure):
            error = {"type": "error", "code": action.status, "message": action.words}
            return request.reply(action.status, {"error": error})
        events = apis[route](action, f"call_{next(self._ids)}")
        frames = [event if event is PAUSE else frame(event) for event in events]
        frames += [b"data: [DONE]\n\n"] if route == "chat/completions" else []
        return self.stream(request, frames)

    def stream(self, request, frames):
        request.send_response(200)
        request.send_header("content-type", "text/event-stream")
        request.send_header("content-length", sum(len(f) for f in frames if f is not PAUSE))
        request.end_headers()
        for each in frames:
            if each is PAUSE:
                self.writing.wait(PATIENCE)
            else:
                request.wfile.write(each)

    def decide(self, asked):
        """Text to say, a Failure, or a (name, namespace, arguments) call."""
        tools = offered(asked)
        if len(tools) < 2 and "input" not in asked:
            return "A title"
        self.requests.append(asked)
        results = []
        for item in reversed(asked.get("messages") or asked["input"]):
            gives_orders = item.get("role") == "user" or "NEW_TASK" in text_of(item)[:30]
            orders = ORDER.findall(text_of(item)) if gives_orders else []
            if is_result(item) and not orders:
                results.append(text_of(item))
            elif orders:
                verb, rest = orders[-1]
                steps = json.loads(rest) if verb == "STEPS" else [f"{verb}: {rest}"]
                if len(results) >= len(steps) and verb != "SAY":
                    return f"RESULT: {results[0]}"
                step = steps[min(len(results), len(steps) - 1)]
                if isinstance(step, list):
                    self.preamble, step = step
                return self.obey(*step.split(": ", 1), tools)
        return "ok"

    def obey(self, verb, rest, tools):
        if verb == "RUN" and "exec" in tools:
            return self.obey("TOOL", f"exec_command {json.dumps({'cmd': rest})}", tools)
        if verb == "RUN":
            shell = next(name for name in tools if name in SHELLS)
            return shell, None, {"command": rest, "description": "Run it"}
        if verb == "TOOL":
            wanted, _, arguments = rest.partition(" ")
            name = next((name for name in tools if name.endswith(wanted)), None)
            if name is None and "exec" in tools:
                return "exec", tools["exec"], SCRIPT % (json.dumps(wanted), arguments)
            return (name, tools[name], json.loads(arguments)) if name else f"NO TOOL {wanted}"
        if verb == "FAIL":
            status, _, words = rest.partition(" ")
            return Failure(int(status), words or f"HTTP {status}")
        return rest

    def anthropic(self, action, id):
        if isinstance(action, str):
            block, stop = {"type": "text", "text": ""}, "end_turn"
            delta = {"type": "text_delta", "text": action}
        else:
            block, stop = {"type": "tool_use", "id": id, "name": action[0], "input": {}}, "tool_use"
            delta = {"type": "input_json_delta", "partial_json": json.dumps(action[2])}
        usage = {"input_tokens": 80, "cache_read_input_tokens": 20, "output_tokens": 10}
        message = {"id": id, "type": "message", "role": "assistant", "content": [], "usage": usage}
        yield {"type": "message_start", "message": message | {"model": "claude-opus-4-5"}}
        opening = ({"type": "text", "text": ""}, {"type": "text_delta", "text": self.preamble})
        for index, pair in enumerate([opening, (block, delta)][not self.preamble :]):
            yield {"type": "content_block_start", "index": index, "content_block": pair[0]}
            event = {"type": "content_block_delta", "index": index, "delta": pair[1]}
            if "text" in pair[1]:
                yield from in_pieces(pair[1]["text"], partial(with_delta, event, "text"))
            else:
                yield event
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
        yield {"type": "message_stop"}

    def responses(self, action, id):
        if isinstance(action, str):
            content = [{"type": "output_text", "text": action}]
            item = {"type": "message", "role": "assistant", "id": id, "content": content}
        elif action[0] == "exec":
            item = {"type": "custom_tool_call", "call_id": id, "name": "exec"}
            item |= {"namespace": action[1], "input": action[2]}
        else:
            item = {"type": "function_call", "call_id": id, "name": action[0]}
            item |= {"namespace": action[1], "arguments": json.dumps(action[2])}
        usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
        usage["input_tokens_details"] = {"cached_tokens": 20}
        if self.preamble:
            said = {
                "role": "assistant",
                "content": [{"type": "output_text", "text": self.preamble}],
            }
            opening = {"type": "message", "id": f"{id}_opening", **said}
            yield {"type": "response.output_item.done", "item": opening}
        if isinstance(action, str):
            yield {"type": "response.output_item.added", "item": item | {"content": []}}
            event = {"type": "response.output_text.delta", "item_id": id}
            yield from in_pieces(action, lambda text: event | {"delta": text})
        yield {"type": "response.output_item.done", "item": item}
        yield {"type": "response.completed", "response": {"id": id, "usage": usage}}

    def completions(self, action, id):
        if isinstance(action, str):
            delta, stop = {"content": action}, "stop"
        else:
            function = {"name": action[0], "arguments": json.dumps(action[2])}
            call = {"index": 0, "id": id, "type": "function", "function": function}
            delta, stop = {"tool_calls": [call]}, "tool_calls"
        chunk = {"id": id, "object": "chat.completion.chunk", "created": 1, "model": "scripted"}
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        usage["prompt_tokens_details"] = {"cached_tokens": 20}

        def streamed(part):
            return chunk | {"choices": [{"index": 0, "delta": {"role": "assistant"} | part}]}

        if self.preamble:
            yield streamed({"content": self.preamble})
        if isinstance(action, str):
            yield from in_pieces(action, lambda text: streamed({"content": text}))
        else:
            yield streamed(delta)
        yield chunk | {
            "choices": [{"index": 0, "delta": {}, "finish_reason": stop}],
            "usage": usage,
        }

    def gemini(self, action, id):
        parts = [{"text": self.preamble}] if self.preamble else []
        if isinstance(action, str):
            parts.append({"text": action})
        else:
            parts.append({"functionCall": {"name": action[0], "args": action[2]}})
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
        usage = {"promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110}
        yield {"candidates": [candidate], "usageMetadata": usage}
