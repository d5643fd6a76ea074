"""The chat commands that a platform lists in its own menu."""

MENU = {
    "stop": "Stop the turn and drop the queue",
    "plan": "Plan the next message before acting on it",
    "new": "Start a fresh session",
    "status": "Show the workspace, agent and queue",
    "today": "Show what needs you and what comes next",
    "jobs": "List, run or pause jobs",
    "tasks": "List or approve tasks",
    "model": "List or choose the agent",
    "repo": "Choose the repository to work in",
    "diff": "Show the uncommitted change",
    "sessions": "List this folder's sessions",
    "desk": "Hand the session to the desk",
    "compact": "Summarize the session",
    "usage": "Show tokens and cost",
    "grants": "List or revoke what needs no asking",
    "memory": "Show the profile, or unpin or forget a note",
    "retry": "Run an interrupted turn again",
    "restart": "Restart Enso",
    "help": "List the commands",
}
# With those that no menu lists. In a group, any other command is meant for another bot.
COMMAND_NAMES = {*MENU, "bind", "clear", "press", "resume", "start", "steer"}
