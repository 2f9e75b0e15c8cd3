"""Turns the form of a command, such as "LPOP list [count]", into a function that draws one such command.

    WORD            itself; so does anything quoted, as 'word'
    word            whatever the method of that name returns: see arguments.py
    [a b]           sometimes left out
    (a|b c)         one of them; also inside brackets
    {a b}           once or more, and now and then enough to outgrow a packed collection
    #{a b}          the same, after the number of times
"""
import re

_TOKEN = re.compile(r"'[^']*'|#\{|[][(){}|]|[^][(){}|\s]+")


def _sequence(tokens):
    parts = []
    while tokens and tokens[0] not in "])}|":
        parts.append(_part(tokens))
    return lambda source: [word for part in parts for word in part(source)]


def _choice(tokens):
    options = [_sequence(tokens)]
    while tokens.pop(0) == "|":
        options.append(_sequence(tokens))
    return lambda source: source.pick(options)(source)


def _repeat(inner, counted):
    def draw(source):
        times = source.times()
        return [times] * counted + [word for _ in range(times) for word in inner(source)]
    return draw


def _part(tokens):
    token = tokens.pop(0)
    if token == "(":
        return _choice(tokens)
    if token == "[":
        inner = _choice(tokens)
        return lambda source: inner(source) if source.chance(0.4) else []
    if token in ("{", "#{"):
        return _repeat(_choice(tokens), counted=token == "#{")
    if token.isidentifier() and token.islower():
        return lambda source: [getattr(source, token)()]
    return lambda source: [token.strip("'")]


def compile_form(form):
    """A function from an Arguments to a list of words."""
    return _sequence(_TOKEN.findall(form))
