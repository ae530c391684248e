"""Judges a value by its looks, where its name alone does not say whether it is a secret."""

import re
from itertools import pairwise

from .._patterns import lazily

_RUN = lazily(r"[A-Za-z\d]+", re.ASCII)
_PIECE = lazily(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", re.ASCII)
_UUID = lazily(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_WALLET = lazily(r"0x[0-9a-fA-F]{40}")
_UNSPEAKABLE = lazily(r"(?i)[b-df-hj-np-tv-xz]{7}")
_SYMBOLS = frozenset("!@#$%^&*")
#: Regular expressions and templates are full of symbols too.
_IN_A_PATTERN = lazily(r"[\s\\\[{|]")
_WORD = lazily(r"(?=.*[aeiouyAEIOUY])[A-Za-z][a-z]{2,}|Id|Of|By|To|In|is")
_CHOSEN = lazily(r"(?i)secret(?!s|ar)|passw|(?<![a-z\d])(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{5}")
_DUMMY = lazily(r"(?i)dummy|fake|placeholder|change_?me|not.?a.?real|\A(x+|0+|none|empty|unused|test)\Z")
#: Terms of the trade, whose digits do not make a name in a program look made up.
_TERM = lazily(
    r"(?:[Bb]ase|BASE|\b[Bb]|_b)(?:16|32|64|85)|(?:[Ss]ha|SHA|[Uu]tf|UTF|[Ii]nt|PKCS|pkcs)[_-]?\d{1,3}|"
    r"(?:[Ee]d|[Xx])(?:25519|448|509)|O?[Aa]uth[012]|SigV4|S3(?=[A-Z][a-z]{3})|a2b_|b2a_"
)
#: A word or an acronym of a name such as HTTPBasicAuthHandler.
_NAME_PIECE = lazily(r"[A-Z]{1,5}|(?=.*[aeiouyAEIOUY])(?!.*[b-df-hj-np-tv-xz]{5})[A-Z]?[a-z]+|Mcp|Https?")
_ABOUT_SECRETS = lazily(r"(?i)pass|secret|key|token|pwd|auth|cred")
#: What people do to pass a site's rules: add a number, a capital and a digit, or a symbol, or join words.
_MEETS_RULES = lazily(
    r"(?=.*[A-Za-z]{2})(?:.*\d\d|(?=.*[A-Z])(?=.*[a-z]).*\d|.*[!@#$%^&*])|[a-z]{3,}(?:-[a-z]{3,}){3,}\Z"
)
_LONGEST_PASSWORD = 128

#: Says where a secret is to be found, or shows where one goes.
_REFERENCE = lazily(
    r"\$\{.*|\$\(.*\)?|\{\{.*|\{[^{}]*\}|<[^<>]*>?(?::<[^<>]*>)?|"
    r"%\(?\w*\)?[sdrv]|%\w+%|#\{.*|\$(?:[A-Z_][A-Z\d_]*|\d|env:\w+)|"
    r"[$:@*&!]\*?[A-Za-z_]+(?:[.-][A-Za-z_]+)*|\?|\[[\w ]*\]|(?:arn|vault|env|file|ENC)[:\[].*|"
    r"(?:[\w-]+[ :])?(?:\$\{[^}]*\}?|\{[\w.()\[\]]*\})[\w-]*",
    re.DOTALL,
)
#: A gap in a format string, with its conversion or with the code after the string.
_FORMATTED = lazily(r"\{[^{}]*\}'\.format\(|\{[a-z_][\w.]*![rsa]\}")
_HIDDEN = lazily(r"(?:[\w-]{0,10}?[-_ ]?)?(?:[*xX#\u2022]{3,}|\.{3}|\u2026)[\w-]{0,4}|[\W_]*")
_EXAMPLE = lazily(
    r"(?i)(?:\A|[\W_])(?:your|example|redacted|hidden|masked|removed|filtered|insert|replace|todo)(?![a-z])"
)
_NOTHING = lazily(r"(?i)true|false|null|none|nil|undefined|yes|no|on|off|required|optional|string|n/a|unset")
_LINK = lazily(
    r"[a-z][a-z\d+.-]*://\S*|(?:~|\.\.?|[A-Z]:)?[/\\](?:\.?[a-z][a-z\d_.-]*|"
    r"Users)(?:[/\\].*)?|-----[BEGIN]*(?: .*)?",
    re.DOTALL,
)
_SENTENCE_WORD = lazily(
    r"(?i)\b(?:a|an|the|is|are|was|be|must|should|not|no|cannot|"
    r"can't|don't|too|for|to|of|your|this|that|please|"
    r"required|invalid|incorrect|wrong|missing|expired|failed|"
    r"enter|confirm|field|least|characters|password|key|token)\b"
)
#: A version or a range of them, a secret's name in a cloud, and a validator's code for what is wrong.
_NO_SECRET = lazily(
    r"0{16,}\d+\.[\d.e-]+|"
    r"(?:npm:)?(?:[\^~]|[<>]=?)?\d{1,4}\.\d{1,3}\.\d{1,3}(?:-[a-z]+\.?\d*)?(?:\(\S+\))?|"
    r"projects/[\w-]+/secrets/[\w/-]+|"
    r"(?:[a-z]+[._])*(?:too_[a-z]+|blank|invalid|required|mismatch|missing|incorrect|errors?|validation)"
    r"(?:[._][a-z]+\d?)*"
)
#: "Password" in other languages, as in a file of translations.
_TRANSLATED = lazily(
    r"(?i)passwort|kennwort|contraseña|mot de passe|senha|wachtwoord|hasło|lösenord|"
    r"пароль|密[码碼]|パスワード|비밀번호"
)
_TYPE = lazily(
    r"str|string|bytes|bool|boolean|int|integer|number|any|object|text|dict|list|char|varchar|[A-Z][a-z]+\w*"
)
_NAME = r"[A-Za-z_$][\w$]*"
#: A call, an index, an attribute or a lambda, in the usual languages.
_EXPRESSION = lazily(
    rf"[&*!(\[{{]*({_NAME}(?:(?:\??\.|::|->){_NAME})*)(?:[(\[<](.*)|[!?:]?[)\]}}]*:?)", re.DOTALL
)
_SMALL_LITERAL = lazily(r"-?[\d.]{1,3}|\d\d?-\d{1,3}|![01]|[(\[{].{0,2}")
#: A generated password has these anywhere, and a call that is written without spaces has none.
_SYMBOL = lazily(r"[!@#%^]|.[$&]")
_PLAIN_CALLEE = lazily(r"[a-z_]{3,}(?:[A-Z][a-z]{2,})*|(?:[A-Z][a-z]{2,})+|\w{2,}(?:\.|::)[a-z_][\w.:]{2,}")
_HAS_A_NUMBER = lazily(r"[A-Za-z]\d{2}|\d[A-Za-z]{2}|[A-Za-z]{5}\d")
_VARIABLE_NAME = lazily(r"[A-Z]+(_[A-Z]+\d?)+")


def looks_random(value: str) -> bool:
    """Whether a machine made it up. Words, numbers, paths and ids such as PROJ-1234 are not random."""
    if len(value) < 8 or _WALLET.fullmatch(value):
        return False
    if _UUID.search(value) or _UNSPEAKABLE.search(value):
        return True
    if len(value) >= 20 and len(_SYMBOLS.intersection(value)) >= 4 and not _IN_A_PATTERN.search(value):
        return True
    breaks = 0
    for run in _RUN.findall(value):
        pieces = _PIECE.findall(run)
        if max(map(len, pieces)) >= 16:
            return True
        if _is_a_name(run):
            continue
        # Between two words of camelCase there is no break.
        more = sum(not (_is_word(one) and _is_word(other)) for one, other in pairwise(pieces))
        if more and len(run) >= 16:
            return True
        breaks += more
    return breaks >= 3


def looks_secret(value: str) -> bool:
    """Less sure than `looks_random`: it may also be a password that a person chose."""
    return looks_random(value) or bool(_CHOSEN.search(value) and not _WALLET.fullmatch(value))


def looks_like_password(value: str) -> bool:
    """Whether it could be a person's password, and is unlike a word of prose or a name in a program."""
    if not 8 <= len(value) <= _LONGEST_PASSWORD or " " in value:
        return False
    is_a_name = _ABOUT_SECRETS.search(value) and not re.search(r"\d\d|[@#$%^&*]|!\Z", _TERM.sub("", value))
    return not is_a_name and bool(_MEETS_RULES.match(_TERM.sub("", value)))


def looks_dummy(value: str) -> bool:
    """Whether it is what people type in place of a credential."""
    return bool(_DUMMY.search(value))


def is_stand_in(value: str) -> bool:
    """Whether it only takes a secret's place: a reference, a template's gap, stars, or an example."""
    if _NOTHING.fullmatch(value) or _HIDDEN.fullmatch(value) or _FORMATTED.match(value):
        return True
    if value[:1] + value[-1:] == "{}" and "{" not in value[1:] and looks_like_password(value[1:-1]):
        return False  # ODBC quotes with braces
    if not (_REFERENCE.fullmatch(value) or _EXAMPLE.search(value)):
        return False
    return value.startswith(("${", "{{", "arn:", "ENC[")) or not looks_random(value)


def is_data(value: str, name: str) -> bool:
    """Whether it is about a secret, though it stands under a secret's name: a message, a link or a label."""
    if _LINK.fullmatch(value) or _NO_SECRET.fullmatch(value) or _is_a_label(value):
        return True
    if " " in value.strip():
        is_sentence = value[0].isupper() and value[-1] in ".!?:" and not looks_random(value)
        return (
            is_sentence
            or bool(_SENTENCE_WORD.search(value))
            or (not value.isascii() and value[-1] in ".!\u3002")
        )
    letters, name = (re.sub(r"[\W_]|\Ax(?=-)", "", text.lower()) for text in (value, name))
    is_variable = _VARIABLE_NAME.fullmatch(value) and not looks_random(value)
    return bool(is_variable) or (len(letters) > 2 and letters in name) or value.endswith("\u3002")


def is_code(value: str, name: str, *, is_setting: bool) -> bool:
    """Whether a value with no quotes is a piece of a program. In a setting, a plain word is not."""
    if _SMALL_LITERAL.fullmatch(value):
        return True
    if not (found := _EXPRESSION.fullmatch(value)):
        return False
    head, arguments = found.groups()
    if arguments is not None:
        if is_setting and not _PLAIN_CALLEE.fullmatch(_TERM.sub("_", head)) and looks_random(value):
            return False
        return not (_SYMBOL.search(arguments) or looks_random(_TERM.sub("_", head)))
    is_about_secrets = bool(_ABOUT_SECRETS.search(head))
    is_attribute = "." in head and (is_about_secrets or head.startswith(("self.", "this.")))
    plain = _TERM.sub("_", value)
    if not is_setting and value.lower().rstrip("12") == name.lower():  # password=password2
        return True
    if looks_random(plain) or (
        not is_attribute and (_HAS_A_NUMBER.search(plain) or looks_like_password(value))
    ):
        return False
    if not re.fullmatch(_NAME, value):
        return not (is_setting and name.isupper())
    is_a_name = "_" in value.strip("_") and is_about_secrets
    return not is_setting or (not name.isupper() and (is_a_name or bool(_TYPE.fullmatch(value))))


def _is_a_label(value: str) -> bool:
    """The word alone, or in a phrase.

    With a digit, or run together with other Latin letters, it is chosen.
    """
    if not _TRANSLATED.search(value) or re.search(r"\d", value):
        return False
    return " " in value or not re.search(r"[!-~]", _TRANSLATED.sub("", value))


def _is_word(piece: str) -> bool:
    return bool(_WORD.fullmatch(piece))


def _is_a_name(run: str) -> bool:
    """Whether it is mostly long words, with the acronyms and terms that programs' names have between them."""
    pieces = _PIECE.findall(_TERM.sub("_", run))
    in_words = sum(len(piece) for piece in pieces if len(piece) >= 4 and not piece.isupper())
    is_mostly_words = in_words >= max(0.6 * sum(map(len, pieces)), 8)
    return is_mostly_words and all(map(_NAME_PIECE.fullmatch, pieces)) and bool(_ABOUT_SECRETS.search(run))
