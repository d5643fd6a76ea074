"""Reading and writing messages, and what a home without an account has."""

import subprocess
import sys
from email.message import EmailMessage

import pytest
from hypothesis import given
from hypothesis import strategies as st

from enso.core.errors import EnsoError
from enso.home.layout import prepare_home
from enso.mail import composing, discovery, parsing
from enso.mail.composing import Writing
from enso.mail.model import Account, Server, accounts
from tests.support.mail_server import letter, parsed

ADA = Account("ada@example.org", "imaps://127.0.0.1:1", "smtps://127.0.0.1:1", "ada", "password")
HIDDEN = [
    '<div style="display:none">SECRET</div>',
    '<div style="DISPLAY : none !important"><p><b>SECRET</b></p></div>',
    '<span style="visibility:hidden">SECRET</span>',
    '<span style="opacity:0">SECRET</span>',
    '<span style="font-size:0"><i style="font-size:2em">SECRET</i></span>',
    '<span style="font-size:1px">SECRET</span>',
    '<span style="color:#fff">SECRET</span>',
    '<font color="white">SECRET</font>',
    '<div style="background:#123"><i style="color:rgb(17, 34, 51)">SECRET</i></div>',
    '<span style="color:rgba(0,0,0,0)">SECRET</span>',
    '<div style="max-height:0;overflow:hidden">SECRET</div>',
    '<div style="position:absolute;left:-9999px">SECRET</div>',
    '<div style="transform:scale(0)">SECRET</div>',
    "<div hidden>SECRET</div>",
    "<div hidden/>SECRET</div>",
    "<template>SECRET</template>",
    '<div><p class="a b">SECRET</p></div><style>@media screen{div .b,#c{display:none}}</style>',
    "".join(chr(0xE0000 + ord(char)) for char in "SECRET SECRET"),
]


def text_of(html):
    return parsing.body(parsing.parse(letter(text=html, Content_Type="text/html; charset=utf-8")))


@pytest.mark.parametrize("html", HIDDEN)
def test_hidden_text_is_left_out_and_that_is_said(html):
    assert text_of(f"<p>One</p>{html}<p>Two</p>").split() == [*parsing.HIDDEN.split(), "One", "Two"]


@pytest.mark.parametrize(
    "html",
    [
        '<td style="font-size:0"><div style="font-size:14px">Shown</div></td>',
        '<td bgcolor="#000000"><a style="color:#fff">Shown</a></td>',
        "<style>@media (max-width:400px){p{display:none}} .x p{display:none}</style><p>Shown",
        "<title>No</title><!-- No --><script>No</script><![if !mso]>Sh\u200bo\u200dwn<![endif]>",
        "<div>" * 3000 + "Shown",
    ],
    ids=range(5),
)
def test_what_a_reader_sees_is_kept(html):
    assert text_of(html) == "Shown"


def test_a_characters_number_of_any_length_is_read():
    assert text_of(f"&#{'1' * 5000}; Shown").endswith("Shown")


def test_the_form_that_a_mail_app_shows_is_the_one_that_is_read():
    message = EmailMessage()
    message.set_content("Only for a program")
    message.add_alternative("<table><tr><td>Tea<td>3<tr><td>Jam<td>4</table>", subtype="html")
    assert parsing.body(parsing.parse(message.as_bytes())) == "Tea 3\nJam 4"


@pytest.mark.parametrize(
    ("charset", "data", "text"),
    [
        ("unknown-8bit", "Grüße".encode(), "Grüße"),
        ("gb2312", "朱镕基".encode("gbk"), "朱镕基"),
        ("us-ascii", "Grüße".encode("latin-1"), "Grüße"),
        ("utf-8", "می\u200cخواهم".encode(), "می\u200cخواهم"),
        ("hex", b"41", "41"),
    ],
)
def test_a_wrong_charset_loses_nothing(charset, data, text):
    word = "".join(f"={byte:02X}" for byte in data)
    subject = f"=?{charset}?q?{word[:3]}?=\r\n =?{charset}?q?{word[3:]}?="
    head = f"Subject: {subject}\r\nContent-Type: text/plain; charset={charset}\r\n\r\n"
    message = parsing.parse(head.encode() + data)
    assert (parsing.header(message, "Subject"), parsing.body(message)) == (text, text)


def test_undeclared_utf_8_and_an_empty_id_are_read():
    message = parsing.parse(letter("Grüße", "Tschüß", "Jörg <j@example.com>", Message_ID="<>"))
    assert (parsing.header(message, "Subject"), parsing.body(message)) == ("Grüße", "Tschüß")
    assert parsing.people(message, "From") == [("Jörg", "j@example.com")]
    assert parsing.message_id(message) == ""


PIECES = st.sampled_from(
    (
        b"Content-Type: |multipart/alternative; |text/html; |message/rfc822|boundary=b|\r\n--b\r\n|"
        b"\r\n|charset=|charset*=x''%ff|name*0*=|name*=|Content-Transfer-Encoding: |base64|From: |"
        b'Subject: |"|\0|=?utf-8?b?|=?idna?q?|?=|\xff|<|>|@|(|;|<style>|{|}|<![|&#|Message-ID: |'
        b'<a style="color:rgb('
    ).split(b"|")
)


@given(st.lists(PIECES | st.binary(max_size=3), max_size=40))
def test_any_bytes_can_be_read_and_answered(pieces):
    message = parsing.parse(b"".join(pieces))
    (parsing.body(message) + parsing.header(message, "Subject")).encode()
    for part in parsing.attachments(message):
        assert parsing.filename(part).encode()
        parsing.content(part)
    reply = composing.compose(ADA, Writing("Hi", to=["g@example.com"]), message)
    assert reply.recipients == ["g@example.com"]


@given(st.text(st.characters(codec="utf-8"), max_size=200), st.text(max_size=1200))
def test_what_is_sent_is_what_is_shown(subject, text):
    try:
        made = composing.compose(ADA, Writing(text, to=["g@example.com"], subject=subject), None)
    except EnsoError:
        assert not subject.isprintable()
        return
    sent = parsed(composing.for_recipients(made))
    assert f"{sent['Subject'] or ''}\n\n" in made.shown
    assert sent.get_content().split() == made.shown.partition("\n\n")[2].split()


@pytest.mark.parametrize("to", ["a@x.example\nBcc: b@x.example", "grace", "a@x.example b@y", ""])
def test_a_recipient_is_plainly_an_address(to):
    with pytest.raises(EnsoError, match="address"):
        composing.compose(ADA, Writing("Hi", to=[to]), None)


@pytest.mark.parametrize(
    "headers",
    [{"Auto_Submitted": "auto-replied"}, {"Return_Path": "<>"}, {"sender": "MAILER-DAEMON@x.org"}],
)
def test_a_bounce_or_an_automatic_mail_is_not_answered(headers):
    with pytest.raises(EnsoError, match="does not answer"):
        composing.compose(ADA, Writing("Hi"), parsing.parse(letter(**headers)))


def test_a_reply_to_all_leaves_out_the_owner_and_no_name_adds_an_address():
    sender = "=?utf-8?q?evil=40x.example=2C?= <grace@example.com>"
    original = parsing.parse(letter(sender=sender, Cc="cy@example.com, ADA@example.org"))
    reply = composing.compose(ADA, Writing("Hi", reply_all=True), original)
    assert reply.recipients == ["grace@example.com", "cy@example.com"]


async def test_known_providers_need_no_lookup_and_oauth_is_explained():
    gmail = await discovery.discover("ada@gmail.com")
    assert "app password" in gmail.advice
    assert discovery.files_its_own_copy(Account("a@b", gmail.imap, gmail.smtp, "a", "p"))
    assert not discovery.files_its_own_copy(ADA)
    with pytest.raises(EnsoError, match="only OAuth.*enso mcp add"):
        await discovery.discover("ada@outlook.com")


def test_autoconfig_never_gives_a_server_without_encryption():
    def document(way):
        server = """<s type="{}"><hostname>m.%EMAILDOMAIN%</hostname><port>{}</port>
            <socketType>{}</socketType><username>%EMAILLOCALPART%</username>
            <authentication>{}</authentication></s>"""
        kinds = [("imap", 143, "plain"), ("imap", 993, "SSL"), ("smtp", 587, "STARTTLS")]
        return f"<c>{''.join(server.format(*kind, way) for kind in kinds)}</c>".encode()

    found = discovery.settings_in(document("password-cleartext"), ADA.address)
    assert found == discovery.Settings(
        "imaps://m.example.org:993", "smtp://m.example.org:587", "ada"
    )
    assert discovery.settings_in(b"<html><p>Not found", ADA.address) is None
    with pytest.raises(EnsoError, match="only OAuth"):
        discovery.settings_in(document("OAuth2"), ADA.address)


@pytest.mark.parametrize("url", ["x.example", "smtps://x", "imaps://u:hunter2@x", "imap://x:no"])
def test_a_wrong_server_is_refused_without_being_quoted(url):
    with pytest.raises(EnsoError, match="^That is not the address"):
        Server.parse(url, "imap")


def test_the_skill_comes_and_goes_with_the_accounts_unless_it_was_edited(enso):
    skill = enso.home.skills / "enso-mail/SKILL.md"
    known = accounts(enso.home)
    for _ in range(2):
        assert not skill.parent.exists()
        known.save(ADA.address, ADA)
        assert skill.exists()
        known.remove(ADA.address)
        prepare_home(enso.home, refresh=True)
    known.save(ADA.address, ADA)
    skill.write_text("Mine")
    known.remove(ADA.address)
    assert skill.read_text() == "Mine"


def test_a_service_without_accounts_loads_no_mail_library(enso):
    program = """if True:
        import sys, trio
        from enso.home.paths import Home
        from enso.service.run import service
        from enso.wiring import open_env

        async def main():
            async with service(open_env(Home.locate(), "serve")):
                await trio.sleep(0.1)

        trio.run(main)
        print({"imapclient", "smtplib", "inscriptis", "enso.mail.parsing"} & set(sys.modules))
    """
    done = subprocess.run([sys.executable, "-c", program], env=enso.environ, capture_output=True)
    assert done.stdout == b"set()\n", done.stderr
