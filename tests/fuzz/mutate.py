"""Spoiling sound data. Every choice comes from `rng`, a `random.Random`."""

import json
import math
import re

NUMBERS = [
    *(0, 1, 2, 3, 7, 100, -1, -2, 10**6, 10**9, 2**31, 2**53, 2**53 + 1, -(2**53), 10**30, 10**400),
    *(0.0, -0.0, 0.1, 0.5, 0.999999999999, 1.0, 1.000000000001, 1.5, -0.5, 1e-3, 1e-9, 1e-30),
    *(1e-300, 5e-324, 1e12, 1e15, 1e300, -1e300, 1.7e308, math.inf, -math.inf, math.nan),
]
TEXTS = [
    *("", " ", "auto", "None", "nan", "inf", "1e999", "1e-999", "-1e999", "3e-4", "1_0", "0x10"),
    *("0%", "1e-9%", "10%", "100%", "1e9%", "1 epoch", "1e-20 epochs", "1e15 epochs", "1 token"),
    *("9e15 samples", "1ep", "1e15ba", "0.1dur", "1e999T", "9" * 5000, "\u0663", "\u00b2", "a\nb"),
    *("\ud800", "\0", "[/x]", "{0}", "???", "${a}", "${..}", "[1, 2", "(0.1, 0.4, 0.5)", "{1: 2}"),
    *("linear", "cosine", "constant", "exponential", "step", "epoch", "max", "cosine(1)", "."),
]
OTHERS = [None, True, False, [], {}, [[]], [None], [0], [1, 2], [2, 1], ["a"], {"a": 1}, {"1": []}]
_PIECES = [*"[]{}()\"',:;=#$&*!|<>%-.\\\n\r\t \0e9", "${", "$(", "<<", "--", "\ufeff", "\u2028"]
_NUMBER = re.compile(r"-?\d[\d.]*(?:e-?\d+)?")
_WORD = re.compile(r"[\w.+-]+")


def awkward(rng, like=None):
    """Give a value. It is mostly of the type of `like`, which gets past the first check."""
    if type(like) in (int, float) and rng.random() < 0.6:
        return rng.choice(NUMBERS)
    value = rng.choice(rng.choice([NUMBERS, TEXTS, TEXTS, OTHERS]))
    return rng.choice([[value], {"a": value}, [value, value], *[value] * 15])


def places(data, path=()):
    """List the path and the value of everything inside nested data."""
    items = data.items() if isinstance(data, dict) else ()
    for key, value in enumerate(data) if isinstance(data, list) else items:
        yield (*path, key), value
        yield from places(value, (*path, key))


def spoil_data(rng, data, extra=()):
    """Copy nested data, with a few values replaced, moved, renamed or removed."""
    data = json.loads(json.dumps(data))
    for _ in range(rng.choice([1, 1, 1, 2, 2, 3])):
        if not (found := list(places(data))):
            break
        (*path, key), old = rng.choice(found)
        parent = data
        for name in path:
            parent = parent[name]
        (other, moved), action = rng.choice(found), rng.random()
        if action < 0.1:
            del parent[key]
        elif action < 0.15 and isinstance(parent, dict):
            parent[str(rng.choice([other[-1], awkward(rng)]))[:100]] = parent.pop(key)
        else:
            new = awkward(rng, old)
            if action < 0.25:
                new = moved
            elif action < 0.35 and extra:
                new = rng.choice(extra).replace("KEY", ".".join(map(str, other)))
            parent[key] = json.loads(json.dumps(new))
    return data


def spoil_text(rng, text):
    """Replace a few numbers or words, or insert, drop, repeat or cut off pieces."""
    for _ in range(rng.choice([1, 1, 2, 3, 6])):
        action, at = rng.randrange(10), rng.randrange(len(text) + 1)
        end = at + rng.choice([1, 2, 10, 80])
        if action < 5 and (match := (_NUMBER if action < 4 else _WORD).search(text, at)):
            text = text[: match.start()] + str(awkward(rng, 0)) + text[match.end() :]
        elif action < 7:
            text = text[:at] + rng.choice(_PIECES) + text[at:]
        elif action == 7:
            text = text[:at] + text[rng.choice([end, end, len(text)]) :]
        elif action == 8:
            text = text[:end] + text[at:]
        else:
            lines = text.split("\n")
            lines.insert(rng.randrange(len(lines)), rng.choice(lines))
            text = "\n".join(lines)
    return text


def pump(rng, text):
    """Repeat a short piece so often that work which grows with its square would take minutes."""
    at = rng.choice([0, len(text), *(rng.randrange(len(text)) for _ in range(6))])
    own = text[at : at + rng.choice([1, 1, 2, 3, 8, 30])] or " "
    piece = rng.choice([own, own, rng.choice(_PIECES), rng.choice(_PIECES) + rng.choice(_PIECES)])
    return text[:at] + piece * (200_000 // len(piece)) + text[at:]


def spoil_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 2, 5])):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.choice([0, 1, 1, 1, 8])] = rng.randbytes(rng.choice([0, 1, 1, 1, 4]))
    return bytes(data)


def saved(rng, text):
    """Encode text, now and then in another encoding or with damaged bytes."""
    data = text.encode(rng.choice(["utf-16", "utf-8-sig", *["utf-8"] * 30]), "replace")
    return spoil_bytes(rng, data) if rng.random() < 0.1 else data
