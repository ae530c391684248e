"""A recorded request that today's rules would mask is found, though its history is not searched again."""

import json
import random

import pytest

from support.planting import marker
from tapeline_addons._masking.masker import Masker
from tapeline_addons._matching import remasking
from tapeline_addons._protocols.call import Call
from tapeline_addons._settings import MaskSettings

SETTINGS = MaskSettings(emails=True, phones=True, cards=True)
KEY = "sk-proj-" + "Zq81" * 10


def prose(chance):
    words = ["the", "order", 'said "no"', "was\nlate", "50%", "x = 1", "café"]
    return " ".join(chance.choices(words, k=chance.randint(5, 300)))


def request(turns, headers=()):
    body = json.dumps({"messages": turns, "tools": [{"description": "Looks an order up. " * 50}]})
    return Call("POST", "https://api.example.test/chat", headers, body.encode())


def conversation(chance):
    """Now and then a value turns up: in a new turn, in an old one, or in a header."""
    turns = [{"content": "You help with orders. " * 200}]
    for _ in range(12):
        turns = [*turns, {"content": prose(chance)}]
        if chance.random() < 0.3:
            place, changed = chance.choice([-1, chance.randrange(len(turns))]), list(turns)
            text = f"{turns[place]['content']} {marker(chance).text} {prose(chance)}"
            changed[place] = {"content": json.dumps({"result": text}) if chance.random() < 0.5 else text}
            yield request(changed)
        yield request(turns, (("X-Api-Key", KEY),) * (chance.random() < 0.1))


@pytest.mark.parametrize("seed", range(20))
def test_it_gives_what_masking_each_request_whole_gives(seed):
    whole, quick = Masker(SETTINGS, b"key"), remasking.Remasking(Masker(SETTINGS, b"key"))
    for seq, call in enumerate(conversation(random.Random(seed))):
        assert quick(seq, call) == whole.call(call)


def test_a_history_that_was_clean_is_not_masked_again():
    masker, masked, turns = Masker(SETTINGS), [], [{"content": "You help with orders. " * 200}]
    masker.call = lambda call: masked.append(call.body) or call
    quick = remasking.Remasking(masker)
    for seq in range(10):
        quick(seq, request(turns := [*turns, {"content": f"question {seq}"}]))
    assert len(list(filter(None, masked))) == 1


def test_a_value_that_is_learned_later_is_then_found_in_the_history():
    quick, word = remasking.Remasking(Masker(SETTINGS)), "plain9word4here"
    turns = [{"content": "You help with orders. " * 200}, {"content": word}, {"content": "So. " * 500}]
    assert word.encode() in quick(1, request(turns)).body
    quick(2, request([], (("X-Api-Key", word),)))
    assert word.encode() not in quick(3, request([*turns, {"content": "And?"}])).body
