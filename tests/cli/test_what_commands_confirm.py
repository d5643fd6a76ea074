"""What a command prints is all that an agent has to check against the request."""


def test_a_beat_shows_its_end_its_follow_up_and_no_times_while_paused(enso):
    times = ("--until", "2099-01-31T09:00", "--followup-at", "2099-01-08T09:00")
    made = enso.cli("heartbeat", "create", "Look", "--repeat", "hourly", "--llm-checks", *times)
    assert "gives up on Sat 2099-01-31" in made.stdout and "wakes on Thu 2099-01-08" in made.stdout
    assert "Next:" not in enso.cli("heartbeat", "pause", "HB-001").stdout


def test_a_new_zone_says_what_does_not_follow_it(enso):
    assert (
        "comes once keeps its moment" in enso.cli("config", "set", "timezone", "Asia/Tokyo").stdout
    )
    assert enso.json("config", "get")["timezone"] == "Asia/Tokyo"
