r"""What secrets look like. `masking` applies these to UTF-8 bytes, with \xff between texts.

RE2 searches for each `cue` and `prefix`, so those must suit it as well as `re`. Everything else is
matched by `re` at a cue, and must either be bounded or keep what it reads, to stay linear.
"""

import re
from functools import cache
from typing import Literal, NamedTuple


@cache
def compiled(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.encode(), re.DOTALL)


class KeyFormat(NamedTuple):
    """A key that is known by its own look."""

    kind: str
    prefix: str
    rest: str


_ALNUM = "[A-Za-z0-9]"
_URLSAFE = r"[\w-]"
_HEX = "[0-9a-f]"
# Tells a key from a hyphenated name, where the prefix alone says little.
_UNWORDLY = (
    rf"(?={_URLSAFE}{{0,80}}?(?:[A-Za-z]\d+[A-Za-z]|[a-z][A-Z]{{2}}|\d{{6}}|{_ALNUM}{{20}}))"
)

FORMATS = (
    KeyFormat("anthropic key", "sk-ant-", rf"{_URLSAFE}{{16,}}"),
    KeyFormat("openrouter key", "sk-or-v1-", rf"{_URLSAFE}{{16,}}"),
    KeyFormat("openai key", "sk-(?:proj|svcacct|admin|None)-", rf"{_URLSAFE}{{16,}}"),
    KeyFormat("langfuse key", "sk-lf-", rf"{_URLSAFE}{{20,}}"),
    KeyFormat("api key", "sk-", rf"{_UNWORDLY}{_URLSAFE}{{20,}}"),
    KeyFormat("github token", "gh[pousr]_", rf"{_ALNUM}{{20}}\w*(?:\.eyJ[\w-]+\.[\w-]+)?"),
    KeyFormat("github token", "github_pat_", rf"{_UNWORDLY}\w{{22,}}"),
    KeyFormat(
        "gitlab token",
        "gl(?:pat|dt|rt|cbt|ptt|ft|oas|imt|soat|agent)-",
        rf"{_URLSAFE}{{20,}}(?:(?:\.[0-9a-z]{{2}})?\.[0-9a-z]{{9}}\b)?",
    ),
    KeyFormat("aws access key id", "A(?:KI|SI|BI|CC)A", rf"[A-Z0-9]{{16,20}}(?!{_ALNUM})"),
    KeyFormat("aws bedrock key", "ABSK", r"[A-Za-z0-9+/]{100,}=*"),
    KeyFormat("google api key", "AIza", rf"{_URLSAFE}{{30,}}"),
    KeyFormat("google oauth token", r"ya29\.", rf"(?:[a-z]\.)?{_URLSAFE}{{20,}}"),
    KeyFormat("google oauth token", "1//0", rf"{_URLSAFE}{{40,}}"),
    KeyFormat("google oauth secret", "GOCSPX-", rf"{_URLSAFE}{{20,}}"),
    KeyFormat("slack token", r"(?:xoxe\.)?xox[abcdeprs]-|xapp-", rf"\d{_URLSAFE}{{15,}}"),
    KeyFormat("stripe key", "[sr]k_(?:live|test|prod)_", rf"{_ALNUM}{{16,}}"),
    KeyFormat("webhook secret", "whsec_", r"[A-Za-z0-9+/]{20,}=*"),
    KeyFormat("hugging face token", "hf_", rf"{_ALNUM}{{30,}}"),
    KeyFormat("npm token", "npm_", rf"{_ALNUM}{{30,}}"),
    KeyFormat("pypi token", "pypi-Ag", rf"{_URLSAFE}{{30,}}"),
    KeyFormat("rubygems key", "rubygems_", rf"{_HEX}{{48,}}"),
    KeyFormat("docker token", "dckr_[po]at_", rf"{_URLSAFE}{{20,}}"),
    KeyFormat("groq key", "gsk_", rf"{_ALNUM}{{30,}}"),
    KeyFormat("xai key", "xai-", rf"{_ALNUM}{{30,}}"),
    KeyFormat("perplexity key", "pplx-", rf"{_ALNUM}{{30,}}"),
    KeyFormat("replicate token", "r8_", rf"{_ALNUM}{{30,}}"),
    KeyFormat("cerebras key", "csk-", rf"{_ALNUM}{{30,}}"),
    KeyFormat("nvidia key", "nvapi-", rf"{_URLSAFE}{{40,}}"),
    KeyFormat("tavily key", "tvly-", rf"(?:[a-z]{{3,4}}-)?{_ALNUM}{{24,}}"),
    KeyFormat("pinecone key", "pcsk_", r"\w{40,}"),
    KeyFormat("langsmith key", "lsv2_(?:pt|sk)_", r"\w{30,}"),
    KeyFormat("sendgrid key", r"SG\.", rf"{_URLSAFE}{{16,32}}\.{_URLSAFE}{{30,}}"),
    KeyFormat("twilio key", "SK[0-9a-f]{2}", rf"{_HEX}{{30}}(?!{_ALNUM})"),
    KeyFormat("mailgun key", "key-[0-9a-f]{2}", rf"(?<![_-]key-..){_HEX}{{30}}(?!\.?\w)"),
    KeyFormat("digitalocean token", "do[opr]_v1_", rf"{_HEX}{{40,}}"),
    KeyFormat("shopify token", "shp(?:at|ca|pa|ss)_", r"[0-9a-fA-F]{32,}"),
    KeyFormat("square token", "sq0(?:atp|csp)-", rf"{_URLSAFE}{{22,}}"),
    KeyFormat("linear key", "lin_(?:api|oauth)_", rf"{_ALNUM}{{30,}}"),
    KeyFormat("notion token", "ntn_", rf"{_ALNUM}{{40,}}"),
    KeyFormat("atlassian token", "ATATT3", r"[\w=-]{40,}"),
    KeyFormat("figma token", "figd_", rf"{_URLSAFE}{{30,}}"),
    KeyFormat("databricks token", "dapi", rf"{_HEX}{{32,}}(?:-\d)?"),
    KeyFormat("supabase key", "sbp_|sb_secret_", rf"{_UNWORDLY}{_URLSAFE}{{24,}}"),
    KeyFormat("netlify token", "nfp_", rf"{_ALNUM}{{30,}}"),
    KeyFormat("planetscale token", "pscale_(?:tkn|pw|oauth)_", rf"{_URLSAFE}{{30,}}"),
    KeyFormat("postman key", "PMAK-", r"[0-9a-f-]{50,}"),
    KeyFormat("grafana token", "gl(?:sa|c)_", r"[\w+/]{32,}=*"),
    KeyFormat("sentry token", "sntry[su]_", r"[\w+/=]{40,}"),
    KeyFormat("doppler token", r"dp\.(?:pt|st|ct|sa)\.", rf"(?:[\w-]{{2,35}}\.)?{_ALNUM}{{40,}}"),
    KeyFormat("vault token", r"hv[sbr]\.", rf"{_UNWORDLY}{_URLSAFE}{{24,}}"),
    KeyFormat("tailscale key", "tskey-", rf"{_UNWORDLY}{_URLSAFE}{{24,}}"),
    KeyFormat("age key", "AGE-SECRET-KEY-1", "[A-Z0-9]{50,}"),
    KeyFormat("jwt", "eyJ", rf"{_URLSAFE}{{8,2000}}+(?:\.{_URLSAFE}*+){{1,3}}\.{_URLSAFE}{{8,}}"),
)

# A word's start. An escape, a colour code or a percent code before it may end in a letter.
WORD_START = (
    rf"(?:(?<!{_ALNUM})|(?<=\\[nrtbf])|(?<=%[0-9A-Fa-f]{{2}})|(?<=%25[0-9A-F]{{2}})"
    r"|(?<=\\u[0-9A-Fa-f]{4})|(?<=\\x[0-9A-Fa-f]{2})|(?<=[\[;][0-9][mK])|(?<=[\[;][0-9]{2}m)"
    r"|(?<=[\[;][0-9]{3}m)|(?<=\[[mK]))"
)

MASK = r"\[secret [0-9]{1,9}: [a-z ]{1,30}\]"

# Private keys

_KEY_LABEL = "[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)? ?----"
KEY_BEGIN = f"----[- ]BEGIN {_KEY_LABEL}"
KEY_END = f"----[- ]END {_KEY_LABEL}"
_BASE64 = r"(?:[A-Za-z0-9+/=]|\\{1,4}(?:/|u002[bB]|u003[dD]))"
# Between a key's lines: grep's file name, quotes, a diff's signs, escapes, line numbers.
KEY_GAP = (
    r"(?:(?:(?<=\n)|(?<=\\n))[\w./-]{0,100}[./][\w-]{1,20}+:"
    r"""|[\s"'`,#>*|+]|-(?!----?[- ]END)|\\{1,8}[nrt"']|\\(?=\n)|%0A|&#10;"""
    r"|\d{1,7}(?:\xe2\x86\x92|\\{1,4}u2192|[\t:| -]|\\{1,8}t)){0,100}+"
)
KEY_HEADER = r"(?:Proc-Type|DEK-Info|Version|Comment|Charset): [^\n\\\xff]{0,100}+"
KEY_LINE = rf"(?=[a-z0-9+/\\]{{0,80}}[A-Z]){_BASE64}{{16,}}+(?![_(]|[.-]\w)"
KEY_LAST_LINE = rf"{_BASE64}{{1,80}}+"
# With no END after it, a short line must show that it is no word.
KEY_CUT_LINE = rf"(?=[A-Za-z0-9+/]{{0,15}}?(?:=|[a-z0-9][A-Z]|[A-Z]{{2}}[a-z0-9])){KEY_LAST_LINE}"

# Secrets known by what stands before them

Strictness = Literal["password", "secret", "key", "prose", "token", "random"]
"""How much a value must look like a secret, from least to most.

People choose passwords and secrets, so those may be plain words. Keys and tokens are issued.
"""


class Setting(NamedTuple):
    """A place where a secret stands. The group `value` is the secret; if absent, it follows."""

    kind: str
    strictness: Strictness
    cue: str
    rest: str = ""
    command: str = ""
    """What must come earlier in the same command."""


_QUOTE = r"""\\{0,7}["']"""
_TOKEN = r"(?P<value>(?:[\w.~+/|:%-]|\\{1,4}/){3,4096}(?<![.:])=*+)(?![\w(\[{$*])"
_USER = r"""[^\s:/\["'\\\xff]"""
_USER_FLAG = "(?: -[fiksvILS]{0,4}u ?| --(?:proxy-)?user[ =])"
_CURL = r"curl\b"
SCHEME = "(?i:bearer|basic|token|bot|apikey) "
_UNQUOTED = r"""[^\s"'`\\\xff]"""

SETTINGS = (
    Setting(
        "slack webhook",
        "token",
        r"hooks\.slack\.com/",
        r"(?:services|workflows|triggers)/(?P<value>[\w/]{20,200})",
    ),
    Setting(
        "discord webhook", "token", r"discord(?:app)?\.com/api/webhooks/", rf"\d{{1,30}}/{_TOKEN}"
    ),
    Setting("telegram token", "token", r"telegram\.org/bot", r"(?P<value>\d{5,15}:[\w-]{30,60})"),
    Setting("azure key", "token", "(?:Account|SharedAccess)Key=", _TOKEN),
    Setting(
        "url signature",
        "random",
        r"(?:[?&;]|u0026)(?:sig|(?:X-Amz-|X-Goog-)?Signature)=",
        _TOKEN,
    ),
    Setting(
        "url password",
        "password",
        rf":\\{{0,4}}/\\{{0,4}}/{_USER}*:",
        # The last @ before the path ends it. A port, a path or an image's tag may precede an @ too.
        rf"(?!(?:\d+|\$\w+)[/?#,)\]])(?P<value>(?:(?![/?#,]){_UNQUOTED}){{3,200}}"
        rf"|{_UNQUOTED}{{3,100}}?)@(?!sha256:)(?=[\w\[$<{{/])",
    ),
    Setting(
        "authorization",
        "key",
        rf"(?i:authorization)(?:{_QUOTE}\]?)? ?[:=,] ?(?:f?{_QUOTE}|`)?{SCHEME}",
        rf" ?{_TOKEN}",
    ),
    Setting("authorization", "token", "[Bb]earer(?: |%20)", _TOKEN),
    Setting(
        "password",
        "password",
        _USER_FLAG,
        rf"(?:{_QUOTE})?{_USER}{{0,100}}+:(?P<value>(?:(?!&&|[;)](?:\s|\Z)){_UNQUOTED}){{1,200}}+)"
        r"(?![\x80-\xbf])",
        _CURL,
    ),
    Setting("api key", "token", _USER_FLAG, rf"(?:{_QUOTE})?(?P<value>[\w-]{{20,200}}+):", _CURL),
    Setting("password", "password", " -p", r"(?=\S)", command=r"mysql(?:dump|admin)? |mariadb "),
    Setting("password", "password", " -p", " ?", command=r"sshpass$|(?:docker|podman|az) login"),
    Setting("password", "password", " -a ", command="redis-cli"),
    Setting("password", "password", "(?:PASSWORD|IDENTIFIED BY) ", rf"(?={_QUOTE})"),
    Setting("password", "password", "password ", command=r"machine \S+\s+login \S+\s+$"),
    Setting("password", "prose", "[Pp]assword ", r"(?=`?[!-~]{0,40}?[A-Z])(?!-)(?!\w+=)"),
)

COMMAND_END = r"\xff|&&|[|;] |(?<!\\)\n|(?<!\\)\\n"

COOKIES = rf"(?i:cookie)(?:{_QUOTE}\]?)?(?: ?[:=] ?| )"
_IN_COOKIE = r"""[^\s;,"'`\\\xff]"""
COOKIE = (
    rf"(?:{_QUOTE})?(?P<name>[\w.-]{{1,100}}+)=(?P<value>{_IN_COOKIE}{{0,4096}}+)"
    rf"(?!{_IN_COOKIE})(?:; ?)?"
)
SESSION_COOKIE = "(?i:sess|sid|auth|token|jwt|csrf|xsrf|remember|login)"

# Secrets known by the name that they are given

_NAME_END = (
    r"(?:(?i:passw(?:or)?d|passphrase|pwd|secret|token|key|credentials?|auth(?:orization)?|_pat)"
    r"|[Pp]ass|[A-Z_]PASS)"
    r"(?:[_-][A-Za-z0-9]+|[0-9]|Value|String)?"
)
_COLOURS = r"(?:(?:\x1b|\\{1,4}u001[bB])\[[0-9;]*[mK])*"
_NAME_CLOSE = rf"(?:{_QUOTE}|`)?\]?{_COLOURS}"
_BOLD = r"(?:\*\*)?"
_NEWLINE = r"(?:\r?\n|(?:\\+r)?\\+n)"
_BETWEEN_FIELDS = r"""(?:[\s,"']|\\+[nrt"']|</\w+>)+"""
# From a name that is itself a field's value to the field that holds its value.
_TO_VALUE_FIELD = (
    rf"{_BETWEEN_FIELDS}(?:[Tt]ype(?:{_QUOTE})? *[:=] *(?:{_QUOTE})?\w+{_BETWEEN_FIELDS})?"
    rf"(?:(?:Parameter)?[Vv]alue(?:{_QUOTE})? *[:=] *|<(?:[Vv]alue|string)>|--value[ =])"
)
_WHOSE = r"`?(?: \([\w ]+\)| (?:for|of)(?: [\w@.`-]+){1,3})?"
_IN_PROSE = (
    rf"{_BOLD}{_WHOSE}{_BOLD}(?: is| was| (?:is |was )?set to| to| -| \xe2\x80[\x93\x94]):? "
)
_TO_NEXT_CELL = rf"`?{_BOLD} *\| *"
_TO_NEXT_LINE = rf"{_BOLD}(?: is)?:{_BOLD}(?: [|>]-?)?{_NEWLINE}(?: |{_NEWLINE}|```\w*{_NEWLINE})+"
NAME_CUE = (
    rf"{_NAME_END}(?:{_NAME_CLOSE}{_BOLD}[ \t]*[:=]|{_QUOTE}, ?{_QUOTE}|>|%3D| string ="
    rf"|{_TO_VALUE_FIELD}|{_IN_PROSE}|{_WHOSE}:|{_TO_NEXT_CELL}|{_TO_NEXT_LINE})"
    r"|PASS="  # With a colon, it is a test runner's verdict.
)
FLAG_CUE = (
    "(?:--(?:[a-z]+-){0,3}(?:password|passphrase|pass|secret|token|key|apikey)"
    "|_access_key|_authToken|KEY|TOKEN|SECRET|PASSWORD|_PASS) "
)
NAME = r"(?P<name>[\w-]{1,60}+)"
# Matched on the reversed text, so as to stop at an escape such as \n.
NAME_BACKWARDS = r"(?:(?![nrt]\\|m\d{1,2}[\[;]|[0-9A-F]{2}%|6200u)[\w-])*"
OPERATOR = (
    rf"(?P<field>{_TO_VALUE_FIELD})|(?P<pair>{_QUOTE}, ?(?={_QUOTE}))|(?P<tag>>)|(?P<query>%3D)|:-"
    # A declared type
    r"|(?:: ?[\w&\[\]| ]{1,30}?| string) = "
    rf"|(?P<line>{_TO_NEXT_LINE})"
    rf"|(?:(?P<label>`?(?:\*\*:|:\*\*) +)"
    rf"|{_NAME_CLOSE}[ \t]{{0,40}}(?::=|=>|=(?![=~])|:(?!:))"
    rf"{_COLOURS}(?:[ \t]|\\{{1,4}}t){{0,40}}{_COLOURS}"
    rf"|(?P<cell>{_TO_NEXT_CELL})|(?P<prose>{_IN_PROSE}|{_WHOSE}:{_BOLD} ))(?:(?<= )\*\*(?=[\w`]))?"
    r"|(?P<flag> )"
)
# What must follow the value, after those operators that also mean other things.
CLOSINGS = {
    "tag": "</",
    "cell": rf"`?{_BOLD} *\|",
    "line": rf"""`?{_BOLD}(?:{_NEWLINE}|\xff|\Z|\\*"[,}}]|\\*"\Z)""",
}
WORD_BEFORE = r"(?<![A-Za-z])(?:(?<=\\)[nt])?([A-Za-z]+) \Z"
SETS_A_VARIABLE = r"(?:ENV|[Ss]et[Ee]nv|setx|set -g?x) +\Z"


class Name(NamedTuple):
    """`words` is searched for in a name, written in lower case with _ between its words."""

    words: str
    kind: str
    strictness: Strictness


_STAGE = r"(?:_?\d+|_(?:prod|production|dev|staging|test|live|old|new|value|string|base))?$"
NOT_SECRET_NAMES = (
    r"(?:^|_)(?:public|pub|publishable|page|next|continuation|cursor|sync|cache|idempotency|by|"
    r"primary|foreign|partition|sort|storage|host|gpg|eos|bos|pad|unk)_(?:key|token)$"
)
_ACCOUNTS = "db|smtp|mail|email|admin|user|redis|mysql|pg|ftp|root|ssh"
NAMES = (
    Name(rf"(?:password|passwd|passphrase){_STAGE}", "password", "password"),
    Name(rf"(?:^|_)(?:{_ACCOUNTS})_?(?:pass|pwd)$", "password", "password"),
    Name(r"(?:^|_)(?:pass|pwd)$", "password", "token"),
    Name(r"secret_access_key$|aws_secret_key$", "aws secret key", "key"),
    Name(rf"api_?key{_STAGE}", "api key", "key"),
    Name(rf"(?:secret|private|access|signing|encryption|master)_?key{_STAGE}", "secret", "secret"),
    Name(rf"secret{_STAGE}", "secret", "secret"),
    Name(rf"(?:api|auth|access|refresh|bearer|bot|private|session)_?token{_STAGE}", "token", "key"),
    Name(rf"token{_STAGE}", "token", "token"),
    Name(r"(?:^|_)(?:auth|authorization|credentials?|pat|key)$", "secret", "random"),
)

# Where a value ends

OPENING_QUOTE = r"""(?:[bru]|[A-Z]\w{1,20}\()?(?P<escapes>\\{0,7})(?P<quote>["'`])"""
SHELL_ARGUMENT = r"(?:\S=| --?[a-z-]+ ?)`\Z"
QUOTE_OR_END = (
    r"""(?<!\\)(?P<escapes>\\*+)(?P<quote>["'`])(?=(?P<ends_json>[,:}\]])?)|[\n\r\xff]|\\n"""
)
# Accented letters, and ASCII other than spaces, quotes, backslashes and , ; < > |
UNQUOTED_CHARACTER = r"(?:[!#-&(-+\--:=?-\[\]-_a-{}~]|\xc3[\x80-\xbf]|\\{1,4}u00[c-f][0-9a-f])"
QUERY_END = r"[&#)\]}]|%26|[.:]$"
TRAILER = r"&&|&\w+=|[)\]}]{2}|[)\]}]\.\w+\(|(?<![)\]}.:&])[)\]}.:&]++$|(?<!\*)\*\*[).:]*+$"
LINE_START = r"""(?:\A|[\n\t"\xff]|\\[nt]|\xe2\x86\x92)[ +-]*+(?:\w+\.)*+\Z"""
LINE_END = r"""[\r\n\xff]|\\{1,4}[rn]|\Z| {1,40}#|\\{0,3}"[,}]"""
# In an env file, , ; < > | may be part of a password. Commands and paths seldom have capitals.
REST_OF_ENV_LINE = (
    rf"""(?=[,;<>|][^\sA-Z]{{0,40}}[A-Z])[^\s"'`\\/=\x80-\xff]{{2,60}}+(?={LINE_END})"""
)

# What a value is, by its shape

# A password may be any word, so those that report on one or stand in for one have to be listed.
_REPORTING_WORDS = (
    "ok|okay|pass|passed|fail|failed|failing|failure|error|success|successful|skip|skipped|xfail|"
    "xpass|flaky|timeout|warn|warning|done|pending|running|ignored|todo|tbd|"
    "set|unset|empty|blank|missing|present|absent|found|exists|available|unavailable|loaded|saved|"
    "stored|created|updated|changed|rotated|revoked|expired|deleted|removed|reset|enabled|active|"
    "valid|invalid|correct|incorrect|wrong|mismatch|denied|weak|strong|too|short|long|"
    "hidden|masked|omitted|elided|hashed|withheld|sensitive|value|defined|needed|"
    "password|secret|token|key|api|is|was|not|no|n|a"
)
# Longer participles need no list: configured, required, redacted.
_REPORTING_WORD = rf"(?:{_REPORTING_WORDS}|[a-z]{{6,12}}ed)"
_PLACEHOLDER_WORDS = "your|placeholder|redacted|example|dummy|(?:change|replace)_?(?:me|this|with)"
# These two are matched on a value written in lower case with _ between its words.
REPORT = rf"{_REPORTING_WORD}(?:_{_REPORTING_WORD}){{0,4}}"
PLACEHOLDER = (
    rf"(?:[a-z]{{1,13}}_|api\d\d_|v\d_)*(?:(?:{_PLACEHOLDER_WORDS})(?:_[a-z]{{1,13}})*|(?<=_)here"
    r"|[a-z]{0,4}x{4}[x_]*+)"
)
_PLAIN_WORD = r"(?!(?i:[a-z]*[b-df-hj-np-tv-xz]{5}))(?:[A-Z]?[a-z]{1,13}|[A-Z]{1,13})"
PLAIN_WORDS = rf"{_PLAIN_WORD}(?:[ _-]{_PLAIN_WORD})*"
# Has digits, yet is what a sentence would say about a secret: 32-byte, base64url, auth2.go:14.
TERM = (
    r".*[-_./:][a-z]{2,13}(?::[\d:-]+)?|\d+[A-Za-z]{1,5}|[\d:.TZ-]+|v\d[\d.]*|.*=.*"
    r"|(?i:base\d\d|sha-?\d|argon2|pbkdf2|oauth2|aes-?\d|rsa-?\d|ed25519|utf-?\d|u?int\d).*"
)
_KEYWORDS = (
    "(?i:true|false|null|nil|none|undefined|yes|no|on|off|required|optional|"
    r"str|string|bytes|text|int|number|bool|boolean|any|unknown|object|varchar|u?int\d+)"
)
REFERENCE = "|".join(
    (
        r"[\s,;)\]}].*|.*\s",  # The quote closed a string.
        r".*(?:\$[({]|\{\{|#\{|%\(\w+\)s|\{[\w.\[\]'\"()]*\}).*|\$[A-Za-z_][\w:]*|\$\d|%\w+%|%[a-z]",
        r".*`.+`.*",  # A command in a string
        r"\d+(?:\.\d+)?m?s",  # How long a test took
        r"<.*>|\[.*\]|__\w+__",  # Placeholders
        r".*(?:\.\.\.|\xe2\x80\xa6|\*\*\*|\xe2\x80\xa2).*|[\W_]*|(?:[a-z]+[_-])*[xX_-]+",  # Elided
        r"(?:~|\.\.?)/.*|/[a-z_.][\w.-]*(?:/[\w.-]+)+/?|/[a-z.-]+|[A-Z]:\\.*|[a-z]+://.*|arn:.*",
        r"[\w./-]+\.(?:pem|key|json|txt|ya?ml|env|crt|p12|toml)",
        r"[A-Z][A-Z0-9]{0,15}(?:_[A-Z]+[0-9]{0,3})+|(?:process\.env|os\.environ|env)[.:/].*",
        r"-----BEGIN.*|--[a-z-]+",
        r"\$(?:2[aby]|argon2\w*|[156y])\$.*|(?:pbkdf2|sha\d+)[\w-]*[$:].*",  # Hashes
        rf"{_KEYWORDS}\??",
    )
)
IDENTIFIER = r"[*&!:$+]?[A-Za-z_][\w$]*+(?:(?:\??\.|::|->)[A-Za-z_$][\w$]*+)*+!?"
CALL = rf"(?:{IDENTIFIER})?[(\[{{][\w.$()\[\]{{}}*=:+/?-]*+|[(\[{{].*|-\w?"
SED_ENDING = r".*/[gp]"
VARIABLE = r".*(?:\.|::|->).*|\W.*|[A-Za-z][a-z]*(?:[A-Z][a-z]+)+\d?"
SNAKE_CASE = r"\w*_[a-z]+\d?|(?i:password|token|secret|key)\d"
COMMAND_OR_SENTENCE = "|".join(
    (
        r".* (?:--?[a-z]|[|&;>/~]).*|.*; .*",
        r"(?:\S+ +){7}.*",
        r"[A-Z][a-z]*(?: [a-z]\S*)+[.?!:]|[A-Z][a-z]* (?:\S+ +){3}[a-z].*",
        r"(?=[A-Z]).*(?i:password|secret|key|token)\b.*",
    )
)
UNLIKE_A_WORD = r"[A-Za-z][!#$%^&*@+=?~][A-Za-z!#$%^&*@]|[A-Za-z]{24}|\d{12}"

# Where an ordinary word that is known to be a secret is meant as one

_SECRET_WORD = "(?i:passw(?:or)?d|passphrase|pwd|secret|token|(?:api|access)[ _-]?key|credential)s?"
_MARKS = r"""(?:[ "'`*:=,(|\]]|\\{1,7}["'])"""
SECRET_WORD_BEFORE = (
    rf"{_SECRET_WORD}(?:{_MARKS}*? [A-Za-z]++){{0,6}}"
    # A password is often also the name of the user or the service.
    rf"(?<!user)(?<!name)(?<! for)(?<! the){_MARKS}++\Z"
)
SECRET_WORD_AFTER = rf"{_MARKS}{{1,4}}(?:as|is the) (?:[a-z]{{1,20}} ){{0,2}}{_SECRET_WORD}"
NAME_GOES_ON = r"[_=]|[-./@]\w"
