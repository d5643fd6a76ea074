"""The chat commands that a platform lists in its own menu."""

MENU = {
    "stop": "Stop the turn and drop the queue",
    "new": "Start a fresh session",
    "status": "Show the workspace, agent and queue",
    "model": "List or choose the agent",
    "usage": "Show tokens and cost",
    "grants": "List or revoke what needs no asking",
    "retry": "Run an interrupted turn again",
    "restart": "Restart Enso",
    "help": "List the commands",
}
