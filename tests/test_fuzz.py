"""A quick, seeded round of fuzzing, and what longer rounds (scripts/fuzz) have found."""

import pytest

from support import dialogues, fuzz
from support.providers import aws_frame, chat_events
from support.runs import SSE, URL, Builder, call
from tapeline_addons._explaining.viewer.overview import Viewed
from tapeline_addons._protocols import aws_frames
from tapeline_addons._protocols.statements import ProtocolError
from tapeline_addons._settings import Settings


@pytest.mark.parametrize("target", fuzz.TARGETS)
def test_a_mutated_input_is_used_whole_or_refused_with_a_cause(target):
    assert sum(fuzz.case(target, number) for number in range(150)) > 10


def test_halves_of_an_emoji_are_joined_or_replaced():
    request = call(
        {"model": "m", "messages": [{"role": "user", "content": "cut \ud83d"}]}, f"{URL}/completions"
    )
    run = Builder().step(request, *chat_events(["\ud83d", "\ude00"]), headers=SSE).run()
    reading = Viewed(run, Settings()).calls[1].reading
    assert (reading.turns[0].text, reading.text) == ("cut \ufffd", "\U0001f600")
    fuzz.use(run)


def test_a_credential_in_a_frames_header_is_blanked():
    frame = aws_frame(f"bad key {fuzz.SECRET}", {"message": "no"})
    run = Builder().step(call(), frame, headers=()).run()
    kept = aws_frames.read(run.body(run.steps[0].end.body), 0)
    assert kept == aws_frames.read(frame, 0)._replace(
        headers=aws_frames.read(frame, 0).headers.replace(fuzz.SECRET.encode(), b"*" * len(fuzz.SECRET))
    )


def test_a_cassette_whose_method_has_a_space_can_be_exported():
    assert fuzz.load(b"interactions: [{request: {method: A B, url: 'http://a/'}, response: {code: 200}}]")


def test_a_credential_that_runs_past_the_end_of_a_damaged_frame_is_not_kept():
    frame = aws_frame("delta", {"text": fuzz.SECRET})
    run = Builder().step(call(), frame[:20] + bytes(20) + frame[20:], headers=()).run()
    assert fuzz.SECRET.encode() not in run.body(run.steps[0].end.body)


def test_an_empty_object_in_a_redis_reply_is_refused():
    conversation = [dialogues.CONVERSATIONS["redis"][-3]]
    ((asked, _, trailers),) = dialogues.record("redis", conversation, lambda data: [data])
    with pytest.raises(ProtocolError, match="not one that Redis could send"):
        dialogues.play("redis", conversation, [(asked, [{"reply": {}}], trailers)])
