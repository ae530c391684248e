"""Secrets that the name before them gives away, in any text: JSON, YAML, .env, XML, code or logs.

No format is parsed, since tools print fragments of them, under line numbers and in diffs. A name is followed
by something that joins it to a value. The name says how likely a secret is, and the value has to agree: see
values.py.
"""

import re
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice

from .._patterns import lazily
from .._text.escapes import QUOTES, decode, plain_quotes
from .._text.rules import QUOTE, Detector, Hit
from .logins import cookies
from .names import CERTAIN_WORDS, Names, Strength, may_be_chosen
from .values import is_code, is_stand_in, looks_random

#: What may stand before a literal: a conversion, YAML's anchor or tag, or the type that PHP prints.
_WRAPPER = (
    rb"(?:(?:SecretStr|Some|String(?:::from)?|\[\]byte)\(|ConvertTo-SecureString[ ]|"
    rb"(?:&\w+|!!str)[ ]|\s*string\(\d+\)[ ])"
)
_PARTS = {b"q": QUOTE, b"any": QUOTE + b"'`", b"wrapper": _WRAPPER}
NAME_BYTES = bytes(byte for byte in range(128) if chr(byte).isalnum()) + b"_.-"
_LONGEST_NAME = 64
_SHORT_VALUE, _LONGEST_VALUE = 256, 2**14

JOINT = lazily(
    rb"""
    (?P<name> (?i:(?:api|secret|access|private|auth)[ ](?=key|token|access))?
              [\w.-]{1,64}+ (?:\[\w+\](?==))? )
    (?P<closer> [\\%(any)b\]*]{0,5}+ )
    (?: (?P<pair> [ ,\r]* (?:\n[^\n]{0,80}?)?                           # name: X, value: Y
                  [%(any)b]? (?:\b|Parameter|[Ss]tring|[Ss]ecret|default_?) [vV]alue [%(any)b]? [ \t]* [:=]
                | (?<=[%(q)b]) [ ]\{ [^{}]{0,300}? \bdefault [ ]* = )    # variable "X" { default = Y
      | (?P<hint> (?: :[ \t]*[\w.\[\]|,&?<>' ]{1,40}?                   # X: str = Y
                    | [ ](?:\[\]byte|[Ss]tring) | \[\d*\] | [ ]\{[ \w;]{1,40}\} ) [ ]=(?!=)
                | [ ]<-(?=[ ]) )
      | (?P<below> :\r?\n[ \t]+ (?![%(any)b]{3})                         # a lone word on the next line
                   (?=[^\s:]++\r?(?:[\n%(q)b]|\Z))
                 | \r?\n[ \t]*-[ ] (?!-) )                              # a list of arguments
      | (?P<fallback> \)? [ ] (?: \|\| | \?\? | or ) (?=[ ]) )          # env.X || Y
      | [ \t]* (?P<sign> => | := | \?= | =(?!=) | (?<=[A-Z])=(?==\S{16}) | :(?!:)
                      | (?:\||\xe2\x94[\x82\x83])(?=[ ]) )
        (?:\*\*(?=[ ]))?
      | (?P<tag> > (?:\s{0,80}<[vV]alue>)?                              # <X>Y, <X><Value>Y
               | </(?:key|name)> [^<]{0,120} <(?:string|value)> )       # <key>X</key><string>Y
        (?:<!\[CDATA\[)?
      | (?P<call> \( )                                                  # setX(Y)
      | (?P<comma> , )
      | [ ] (?P<verb> is|was|to ) :? (?=[ ])
      | (?P<space> (?=[ \t]) )
    )
    [ \t]*+
    # The value may be on the next line, after whatever a tool has put before each.
    (?: (?P<block> [|>][+-]?\r?\n (?:[^\n%(any)b]{0,80}[ ])? [ \t]+ )
      | \(\r?\n [^\n%(any)b(=]{0,80} (?=[%(any)b][^\n]{1,400}+(?<!,)\n)
      | %(wrapper)b
    )?
    """
    % _PARTS,
    re.VERBOSE,
)
_OPENING = lazily(rb"(?:[brB]{1,2}|[uN@])?\\*([%(any)b])(?:\1\1(?!\1))?" % _PARTS)
_LIST = lazily(rb"\[\s*(?=[%(any)b])" % _PARTS)
_NEXT_ITEM = lazily(rb"[%(any)b]\s*,\s*(?=[%(any)b])" % _PARTS)
#: A plan or a diff shows the old value, and then the new.
_BECOMES = lazily(rb"[%(any)b] [-=]> (?=[%(any)b])" % _PARTS)
#: What follows the end of a string. A quote with this after it was no opening.
_AFTER_A_STRING = lazily(
    rb"[\s,:)}\]]|[+%.;][\s%(any)b]|\.(?:format|join)\(".replace(b"+%.", b"+%%.") % _PARTS
)
#: Up to a space or a quote, or to where the next setting, field of a form or tag begins.
_BARE = rb"""
    (?: (?! [,;][A-Za-z][\w .-]{0,30}=
          | &[%(initial)b][\w.-]{1,30}= [\w%%.+~=&:/@,-]{0,200}+ (?!\)*[!#$^*(])
          | ['`] (?: (?![!-~]) | [,;)}\]] )
          | </ | \]\]> )
        [^\s%(q)b]
    )++
"""
#: By whether the name is in capitals, as the other fields of its form would then be.
_BARE_AFTER = {
    is_upper: lazily(_BARE % {**_PARTS, b"initial": b"A-Z" if is_upper else b"A-Za-z"}, re.VERBOSE)
    for is_upper in (False, True)
}
#: After one of these, an & is part of the value unless a plainly named field follows.
_NOT_IN_A_FORM = lazily(rb"[#$^(]")
_PLAIN_FIELD = lazily(rb"&[A-Za-z_.-]{2,30}=")
#: Four plain words or more that fill the line.
_PASSPHRASE = lazily(rb"[a-z]{3,12}(?: [a-z]{3,12}){3,11}(?=[\r\n%(q)b]|\Z)" % _PARTS)
#: In a URL inside a URL, the value's own & has been unescaped too. So only a parameter after one ends it.
_IN_URL = lazily(
    rb"(?:(?!#\w+=[\w.&=%%-]{0,200}+(?![!@#$^*(+])|['`](?!\w)|"
    rb"&(?:[\w.;\[\]-]{0,64}=|[a-z_.]{0,64}+(?![\w!@#$%%^&*])|\$?\{))[^\s<>%(q)b])++" % _PARTS
)
_REST_OF_LINE = lazily(rb"[^\r\n%(any)b]+" % _PARTS)
_LINE_END = lazily(rb"[ \t]*(?:[\r\n#%(any)b]|\Z)" % _PARTS)
_SCHEME = lazily(
    rb"(?i)(?:bearer|basic|token|bot|apikey|api-key|key|negotiate|ntlm|dpop|digest|aws4-[\w-]+) +"
)
#: Words after which a name and its value have only a space between them.
_TAKES_A_SPACE = lazily(rb"(?:\b(?:ENV|ARG|setx?|setenv|login \S+|-[gx]+))\s+\Z")
_IN_SQL = lazily(rb"(?i)\b(?:with|encrypted|login)\s+\Z")
#: Before a flag, these show that it is being talked about.
_IN_PROSE = (b" the ", b" and ", b" or ")
#: A method that is given a secret. Others, such as get_secret, are given its name.
_SETTER = lazily(r"(?:\A|\.)(?:set|with)[A-Z_](?!.*(?i:cookie))\w*\Z|\.(?:password|apiKey|api_key)\Z")
#: In minified code there is no space to end a value, but the next field or statement does.
_PACKED = lazily(rb"(![01]|[\w$.]{1,40})(?:[,;][\w$.]{1,40}[:=(]|\}[,;)}]|\}\Z)")
#: Inside <Credentials> there may be more elements, each with a name of its own.
_ELEMENT = lazily(rb"<[A-Za-z_][\w:.-]*(?:/?>|\s)")
_IN_AN_ARN = lazily(rb"\barn:\S*\Z")
_SELECTOR = lazily(rb":?[a-z-]{3,24}(?:\([\w +.-]*\))? ?\{[\sa-z-]{2,30}:")
_SECTION = lazily(rb"(?<![\w\])])\[[\w .:-]+\]\r?\n")
_GRANT = lazily(rb"grant_type[%(any)b]\s*:\s*[%(any)b](?:authorization_code|urn:)" % _PARTS)
_GRANTED = lazily(
    rb"[%(any)b](?:code|assertion|device_code)[%(any)b]\s*:\s*[%(any)b]([^\s%(any)b]+)" % _PARTS
)


def assignments(names: Names) -> Detector:
    """The names are common in code and in prose, so each sign goes on into what could be a value."""
    parts = {
        **_PARTS,
        b"certain": "|".join([CERTAIN_WORDS, "grant_type", *names.added_patterns]).encode(),
        b"possible": rb"token|pass|auth|jwt|credentials?|assertion|device_?code|[\w-]key|_pat\b",
        b"rest": rb"[\w.-]{0,24}[\\%(any)b\]*]*" % _PARTS,
        b"joint": rb"(?:[ \t]*(?:[:=>|]|[:?]=|=>|<-|\xe2\x94.|(?::|\[|\{|string)[^\n=]* =)\**[ \t\[]*%b?|"
        rb"(?:,| is:?| was| to|:?\r?\n[ \t]*-?)?[ \t]+|,)" % _WRAPPER,
        b"quoted": rb"[bru@N]*\\*[%(any)b]" % _PARTS,
        # What few names in a program have: a digit, a symbol, or great length.
        b"odd": rb"(?:[\w.]*[\d!@#$%^&*+/=~?<-]|[\w()*+=-]*[!@#$%^&]|\w{16})",
    }
    parts[b"either"] = names.sign
    signs = [
        rb"(?:%(certain)b)%(rest)b%(joint)b(?:%(quoted)b|%(odd)b|(?-i:\w*[a-z][A-Z]{2}))",
        # A plain word, a scheme, a list or a block, where a setting's value stands.
        rb"(?:%(certain)b)%(rest)b[ \t]*[:=>][ \t]*(?:[^\s(,]+[ \t]*(?:[\r\n;#<&%(any)b]|$)|[\[|>]|"
        rb"(?:bearer|basic|token|bot|digest|negotiate|ntlm|dpop|\w*key) )",
        rb"pass(?:word|phrase)(?:=|: )[a-z]{3,} ",
        # A variable, a flag, or a line of .netrc.
        rb"(?-i:[A-Z_](?:PASSWORD|SECRET|KEY|TOKEN|PWD|PASS)[= ][^\s,])|"
        rb"--[\w-]*(?:%(certain)b)[= ]\S|(?:%(certain)b) +\S+\n",
        rb"(?:%(possible)b)%(rest)b%(joint)b(?:%(quoted)b)?(?:bearer )?%(odd)b[^\s%(any)b]{3}",
        # The value is in a field or an element of its own, or on the next line.
        rb"%(either)b%(rest)b[ ,\r]*(?:\n[^\n]*)?[%(any)b]?\w*value[%(any)b]?[ \t]*[:=]",
        rb"%(either)b[\w.-]{0,24}(?:</(?:key|name)>|[%(q)b] \{|: [|>][+-]?\r?\n| = \(\r?\n)",
        # A setter's argument, or a default.
        rb"%(either)b%(rest)b(?:\(|\)? (?:\|\||\?\?|or) )[%(any)b]",
        # A URL's parameter.
        rb"[?&#][\w.\[\]-]*(?:%(certain)b|key|sig|code|appid|token|signature|auth|jwt|"
        rb"credentials?|assertion|accessid|keyid)\]?=[^\s&]",
    ]
    return Detector(b"(?i:%b)" % b"|".join(sign % parts for sign in signs), partial(_look, names))


def _look(names: Names, text: bytes, at: int) -> Iterator[Hit]:
    at += text[at : at + 1] in b"?&#"
    if not (joint := JOINT.match(text, at)):
        return
    earliest = max(at - _LONGEST_NAME, 0)
    start = earliest + len(text[earliest:at].rstrip(NAME_BYTES))
    name, before = text[start : joint.end("name")].decode(), text[max(start - 1, 0) : start]
    if name == "grant_type":
        for found in _GRANTED.finditer(text, max(at - 2048, 0), at + 4096) if _GRANT.match(text, at) else ():
            yield Hit(*found.span(1), "credential")
    elif before and before in b"?&#" and joint["sign"] == b"=" and not joint["closer"]:
        if value := _IN_URL.match(text, joint.end("sign")):
            end = value.start() + len(_trimmed(value[0]))
            word = decode(text[value.start() : end])
            is_named = names.is_parameter(name, word) or (
                looks_random(word) and names.is_secret(name, word, names.strength(name))
            )
            if is_named and not is_stand_in(word):
                yield Hit(value.start(), end, "credential")
    elif strength := names.strength(name):
        yield from Assignment(names, text, start, name, strength, joint).hits()


class Assignment:
    """A name that may be a credential's, and what follows it."""

    def __init__(
        self, names: Names, text: bytes, start: int, name: str, strength: Strength, joint: re.Match[bytes]
    ):
        self._names = names
        self._text = text
        self._before = text[max(start - 300, 0) : start]
        self._name = name
        self._joint = joint
        self._strength = strength
        is_flag = name.startswith("--") and not self._before.endswith(_IN_PROSE)
        is_meant = is_flag or bool(_TAKES_A_SPACE.search(self._before[-48:]))
        is_meant = is_meant or (name.lower() == "password" and bool(_IN_SQL.search(self._before[-16:])))
        #: In prose and in a list of arguments, the next word is mostly no value.
        self._is_loose = bool(
            joint["comma"] or joint["verb"] or joint["below"] or (joint["space"] is not None and not is_meant)
        )
        self._kind = "password" if "pass" in name.lower() else "credential"

    def hits(self) -> Iterator[Hit]:
        text, joint, at = self._text, self._joint, self._joint.end()
        if (joint["call"] and not _SETTER.search(self._name)) or (
            joint["fallback"] and text[at : at + 1] == b"`"
        ):
            return
        if self._is_no_name():
            return
        if listed := _LIST.match(text, at):
            at = listed.end()
        if not (opening := _OPENING.match(text, at)):
            yield from () if joint["comma"] or joint["call"] or joint["fallback"] else self._bare(at)
            return
        while opening and (span := self._quoted(opening)):
            yield from self._judged(*span)
            following = (_NEXT_ITEM if listed else _BECOMES).match(text, span[1])
            opening = _OPENING.match(text, following.end()) if following else None

    def _is_no_name(self) -> bool:
        """Whether the word only looks like a name here: in an ARN, a style sheet or a test's result."""
        joint = self._joint
        if joint["below"] and b"-" in joint["below"]:
            return not self._name.startswith("--")
        if joint["sign"] != b":" or joint["closer"]:
            return False
        return self._name == "PASS" or bool(
            _IN_AN_ARN.search(self._before[-128:]) or _SELECTOR.match(self._text, joint.end("sign"))
        )

    def _quoted(self, opening: re.Match[bytes]) -> tuple[int, int] | None:
        """Up to the closing quote, or as far as it goes where it has been cut off."""
        text, start, quote = self._text, opening.end(), opening[1]
        is_field = self._joint["closer"].endswith(quote)
        end = _string(quote, is_field).match(text, start, start + _LONGEST_VALUE).end()  # type: ignore[union-attr]
        value = text[start:end].rstrip(b"\\")
        if text[end : end + 1] != quote:
            value = value.partition(b" ")[0].removesuffix(b"...").partition(b"...[")[0]
        is_dense = len(value.split()) == 1 and value[-1:] not in b",:{[(" and looks_random(decode(value))
        if not is_field and _AFTER_A_STRING.match(text, start) and not is_dense:
            return None
        return start, start + len(value)

    def _bare(self, at: int) -> Iterator[Hit]:
        text, joint = self._text, self._joint
        is_header = self._name.lower().endswith(("cookie", "authorization"))
        pattern = _REST_OF_LINE if is_header else _BARE_AFTER[self._name.isupper()]
        if not (found := self._value(pattern, at, is_header=is_header)):
            return
        if is_header:
            yield from self._judged(*found.span())
            return
        if self._kind == "password" and joint["sign"] and (phrase := _PASSPHRASE.match(text, at)):
            yield from self._judged(*phrase.span())
            return
        is_odd_field = text.startswith(b"&", found.end()) and not _PLAIN_FIELD.match(text, found.end())
        if is_odd_field and _NOT_IN_A_FORM.search(found[0]):
            found = self._value(_BARE_AFTER[True], at) or found
        value = _trimmed(found[0])
        packed = joint.end() == joint.end("sign") and not self._name.isupper() and _PACKED.match(value)
        if packed and is_code(decode(packed[1]), self._name, is_setting=False):
            return
        is_element = self._before.endswith((b"<", b":")) and text[found.end() : found.end() + 1] in b"<]"
        if (joint["tag"] or b"").startswith(b">") and (not is_element or _ELEMENT.match(text, at)):
            return
        if not is_code(
            decode(value), self._name, is_setting=self._is_setting(found.end()) and value == found[0]
        ):
            yield from self._judged(at, at + len(value))

    def _value(
        self, pattern: re.Pattern[bytes], at: int, *, is_header: bool = False
    ) -> re.Match[bytes] | None:
        """A long one ends where such a name keeps coming back.

        Each of those would read all the rest again.
        """
        text, joint = self._text, self._joint
        found = pattern.match(text, at, at + 2 * _SHORT_VALUE)  # the pattern looks well ahead
        if not found or found.end() < at + _SHORT_VALUE:
            return found
        name = re.escape(joint[0]) if is_header else re.escape(joint[0][:3]) + rb"[\w.-]{0,64}[=:]"
        again = next(islice(re.compile(name).finditer(text, at, at + _LONGEST_VALUE), 3, None), None)
        return pattern.match(text, at, again.start() if again else at + _LONGEST_VALUE)

    def _is_setting(self, end: int) -> bool:
        """Whether it stands as a line of configuration does, where a bare word is a value and no variable."""
        joint, name = self._joint, self._name
        is_tight = joint["sign"] == b"=" and joint.end() == joint.end("sign") == joint.end("closer") + 1
        if joint["tag"] or joint["block"] or joint["space"] is not None:
            return True
        if is_tight and (name.isupper() or name.startswith("-")):
            return True
        if is_tight and (self._before.endswith(b";") or self._text[end : end + 1] == b";"):
            return True
        if not _LINE_END.match(self._text, end):
            return False
        if joint["sign"] == b"=":
            return not self._before.endswith(b"  ") if is_tight else bool(_SECTION.search(self._before))
        is_yaml = joint["sign"] == b":" and not joint["closer"] and joint.end() > joint.end("sign")
        return bool(joint["pair"]) or is_yaml

    def _judged(self, start: int, end: int) -> Iterator[Hit]:
        text, name = self._text, self._name.lower()
        if name.endswith("cookie") and b"=" in text[start:end].rstrip(b"="):
            yield from cookies(text, start, end, only_first="set" in name)
            return
        strength = self._strength
        if scheme := _SCHEME.match(text, start, end):
            start, strength = scheme.end(), Strength.LIKELY
        if name.endswith(("cookie", "authorization")) and not (
            scheme and scheme[0].lower().startswith((b"aws4", b"digest"))
        ):
            end = start + len(_trimmed(text[start:end].partition(b" ")[0]))
        value = decode(plain_quotes(text[start:end]))
        if self._is_loose and not scheme:
            is_likely = self._joint["verb"] or (strength is Strength.CERTAIN and self._may_be_chosen(value))
            strength = min(strength, Strength.LIKELY if is_likely else Strength.POSSIBLE)
        if self._names.is_secret(self._name, value, strength):
            yield Hit(start, end, self._kind)

    def _may_be_chosen(self, value: str) -> bool:
        return may_be_chosen(self._name, value) or (
            len(value) >= 12 and value.isalnum() and looks_random(value)
        )


@cache
def _string(quote: bytes, may_have_lines: bool) -> re.Pattern[bytes]:
    """The inside of a string.

    A double quote of the same or a lesser depth ends it, and so does any in another.
    """
    breaks = b"" if may_have_lines else rb"\n"
    if quote in QUOTES:
        return re.compile(rb"[^%b%b]*" % (QUOTES[: QUOTES.index(quote) + 1], breaks))
    return re.compile(
        rb"(?:[^%(q)b%(own)b\n]++|%(own)b{1,2}(?=[A-Za-z\d])|[%(q)b](?![\s,:}\]]|\Z))*+"
        % {**_PARTS, b"own": quote}
    )


def _trimmed(value: bytes) -> bytes:
    """Without the punctuation of the sentence or the call that it stands in."""
    value = value.rstrip(b"\\,;.")
    for opener, closer in (b"()", b"[]", b"{}") * 2:
        if value and value[-1] == closer and value.count(closer) > value.count(opener):
            value = value[:-1].rstrip(b",;")
    return value
