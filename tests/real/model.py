"""A scripted model behind the three APIs that the real CLIs call.

It obeys the last order in the conversation that it has not answered yet:

    SAY: text           answer with this
    RUN: command        call the shell tool, then answer "RESULT: " and its output
    TOOL: name {json}   call the tool whose name ends like that, and answer likewise
    FAIL: status        refuse with this HTTP status
"""

import itertools
import json
import re

from tests.support.loopback import Loopback

ORDER = re.compile(r"^(SAY|RUN|TOOL|FAIL): (.*)$", re.MULTILINE)
SHELLS = {"Bash": "command", "bash": "command", "run_terminal_command": "command"}
SHELLS["exec_command"] = "cmd"


def text_of(content):
    if isinstance(content, list):
        return "\n".join(map(text_of, content))
    if isinstance(content, dict):
        return text_of(content.get("text") or content.get("content") or content.get("output") or "")
    return content or ""


def is_result(item):
    blocks = item.get("content") if isinstance(item.get("content"), list) else []
    kinds = {item.get("role"), item.get("type"), *(block.get("type") for block in blocks)}
    return bool(kinds & {"tool", "function_call_output", "tool_result"})


def tool_names(tools):
    """Each tool's name, and its namespace where the API has those."""
    for tool in tools:
        if tool.get("type") == "namespace":
            yield from ((inner["name"], tool["name"]) for inner in tool["tools"])
        else:
            yield tool.get("function", tool).get("name", ""), None


class Model(Loopback):
    def __init__(self):
        self.requests = []  # Those that offered tools, so not titles or summaries.
        self._ids = itertools.count(1)

    def handle(self, request, body):
        route = request.path.partition("?")[0].rpartition("/v1/")[2]
        apis = {"messages": self.anthropic, "responses": self.responses}
        if not (api := (apis | {"chat/completions": self.completions}).get(route)):
            return request.reply(404, {})
        asked = json.loads(body)
        action = self.decide(asked)
        if isinstance(action, int):
            return request.reply(action, {"error": {"type": "error", "message": f"HTTP {action}"}})
        frames = [
            (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}"
            for event in api(action, f"call_{next(self._ids)}")
        ]
        frames += ["data: [DONE]"] if route == "chat/completions" else []
        return request.reply(200, ("\n\n".join(frames) + "\n\n").encode(), "text/event-stream")

    def decide(self, asked):
        """Text to say, a status to fail with, or a (name, namespace, arguments) call."""
        tools = dict(tool_names(asked.get("tools") or []))
        if len(tools) < 2 and "input" not in asked:
            return "A title"
        self.requests.append(asked)
        result = None
        for item in reversed(asked.get("messages") or asked["input"]):
            orders = ORDER.findall(text_of(item)) if item.get("role") == "user" else []
            if is_result(item) and not orders:
                result = text_of(item) if result is None else result
            elif orders:
                verb, rest = orders[-1]
                if result is not None and verb != "SAY":
                    return f"RESULT: {result}"
                return self.obey(verb, rest, tools)
        return "ok"

    def obey(self, verb, rest, tools):
        if verb == "RUN":
            shell = next(name for name in tools if name in SHELLS)
            label = {"description": "Run it"} if SHELLS[shell] == "command" else {}
            return shell, None, {SHELLS[shell]: rest} | label
        if verb == "TOOL":
            wanted, _, arguments = rest.partition(" ")
            name = next((name for name in tools if name.endswith(wanted)), None)
            return (name, tools[name], json.loads(arguments)) if name else f"NO TOOL {wanted}"
        return int(rest) if verb == "FAIL" else rest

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
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
        yield {"type": "content_block_stop", "index": 0}
        yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
        yield {"type": "message_stop"}

    def responses(self, action, id):
        if isinstance(action, str):
            content = [{"type": "output_text", "text": action}]
            item = {"type": "message", "role": "assistant", "id": id, "content": content}
        else:
            item = {"type": "function_call", "call_id": id, "name": action[0]}
            item |= {"namespace": action[1], "arguments": json.dumps(action[2])}
        usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
        usage["input_tokens_details"] = {"cached_tokens": 20}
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
        yield chunk | {"choices": [{"index": 0, "delta": {"role": "assistant"} | delta}]}
        yield chunk | {
            "choices": [{"index": 0, "delta": {}, "finish_reason": stop}],
            "usage": usage,
        }
