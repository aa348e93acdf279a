"""Secrets of many kinds, made at run time so that no scanner finds one in the repository."""

import base64
import random
import string
import textwrap

_ALNUM = string.ascii_letters + string.digits
_URLSAFE = _ALNUM + "-_"
_CAPITALS = string.ascii_uppercase + "234567"
_HEX = "0123456789abcdef"


def private_key(seed: int = 0, label: str = "RSA PRIVATE KEY") -> list[str]:
    """Its lines, from BEGIN to END."""
    body = base64.b64encode(random.Random(seed).randbytes(298)).decode()
    return [f"-----BEGIN {label}-----", *textwrap.wrap(body, 64), f"-----END {label}-----"]


def by_kind(seed: int = 0) -> list[tuple[str, str, str]]:
    """The kind that the mask names, a line that holds the secret, and the secret."""
    dice = random.Random(seed)

    def some(length: int, alphabet: str = _ALNUM) -> str:
        return "".join(dice.choices(alphabet, k=length))

    def digits(length: int) -> str:
        return some(length, string.digits)

    def password() -> str:
        return some(5, string.ascii_lowercase) + digits(2) + some(7)

    keys = [
        ("openai key", "sk-proj-" + some(120, _URLSAFE)),
        ("openai key", "sk-svcacct-" + some(120, _URLSAFE)),
        ("api key", "sk-" + some(48)),
        ("anthropic key", f"sk-ant-api03-{some(93, _URLSAFE)}AA"),
        ("openrouter key", "sk-or-v1-" + some(64, _HEX)),
        ("langfuse key", f"sk-lf-{some(8, _HEX)}-{some(27, _HEX)}"),
        ("github token", "ghp_" + some(36)),
        ("github token", f"github_pat_{some(22)}_{some(59)}"),
        ("gitlab token", "glpat-" + some(20, _URLSAFE)),
        ("aws access key id", "AKIA" + some(16, _CAPITALS)),
        ("aws bedrock key", "ABSK" + some(120)),
        ("google api key", "AIza" + some(35, _URLSAFE)),
        ("google oauth token", "ya29." + some(100, _URLSAFE)),
        ("google oauth token", "1//0" + some(90, _URLSAFE)),
        ("google oauth secret", "GOCSPX-" + some(28, _URLSAFE)),
        ("slack token", f"xoxb-{digits(12)}-{digits(13)}-{some(24)}"),
        ("stripe key", "sk_live_" + some(24)),
        ("webhook secret", "whsec_" + some(32)),
        ("hugging face token", "hf_" + some(34, string.ascii_letters)),
        ("npm token", "npm_" + some(36)),
        ("pypi token", "pypi-AgEI" + some(150, _URLSAFE)),
        ("rubygems key", "rubygems_" + some(48, _HEX)),
        ("docker token", "dckr_pat_" + some(27, _URLSAFE)),
        ("groq key", "gsk_" + some(52)),
        ("xai key", "xai-" + some(80)),
        ("perplexity key", "pplx-" + some(48)),
        ("replicate token", "r8_" + some(37)),
        ("cerebras key", "csk-" + some(48)),
        ("nvidia key", "nvapi-" + some(64, _URLSAFE)),
        ("tavily key", "tvly-dev-" + some(32)),
        ("pinecone key", f"pcsk_{some(6)}_{some(63)}"),
        ("langsmith key", f"lsv2_pt_{some(32, _HEX)}_{some(10, _HEX)}"),
        ("sendgrid key", f"SG.{some(22, _URLSAFE)}.{some(43, _URLSAFE)}"),
        ("twilio key", "SK" + some(32, _HEX)),
        ("mailgun key", "key-" + some(32, _HEX)),
        ("digitalocean token", "dop_v1_" + some(64, _HEX)),
        ("shopify token", "shpat_" + some(32, _HEX)),
        ("square token", "sq0atp-" + some(22, _URLSAFE)),
        ("linear key", "lin_api_" + some(40)),
        ("notion token", f"ntn_{digits(11)}{some(35)}"),
        ("atlassian token", f"ATATT3{some(170, _URLSAFE)}={some(8, _CAPITALS)}"),
        ("figma token", "figd_" + some(40, _URLSAFE)),
        ("databricks token", "dapi" + some(32, _HEX)),
        ("supabase key", "sbp_" + some(40, _HEX)),
        ("netlify token", "nfp_" + some(36)),
        ("planetscale token", "pscale_tkn_" + some(43, _URLSAFE)),
        ("postman key", f"PMAK-{some(24, _HEX)}-{some(34, _HEX)}"),
        ("grafana token", f"glsa_{some(32)}_{some(8, _HEX)}"),
        ("sentry token", "sntryu_" + some(64, _HEX)),
        ("doppler token", "dp.st.dev." + some(43)),
        ("vault token", "hvs." + some(90)),
        ("tailscale key", f"tskey-auth-{some(17)}-{some(32)}"),
        ("age key", "AGE-SECRET-KEY-1" + some(58, _CAPITALS)),
        ("jwt", f"eyJ{some(33)}.eyJ{some(60, _URLSAFE)}.{some(43, _URLSAFE)}"),
    ]
    sayings = ("Logged in with {} just now", "echo {} | ./login", "I found `{}` in the history.")
    placed = [
        ("aws secret key", "aws_secret_access_key = {}", f"{some(20)}/{some(9)}+{some(9)}"),
        ("aws secret key", "aws configure set aws_secret_access_key {}", some(40)),
        ("azure key", "AccountName=logs;AccountKey={};EndpointSuffix=core", some(86) + "=="),
        ("url signature", "https://logs.invalid/a.txt?sp=r&sig={}&sv=2024", some(43) + "%3D"),
        ("slack webhook", "https://hooks.slack.com/services/{}", f"T{digits(8)}/B01/{some(24)}"),
        ("discord webhook", "https://discord.com/api/webhooks/12345/{}", some(68)),
        ("telegram token", "https://api.telegram.org/bot{}/getMe", f"{digits(9)}:{some(35)}"),
        ("authorization", 'curl -H "Authorization: Bearer {}" https://api.invalid', some(40)),
        ("authorization", "> Authorization: Basic {}", some(26) + "=="),
        ("authorization", '{"Authorization": "token {}"}', some(40, _HEX)),
        ("cookie", "Cookie: theme=dark; sessionid={}; lang=en", some(32)),
        ("url password", "DATABASE_URL=postgres://app:{}@db.invalid:5432/app", password()),
        ("password", "curl -s -u deploy:{} https://ci.invalid", password()),
        ("password", "./migrate --password {} --verbose", password()),
        ("password", "mysql -u root -p{} shop", password()),
        ("password", "DB_PASSWORD={}", password()),
        ("password", "  password: {}", password()),
        ("password", 'password = "{}"', f"{password()} #{some(4)}, {some(4)}!"),
        ("token", "./deploy --token={} --force", some(32)),
        ("token", "GET /items?access_token={}&page=2", some(32)),
        ("api key", '{"apiKey": "{}", "region": "eu"}', some(32, _HEX)),
        ("secret", 'clientSecret := "{}"', some(40)),
    ]
    pem = "\n".join(private_key(seed))
    return [
        *((kind, dice.choice(sayings).format(key), key) for kind, key in keys),
        *((kind, line.replace("{}", value), value) for kind, line, value in placed),
        ("private key", f"$ cat deploy.pem\n{pem}\n$ ls", pem),
    ]


def made_up(seed: int = 0) -> list[tuple[str, str]]:
    """Text as an agent would print it, and the part of it that must never be seen.

    That part reads the same when JSON-escaped, so for a private key it is one line.
    """
    return [
        (line, secret.split("\n")[1] if "\n" in secret else secret)
        for _, line, secret in by_kind(seed)
    ]
