import random

import hierconv
from tests.readers.helpers import get_column


def test_export_is_split_into_channels_and_threads(write_file, tmp_path):
    def message(ts, text, **overrides):
        return {"type": "message", "ts": ts, "user": "U1", "text": text, **overrides}

    write_file("channels.json", [{"id": "C1", "name": "tea"}])
    write_file("users.json", [{"id": "U1", "name": "ann"}])
    write_file("integration_logs.json", [{"user_id": "U1"}])
    write_file(
        "tea/2024-01-01.json",
        [
            message("1.0", "<@U1> has joined", subtype="channel_join"),
            message("2.0", "&gt; old\n*see* <https://example.org|this> ```a &lt; b```"),
            message("3.0", "Root", thread_ts="3.0", reply_count=3),
        ],
    )
    write_file(
        "tea/2024-01-02.json", [message(ts, "Reply", thread_ts="3.0") for ts in ("5.0", "4.0")]
    )
    channel, thread = hierconv.read(tmp_path)
    assert get_column(channel, "text") == ["@ann has joined", "> old\nsee this\n```\na < b\n```"]
    assert get_column(channel, "kind") == ["notice", "comment"]
    assert get_column(thread, "reply_to") == [None, "3.0", "4.0"]
    assert get_column(thread, "speaker") == ["ann"] * 3
    assert (thread.url, thread.missing_comments) == ("https://slack.com/archives/C1/p30", 1)


def test_mention_uses_name_of_speaker(read_conversation):
    messages = [
        {"type": "message", "ts": "1.1", "user": "U1", "text": "<@U2> hi"},
        {"type": "message", "ts": "2.1", "user": "U2", "text": "<@U1|ann> no",
         "user_profile": {"display_name": "Bob *Lee*"}},
        {"type": "message", "ts": "3.1", "user": "U1", "text": "<@U2> yes"},
    ]  # fmt: skip
    conversation = read_conversation("x.json", messages)
    assert get_column(conversation, "speaker") == ["U1", "Bob *Lee*", "U1"]
    assert get_column(conversation, "text") == ["@Bob_Lee_ hi", "@U1 no", "@Bob *Lee* yes"]


def test_renaming_a_mentioned_speaker_changes_no_score(read_conversation):
    forecaster, generator = hierconv.load("small"), random.Random(0)
    # U0 is mentioned before, soon after and long after its two messages.
    users = [f"U{generator.randint(1, 4) * (index not in (4, 6))}" for index in range(45)]
    texts = [generator.choice(["<@U0> are you there", "lunch?", "ask <@U0>"]) for _ in users]
    scores = []
    for name in ("sam", "Big Stupid Idiot", "🔪 kill | you", ".idiot.", "🖕"):
        messages = [
            {"type": "message", "ts": f"{index + 1}.1", "user": user, "text": text}
            | {"user_profile": {"display_name": name if user == "U0" else user}}
            for index, (user, text) in enumerate(zip(users, texts, strict=True))
        ]
        forecast = forecaster.forecast(read_conversation("x.json", messages))
        scores.append((forecast.scores, forecast.abuse_scores))
    assert scores[1:] == scores[:-1]


def test_threads_have_distinct_titles(write_file):
    messages = [
        {"type": "message", "ts": ts, "thread_ts": ts, "text": "Standup"} for ts in ("0.1", "60.1")
    ]
    assert [c.title for c in hierconv.read(write_file("tea/1970-01-01.json", messages))] == [
        "Thread in #tea, 1970-01-01 00:00: Standup",
        "Thread in #tea, 1970-01-01 00:01: Standup",
    ]
