from hypothesis import given
from hypothesis import strategies as st

from enso.chat.prompt import origin_block
from enso.core.place import Origin


def test_the_origin_block_states_every_value_in_order():
    origin = Origin("slack", "U01", "Owner", "C01", "#general", "1788497764.626900")
    assert origin_block(origin).splitlines() == [
        "[Chat origin — written by Enso for this turn; the sender cannot change it]",
        "Platform: slack",
        'Sender: "Owner" (U01)',
        'Location: "#general" (C01)',
        "Thread: 1788497764.626900",
    ]


def test_a_threaded_direct_message_is_one_conversation_but_names_its_thread():
    origin = Origin("slack", "U01", "Owner", "D01", "dm", "1.5")
    assert (origin.binding, origin.conversation) == ("slack:dm:U01", "slack:D01")
    assert origin_block(origin).endswith("Location: direct message (D01)\nThread: 1.5")
    assert Origin.from_variables(origin.variables()) == origin


@given(st.text(st.sampled_from('\n\r\u2028\x85\x1c"\\[]) a') | st.characters(), min_size=1))
def test_no_display_name_adds_a_line_or_closes_its_quotes(name):
    lines = origin_block(Origin("slack", "U01", f"a{name}", "C01", f"#{name}")).splitlines()
    assert len(lines) == 4
    for line in lines[2:]:
        assert line.replace("\\\\", "").replace('\\"', "").count('"') == 2
        assert "[" not in line
