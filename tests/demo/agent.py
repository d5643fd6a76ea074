"""The sample home's provider CLI. It speaks Claude Code's protocol and plays the next cue."""

import json
import subprocess
import sys
import time
from pathlib import Path

argv = sys.argv[1:]
if "--version" in argv:
    sys.exit(print("0.0.0 (demo agent)"))
is_live = "--input-format" in argv
if is_live:
    sys.stdin.readline()
else:
    sys.stdin.read()
flags = dict(zip(argv, argv[1:], strict=False))  # noqa: RUF007
session = flags.get("--resume") or flags.get("--session-id") or "none"
cue = {"say": "Nothing new.", "cost": 0.02}
if waiting := sorted(Path.home().glob("cues/*.json")):
    cue |= json.loads(waiting[0].read_text())
    waiting[0].unlink()

if "ask" in cue:
    request = {"subtype": "can_use_tool", "tool_name": "Bash", "input": {"command": cue["ask"]}}
    print(
        json.dumps({"type": "control_request", "request_id": "1", "request": request}), flush=True
    )
    sys.stdin.readline()
if "run" in cue and "stream-json" in argv:  # Enso looks for changes only after a tool was used.
    use = {"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": cue["run"]}}
    print(json.dumps({"type": "assistant", "message": {"content": [use]}}), flush=True)
subprocess.run(cue.get("run", ":"), shell=True, stdin=subprocess.DEVNULL, stdout=sys.stderr)
time.sleep(cue.get("sleep", 0))

# The real CLI reports what the whole session has cost so far.
ledger = Path.home() / "cues" / f"{session}.cost"
total = cue["cost"] + (float(ledger.read_text()) if "--resume" in argv else 0)
ledger.write_text(str(total))
tokens = int(cue["cost"] * 40_000)
usage = {
    "input_tokens": tokens,
    "cache_read_input_tokens": 4 * tokens,
    "output_tokens": tokens // 6,
}
result = {"result": cue.get("fail", cue["say"]), "is_error": "fail" in cue, "usage": usage}
if "stream-json" in argv or "json" in argv:
    print(json.dumps({"type": "system", "subtype": "init", "session_id": session}))
    print(json.dumps({"type": "result", "session_id": session, "total_cost_usd": total, **result}))
else:
    print(result["result"])
sys.exit(cue.get("fail"))
