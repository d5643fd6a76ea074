"""The commands `status` and `usage`."""

import apsw

from enso.chat import session_store, store
from enso.chat.commands import agents, background
from enso.chat.commands.base import Command, Result, prefix_of
from enso.chat.commands.repository import folder_of
from enso.chat.model import ChatTurn
from enso.chat.uncommitted import Checkout
from enso.config.model import Config
from enso.core.errors import EnsoError
from enso.core.text import as_code
from enso.core.times import now, parse_since
from enso.engine import Env
from enso.providers.catalog import effective
from enso.providers.model import ContextUsed
from enso.usage.model import cost, dollars
from enso.usage.report import day_total, for_chat, report


@Command("status", "show the folder, agent, session, queue and spend", for_guests=True)
async def status(env: Env, turn: ChatTurn) -> Result:
    lines = [f"Workspace: {turn.workspace}"]
    if turn.repository:
        lines.append(f"Repository: {as_code(turn.repository)}")
        try:
            branch = await Checkout(folder_of(env.home, turn)).branch()
            lines.append(f"Branch: {as_code(branch)}")
        except EnsoError as error:
            lines.append(f"Branch: unknown. {error}")
    lines += await env.db.read(_stored_facts, turn, env.config)
    return Result("\n".join(lines))


def _stored_facts(db: apsw.Connection, turn: ChatTurn, config: Config) -> list[str]:
    agent = effective(config, agents.current(db, turn, config))
    lines = [f"Agent: {agent.label}"]
    session = session_store.sessions(db, turn).get(agent.provider)
    if session is None:
        lines.append("Session: none yet")
    else:
        known = session_store.known(db, agent.provider, session.id)
        lines.append(f"Session: {session.id}")
        lines.append(f"Context: {_context(known.context if known else None)}")
    others = [each for each in store.open_turns(db, turn.conversation) if each.id != turn.id]
    states = [each.state for each in others]
    lines.append(f"Queue: {states.count('running')} running, {states.count('queued')} waiting")
    lines += background.lines(db, turn)
    if not config.is_guest(turn.message.origin):
        lines.append(f"Today: {_spent_today(db, config)}")
    return lines


def _context(context: ContextUsed | None) -> str:
    if context is None or context.tokens is None:
        return "not reported yet"
    if not context.window:
        return f"{context.tokens:,} tokens"
    share = context.tokens / context.window
    return f"{context.tokens:,} of {context.window:,} tokens ({share:.0%})"


def _spent_today(db: apsw.Connection, config: Config) -> str:
    """What all conversations and background work have spent, which is what the budget limits."""
    today = day_total(db, now(), config.zone)
    if not today.turns:
        spent = dollars(0)
    elif today.cost_usd is None:
        tokens = sum(filter(None, (today.input_tokens, today.cached_tokens, today.output_tokens)))
        spent = f"{tokens:,} tokens, cost unknown"
    else:
        spent = cost(today)
    if config.agent.daily_budget_usd is not None:
        spent += f" (budget {dollars(config.agent.daily_budget_usd)})"
    return spent


@Command("usage", "show tokens and cost for a week, or a span such as 30d", takes_words=True)
def usage(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    try:
        since = parse_since(" ".join(turn.message.text[:80].split()[1:]) or "7d", config.zone)
    except EnsoError:
        return f"Give a span or a date, as in `{prefix_of(turn)}usage 30d`."
    return for_chat(report(db, since, config), config.zone)
