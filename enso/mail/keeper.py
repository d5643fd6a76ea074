"""Moving and flagging messages, and putting that back.

A move's edit has the message's id as its subject and folders as its states, where None is the
Trash. A flag's has the id and the flag, and `on` or `off`.
"""

from attrs import evolve

from enso.engine import Env
from enso.history.model import ChangedSince, Edit
from enso.mail import imap, store
from enso.mail.imap import Gone, Mailbox
from enso.mail.model import accounts


async def move(env: Env, mailbox: Mailbox, id: str, folder: str) -> Edit | None:
    """Returns None if the message is there already."""
    location = await env.db.read(store.locate, id)
    fetched = await mailbox.do(mailbox.get, location)
    if location.folder == folder:
        return None
    await env.db.write(store.note_move, id, fetched.fingerprint)
    moved = await mailbox.do(mailbox.move, location, folder)
    await env.db.write_with_retry(store.relocate, id, moved)
    return Edit("mail", f"the folder of mail {id}", id, location.folder, folder)


async def flag(env: Env, mailbox: Mailbox, id: str, name: str, is_on: bool) -> Edit | None:
    location = await env.db.read(store.locate, id)
    if not await mailbox.do(mailbox.set_flag, location, name, is_on):
        return None
    label = f"the {'read mark' if name == imap.SEEN else 'flag'} of mail {id}"
    edit = Edit("mail", label, f"{id} {name}", "off", "on")
    return edit if is_on else edit.reverse


async def put_back(env: Env, edit: Edit) -> Edit | None:
    """Undo an edit, and return the edit that this was. None if there was nothing to do."""
    id, _, name = edit.subject.partition(" ")
    location = await env.db.read(store.locate, id)
    async with imap.opened(accounts(env.home).get(location.account)) as mailbox:
        try:
            if name:
                return await flag(env, mailbox, id, name, edit.before == "on")
            before = edit.before or await mailbox.do(mailbox.special, "trash")
            after = edit.after or await mailbox.do(mailbox.special, "trash")
            if location.folder not in (before, after):
                raise ChangedSince
            moved = await move(env, mailbox, id, before)
        except Gone:
            raise ChangedSince from None
    return moved and evolve(edit, before=edit.after, after=edit.before)
