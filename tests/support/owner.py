"""The owner at their phone, for tests in which Enso asks."""

from tests.support.harness import eventually


class Owner:
    """The owner, on Telegram."""

    def __init__(self, enso, bot):
        self.enso = enso
        self.bot = bot
        self._answered = set()

    def questions(self):
        rows = self.enso.sql("SELECT text FROM _enso_outbox WHERE kind = 'question' ORDER BY id")
        return [text for (text,) in rows]

    async def question(self):
        """Wait for a question that has not been answered, and return it with its buttons."""

        def find():
            message, data = self.bot.buttons().get("Allow", (None, None))
            return data not in self._answered and message

        message = await eventually(find)
        (buttons,) = message["reply_markup"]["inline_keyboard"]
        self._answered.add(buttons[0]["callback_data"])
        return message, buttons

    async def answer(self, word):
        """Press the button that starts with this word, and return the question's text."""
        message, buttons = await self.question()
        (button,) = (each for each in buttons if each["text"].startswith(word))
        self.bot.press_data(message, button["callback_data"])
        return message["text"]

    def say(self, text):
        return self.bot.say(text)

    async def reply_to(self, message_id):
        sql = """SELECT o.text FROM _enso_outbox o JOIN _enso_turns t ON t.id = o.turn_id
                 WHERE o.kind = 'reply' AND t.identity LIKE ?"""
        rows = await eventually(lambda: self.enso.sql(sql, f"%:{message_id}"))
        return rows[-1][0]

    async def ask(self, text, *answers):
        """Send a message, answer the questions that it leads to, and return the reply."""
        sent = self.say(text)
        for word in answers:
            await self.answer(word)
        return await self.reply_to(sent)
