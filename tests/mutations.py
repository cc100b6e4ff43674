"""Seeded damage to a valid sample, for the tests of readers."""

import copy
import random

COUNT = 200
MARKS = [
    *(bytes([byte]) for byte in b"\0\t\n\r \"',;|\\/[]{}:=#.*-01e\x1b\x7f\x80\xff"),
    *(text.encode() for text in ("\ufeff", "\u2028", "é", "\\ud800", "\\u0000", "1e999", "NaN")),
    *(b"9" * 5000, b"[" * 3000, b"x" * 300),
]
ODD = [
    None,
    True,
    0,
    -1,
    1.5,
    10**30,
    "",
    " ",
    "x",
    "\0",
    "..",
    "**x",
    "x" * 300,
    [],
    {},
    [[]],
    [{}],
]


def damaged(sample):
    """Bytes put in, lost, repeated or cut off."""
    rng = random.Random(0)
    for _ in range(COUNT):
        data = bytearray(sample)
        for _ in range(rng.choice([1, 1, 1, 2, 5])):
            at, other = (rng.randrange(len(data) + 1) for _ in "ab")
            new = rng.choice([rng.choice(MARKS), rng.randbytes(1), b"", data[other : other + 30]])
            data[at : at + rng.choice([0, 0, 0, 1, 1, 1, 1, 4, 20, len(data)])] = new
        yield bytes(data)


def altered(sample):
    """Plain data with a part lost, replaced, wrapped, or copied to another place."""
    rng = random.Random(0)
    for _ in range(COUNT):
        data = copy.deepcopy(sample)
        places = list(_places(data))
        (box, key), (source, name) = rng.choice(places), rng.choice(places)
        moved = copy.deepcopy(source[name])
        match rng.randrange(5):
            case 0:
                del box[key]
            case 1 if isinstance(box, list):
                box.insert(key, moved)
            case 1:
                box[str(name)] = moved
            case 2:
                box[key] = rng.choice([moved, [box[key]]])
            case _:
                box[key] = copy.deepcopy(rng.choice(ODD))
        yield data


def _places(box):
    for key in list(box) if isinstance(box, dict) else range(len(box)):
        yield box, key
        if isinstance(box[key], dict | list):
            yield from _places(box[key])
