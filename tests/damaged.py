"""Seeded damage to a valid sample of JSON, for whatever reads it."""

import json
import random

DEEP = json.loads("[" * 70 + "]" * 70)
ODD = [None, True, 0, -1, 10**30, 1.5, float("nan"), float("inf"), "", "x", "\ud800", "\0", "null"]
ODD += [[], {}, [None], {"": None}, DEEP]
BYTES = [b"", b'"', b"\\", b"{", b"]", b",", b"-", b"9", b"e999", b"\xff", b"\0", b"\n"]


def copies(sample, count, seed=0):
    """As bytes. Every other one is still JSON, with a part replaced, dropped or repeated."""
    chance, text = random.Random(seed), json.dumps(sample).encode()
    for number in range(count):
        if number % 2:
            at = chance.randrange(len(text))
            yield text[:at] + chance.choice(BYTES) + text[at + chance.choice([0, 1, 5, 10**6]) :]
        else:
            yield json.dumps(reshaped(sample, chance)).encode()


def reshaped(sample, chance):
    holder = [json.loads(json.dumps(sample))]
    places = list(_places(holder))
    (box, key), (other, other_key) = chance.choices(places, k=2)
    if box is not holder and chance.random() < 0.2:
        del box[key]
    else:
        box[key] = json.loads(json.dumps(chance.choice([*ODD, *[other[other_key]] * 4])))
    return holder[0]


def _places(box):
    for key in box if isinstance(box, dict) else range(len(box)):
        yield box, key
        if isinstance(box[key], dict | list):
            yield from _places(box[key])
