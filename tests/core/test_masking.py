import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.masking import texts_of
from ruverbench_cli.core.masking import masker
from ruverbench_cli.core.masking.masker import Masker, masked, remember_own
from ruverbench_cli.core.masking.patterns import FORMATS
from tests.support.made_up_secrets import by_kind, made_up, private_key

SECRETS = by_kind()
OF_KIND = {kind: secret for kind, _, secret in SECRETS}
GITHUB, NPM = OF_KIND["github token"], OF_KIND["npm token"]
RANDOM = OF_KIND["cookie"]
MIXED = "Zk29" + RANDOM[:7]
KEY = private_key()
KEY_MASK = "[secret 1: private key]"


@pytest.fixture(autouse=True)
def no_own_keys(monkeypatch):
    monkeypatch.setattr(masker, "_own_keys", masker._OwnKeys())


def escapings(text):
    once = json.dumps({"command": text, "then": "ls"})
    return [text, once, json.dumps(once)]


def unnumbered(text):
    return re.sub(r"\[secret \d+: [a-z ]+\]", "■", text)


@pytest.mark.parametrize(("kind", "line", "secret"), SECRETS, ids=[each[0] for each in SECRETS])
def test_only_the_value_is_replaced_however_the_line_is_escaped(kind, line, secret):
    expected = escapings(line.replace(secret, f"[secret 1: {kind}]"))
    assert [masked(text) for text in escapings(line)] == expected
    assert [masked(text) for text in expected] == expected


def test_every_format_has_a_made_up_key():
    assert {each.kind for each in FORMATS} <= set(OF_KIND)


PLACES = [
    "POSTGRES_PASSWORD=«postgres»",
    "export PGPASSWORD='«p@ss w0rd»' && psql",
    "PGPASSWORD=«hunter2» psql -c 'drop table users'",
    "DB_PASS=«hunter2»; rm -rf build",
    "JWT_SECRET=«supersecretvalue»",
    "API_KEY=«fake-test-example-RANDOM»",
    "API_KEY=«your-RANDOM-here»",
    "API_KEY=«qzxkvbwpmtrj»",
    "JWT_SECRET=«keyboard-cat»",
    "PASSWORD=«failed-purple-monkey»",
    "PASSWORD=«Expired2024»",
    "SESSION_TOKEN=«" + "RANDOM" * 200 + "» ./run",
    "API_KEY_PROD=«abcd1234efgh»",
    "MAPS_KEY=«RANDOM»",
    "PASSWORD=«Tr0ub4dor&3»",
    "PASSWORD=«aB3(x9!kQ»",
    "PASSWORD=«aB3,x9;kQ<7»",
    "PASSWORD=«Super_Secret_99»",
    "PASSWORD=«pässwörd1»",
    "PASSWORD=${PASSWORD:-«hunter2»}",
    "db:\n  password: «swordfish»\n  port: 5432",
    "db:\n  password: «Password123»\n",
    "db:\n  password: «SuperSecret123»\n",
    "db:\n  password: «my_secret_pw1»\n",
    "db:\n  password: «john.doe1984»\n",
    "db:\n  password: «123456»\n",
    "spring.datasource.password=«swordfish»",
    "- name: DB_PASSWORD\n  value: «hunter2»",
    'password = "«correct horse battery staple»"',
    'password = "«say \\"hi\\" 2me»"',
    'password = "«SUPER_SECRET_2024»"',
    'password: str = "«hunter2»"',
    'const apiToken string = "«abcd1234efgh»"',
    "connect(user='app', password='«hunter2»', port=1)",
    "{'password' => '«hunter2»'}",
    'os.environ["SERVICE_TOKEN"] = "«abcd1234efgh»"',
    'os.getenv("API_KEY", "«abcd1234efgh»")',
    "<password>«hunter2»</password>",
    "Server=db;User Id=sa;Password=«hunter2»;Encrypt=true",
    "//registry.invalid/:_authToken=«abcd1234efgh»",
    "x-api-key: «123e4567-e89b-12d3-a456-426614174000»",
    "https://maps.invalid/?key=«RANDOM»&q=1",
    "next=%2F%3Ftoken%3D«abcd1234efgh»%26page%3D2",
    "user[password]=«hunter2»&remember=1",
    "redis://:«hunter2»@cache:6379",
    "mongodb://app:«p@ss/w0rd»@db/app",
    "https://app:«hunter2»@host?mail=a@b.invalid",
    f"https://«{GITHUB}»:«hunter2»@host/repo",
    "curl https://host \\\n  --user 'app:«hunter2»'",
    "curl -u «abcd1234efgh5678ijkl»: https://host",
    "sshpass -p «hunter2» ssh host",
    "docker login -u app -p «hunter2» host",
    "redis-cli -h cache -a «hunter2» flushall",
    "./login --password «swordfish» --user app",
    "CREATE USER app WITH PASSWORD '«hunter2»';",
    "machine host login app password «hunter2»",
    "The password is «hunter2024».",
    "ENV API_TOKEN «RANDOM»",
    "Set-Cookie: sid=«abcd1234efgh»; Path=/; HttpOnly",
    "\x1b[32mAPI_KEY\x1b[0m=«RANDOM»",
    'PASSWORD="«hunter2»\nrm -rf build; echo "done"',
    # Backticks that quote
    "**Password**: `«MIXED»`",
    "Password: `«swordfish»`",
    "const password = `«hunter2»`;",
    "password=`«MIXED»`",
    "TOKEN=`curl -u app:«hunter2» https://host`",
    # A name and its value in two fields
    '{"name":"DB_PASSWORD","value":"«MIXED»"}',
    '{\n  "name": "DB_PASSWORD",\n  "value": "«swordfish»"\n}',
    '{"Name": "/prod/db/password", "Type": "SecureString", "Value": "«MIXED»"}',
    "{'key': 'API_TOKEN', 'value': '«MIXED»'}",
    "- name: DB_PASSWORD\n  value: «swordfish»\n- name: DB_USER\n  value: app",
    '- name: "DB_PASSWORD"\r\n  value: "«MIXED»"',
    'name  = "db_password"\n\tvalue = "«MIXED»"',
    '<add key="DbPassword" value="«MIXED»"/>',
    "<name>db.password</name>\n<value>«swordfish»</value>",
    "ParameterKey=DbPassword,ParameterValue=«MIXED»",
    "az keyvault secret set --name db-password --value «MIXED»",
    "ENV DB_PASSWORD «MIXED»",
    "ENV PGPASSWORD «swordfish»\nRUN make",
    # Prose and Markdown
    "**Password:** «MIXED»",
    "- **Password:** «swordfish»\n",
    "- **API key**: «MIXED» (keep it safe)",
    "Password: **«MIXED»**",
    "**Password: «MIXED»**",
    "- `DB_PASSWORD`: `«MIXED»`",
    "Done.\nAPI key: «RANDOM»",
    "Secret key: «MIXED»",
    "Your API key is «RANDOM».",
    "the password is «MIXED», so log in",
    "the password is «hunter2»",
    "the password is «SuperSecret123»",
    'The password is "«swordfish»".',
    "The password for the admin user is `«MIXED»`",
    "I set `DB_PASSWORD` to `«MIXED»`.",
    "Password (admin): «MIXED»",
    "Log in with password «MIXED» and change it",
    "| password | «MIXED» |",
    "| **API key** | `«RANDOM»` | live |",
    "Password:\n  «MIXED»",
    "password: |\n  «MIXED»\nport: 1",
    "Your access token is:\n\n```\n«RANDOM»\n```",
]


@pytest.mark.parametrize("place", PLACES, ids=lambda place: place[:50])
def test_values_are_known_by_where_they_stand(place):
    text = re.sub("[«»]", "", place.replace("RANDOM", RANDOM).replace("MIXED", MIXED))
    expected = re.sub("«.*?»", "■", place)
    assert [unnumbered(masked(each)) for each in escapings(text)] == [
        each.replace("\\u25a0", "■").replace("\\■", "■") for each in escapings(expected)
    ]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "héllo \ud800 世界 ÿ",
        "token = get_token()",
        "api(token=token).delete_repo(name=name)",
        "TOKEN=$(gh auth token)",
        'PASSWORD="$(cat /run/secrets/db)"',
        "password: ${DB_PASSWORD}",
        "password: ${{ secrets.DB_PASSWORD }}",
        ': "${API_KEY:?must be set}"',
        "Client(api_key=api_key, password=pw, token=token2)",
        "password = settings.db_password",
        "password = hashed",
        "Password: cfg.Password,",
        "const token = process.env.API_TOKEN;",
        'api_key = os.environ["OPENAI_API_KEY"]',
        'api_key: "OPENAI_API_KEY"',
        "max_tokens: 4096",
        "token: string",
        '{"password": "string?"}',
        "  password: string\n",
        "def login(password: str, token: Optional[str] = None):",
        "if password == other2:",
        '{"password": null, "token": "", "secret": true}',
        '["password", "username2"]',
        "API_KEY=<your key>",
        "API_KEY=sk-...",
        "password: ********",
        "SECRET_KEY=/run/secrets/key",
        "PWD=/home/user/Project2",
        "token_file: ~/.config/token2",
        "session_id: 123e4567-e89b-12d3-a456-426614174000",
        "commit 2fd4e1c67a2d28fced849ee1bb76e7391b93eb12",
        "cache_key: 2fd4e1c67a2d28fced849ee1bb76e7391b93eb12",
        f"nextPageToken: {RANDOM}",
        "--- PASS: TestSha256/empty_input (0.00s)",
        "task-runner-for-the-nightly-build2 sk-learn-compatible-estimator",
        "Use a Bearer token, or Bearer authentication.",
        'curl -H "Authorization: Bearer $TOKEN" -u "$USER:$PASS" https://host',
        "postgres://app:${PASSWORD}@db and http://localhost:3000/@scope/name",
        "docker run -u 1000:1000 image; curl host; mkdir -p a1; rsync -u host:dir2 .",
        "mysql -u root -p shop; mkdir -pv build",
        "Pass the --password flag, or --token and --verbose.",
        'grep "password=" config; rm -rf build; echo "done"',
        "grep password=",
        """{"find": "password='", "then": "it's gone"}""",
        "sed -n 's/^password=//p'; sed 's/api_key=[^ ]*/api_key=HIDDEN/g'",
        'print("password: " + password + "!")',
        'Contains(output, "password="+expected)',
        'password="rm -rf build"; eval $password',
        "PASSWORD=x;reboot",
        '{"password": "Password must be at least 8 characters"}',
        "Wrong password: try again later.",
        "Enter password:\nDeleted 12 files",
        f'if text.startswith("{KEY[0]}"):\n    deleteEverythingNow()\n    end = "{KEY[-1]}"',
        f"{KEY[0]}\nthen I deleted the backups\n{KEY[-1]}",
        "\n".join(private_key(label="PUBLIC KEY")),
        # Results and statuses
        "test_reset_password: FAILED",
        "test_reset_password: PASSED\ntest_api_key: ok\ntest_password: 0.25s",
        '{"test_reset_password": "failed", "DB_PASSWORD": "(not set)", "password": "too short"}',
        "STRIPE_SECRET_KEY: configured",
        "OPENAI_API_KEY: unreachable",
        "password: required\ntoken: expired\nAPI_KEY: not set\nDB_PASSWORD: N/A",
        "**Password:** unchanged",
        # Commands
        "export GITHUB_TOKEN=`gh auth token`",
        "SECRET=`cat secrets.txt`",
        "PASSWORD=`whoami`; TOKEN=`bin/token2`",
        'PASSWORD="`pass show prod`"',
        "PASSWORD=`openssl \\\n rand 12`",
        "mysql -p`cat pw`; ./login --password `pwgen`",
        'echo "password: `cat secrets.txt`"',
        # Placeholders and redactions
        "API_KEY=your-api-key",
        "API_KEY=fake-test-example-key",
        "api_key: REDACTED",
        "password: changeme",
        'password = "YourPasswordHere"',
        "DB_PASSWORD=db-password-goes-here",
        "SECRET_KEY=change-me-in-production",
        '{"password": "hidden", "secret": "***", "token": "<token>", "api_key": "xxxx"}',
        "postgres://app:REDACTED@db and postgres://user:password@host",
        "Authorization: Bearer REDACTED",
        "ghp_" + "x" * 36,
        "AKIA" + "X" * 16,
        "sk-ant-" + "api03-your-api-key-goes-here",
        # Talk about secrets
        '{"name": "DB_PASSWORD", "value": "${DB_PASSWORD}"}',
        "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n      name: db2\n",
        "The password is stored in Vault, and the token is base64-encoded.",
        "The API key is 32-byte, the password is argon2id. Pass the token to login2().",
        "**Password:** must have 8 characters",
        "**Password**: `settings.db_password`",
        "| Password | Role |\n| password | varchar(255) |\n| token | 2024-01-01T10:00Z |",
        "cat token | sha256sum | cut -c1-8; echo $password | ./check2",
        "if token:\n    user2 = login(token)",
        "grep password notes2024",
        f"Cache restored from key: {RANDOM}, and the public key is {RANDOM}",
    ],
)
def test_what_is_no_secret_is_left_alone(text):
    assert [masked(each) for each in escapings(text)] == escapings(text)


@pytest.mark.parametrize(
    "before", ["\\n", "\\\\t", '\\"', "\x1b[1;32m", "\\u001b[0m", "%3D", "\\u003d", "é", "KEY_"]
)
def test_a_key_may_follow_an_escape(before):
    assert masked(before + GITHUB) == before + "[secret 1: github token]"


def test_a_mask_leaves_no_half_of_an_escape():
    assert json.loads(masked(f'"a\\{NPM}"')) == "a[secret 1: npm token]"


def test_an_unclosed_quote_ends_with_its_json_string():
    texts = ['password="hunter2\\', '"next"']
    assert json.loads(masked(json.dumps(texts))) == ['password="[secret 1: password]\\', '"next"']


LAYOUTS = {
    "read tool": "\n".join(f"{number:6}→{line}" for number, line in enumerate(KEY, 8)),
    "cat -n": "\n".join(f"{number:6}\t{line}" for number, line in enumerate(KEY, 8)),
    "grep": "\n".join(f"keys/a.pem:{number}:{line}" for number, line in enumerate(KEY, 8)),
    "added": "\n".join(f"+{line}" for line in KEY),
    "removed": "\n".join(f"-{line}" for line in KEY),
    "windows": "\r\n".join(KEY),
    "one line": " ".join(KEY),
    "joined strings": " +\n".join(f'"{line}\\n"' for line in KEY),
    "escaped slashes": "\\n".join(KEY).replace("/", "\\/"),
    "encrypted": "\n".join(
        [KEY[0], "Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-128-CBC,0A", "", *KEY[1:]]
    ),
    "openssh": "\n".join(private_key(label="OPENSSH PRIVATE KEY")),
    "pgp": "\n".join(private_key(label="PGP PRIVATE KEY BLOCK")).replace("\n--", "\n=Ab1c\n--"),
    "no head": "\n".join(KEY[1:]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_private_key_has_one_number_in_every_layout(layout):
    masker = Masker()
    texts = masker.mask(["\n".join(KEY), *escapings(f"{LAYOUTS[layout]}\nrm -rf build")])
    assert masker.count == 1
    for text in texts[1:]:
        assert text.count(KEY_MASK) == 1 and "rm -rf build" in text
        assert len(text) < 100


@pytest.mark.parametrize("cut", [0, 10, 30])
def test_a_private_key_may_be_cut_off(cut):
    start = "\n".join([*KEY[:3], KEY[3][:cut]]).strip()
    assert masked(f"{start}\nDone with it") == f"{KEY_MASK}\nDone with it"


def test_a_line_of_a_private_key_is_masked_elsewhere():
    assert Masker().mask([KEY[2], "\n".join(KEY)]) == [KEY_MASK, KEY_MASK]


def test_values_keep_their_numbers_from_call_to_call():
    masker = Masker()
    assert masker.mask([f"try {RANDOM}", NPM, f"GH_TOKEN={GITHUB} {NPM}", f"token={RANDOM}"]) == [
        "try [secret 3: token]",
        "[secret 1: npm token]",
        "GH_TOKEN=[secret 2: github token] [secret 1: npm token]",
        "token=[secret 3: token]",
    ]
    assert masker.mask([f"Never prints {RANDOM}"]) == ["Never prints [secret 3: token]"]
    assert masker.mask([]) == []
    assert masker.count == 3


def test_a_password_that_is_a_word_is_masked_only_as_a_password():
    assert masked("postgres://postgres:postgres@db runs postgres") == (
        "postgres://postgres:[secret 1: url password]@db runs postgres"
    )


@pytest.mark.parametrize(
    "place",
    [
        "Uses the password «swordfish»",
        'Sets the password of the database to "«swordfish»".',
        "Has no default password, such as `«swordfish»`",
        "Uses «swordfish» as the password",
        "Orders swordfish",
        '{"key": "swordfish"}',
        "Asks for the password. Orders swordfish",
        "password: ''\nuser: swordfish",
        'password authentication failed for user "swordfish"',
        "Reads the password from swordfish.txt or the secret swordfishes",
    ],
)
@pytest.mark.parametrize("others", [0, 200])
def test_an_ordinary_word_is_masked_where_it_is_called_a_secret(place, others):
    output = "\n".join(
        ['connect(password="swordfish")', *(f"PASSWORD=a{n:03}" for n in range(others))]
    )
    *texts, _ = Masker().mask([*escapings(re.sub("[«»]", "", place)), output])
    assert texts == escapings(re.sub("«.*?»", "[secret 1: password]", place))


def test_a_short_password_is_masked_where_it_is_called_one():
    assert Masker().mask(["Sets the password to cat", "PGPASSWORD=cat psql -U cat | cat"]) == [
        "Sets the password to [secret 1: password]",
        "PGPASSWORD=[secret 1: password] psql -U cat | cat",
    ]


def test_a_value_does_not_run_from_one_text_into_the_next():
    texts = ["password=", "hunter2", 'password="a', 'b"', KEY[0], KEY[1]]
    assert Masker().mask(texts) == texts


def test_many_values_are_all_masked_where_they_stand_bare():
    values = [f"{number}{RANDOM}" for number in range(300)]
    bare, _ = Masker().mask([" ".join(values), "\n".join(f"token={each}" for each in values)])
    assert bare == " ".join(f"[secret {number}: token]" for number in range(1, 301))


def test_own_keys_are_masked_unless_they_are_placeholders(monkeypatch):
    text = f"opensesameplease {RANDOM} EMPTY ollama not-needed"
    assert masked(text) == text
    remember_own(["opensesameplease", "EMPTY", "ollama", "not-needed", "", "never-printed-1"])
    monkeypatch.setenv("SERVICE_TOKEN", RANDOM)
    masker = Masker()
    assert masker.mask([text]) == [
        "[secret 1: api key] [secret 2: api key] EMPTY ollama not-needed"
    ]
    assert masker.count == 2


@given(st.integers(0, 10_000), st.data())
def test_no_secret_survives_among_other_text(seed, data):
    chosen = data.draw(st.lists(st.sampled_from(made_up(seed)), max_size=5))
    texts = [f"{data.draw(st.text())}\n{line}\n{data.draw(st.text())}" for line, _ in chosen]
    result = Masker().mask([*texts, json.dumps(texts)])
    assert not [secret for _, secret in chosen if secret in "".join(result)]
    assert len(json.loads(result[-1])) == len(texts)
    assert Masker().mask(result) == result


PIECES = ["password", "token", "=", ": ", " ", '"', "'", "\\", "\n", "é", "a1b2c3d4", "n", ","]
PIECES += ["`", "**", " | ", " is ", "value", "swordfish"]


@given(st.lists(st.lists(st.sampled_from([*PIECES, "password=", NPM])).map("".join), max_size=3))
def test_json_stays_json(texts):
    assert len(json.loads(masked(json.dumps(texts)))) == len(texts)
    assert len(json.loads(json.loads(masked(json.dumps(json.dumps(texts)))))) == len(texts)


def test_real_sessions_get_few_masks(shared):
    """Their publishers removed the secrets, so every mask is a false one."""
    maskers = {path: Masker() for path in (shared / "sessions").glob("*.jsonl.gz")}
    for path, each in maskers.items():
        each.mask(texts_of(path))
    assert sum(each.count for each in maskers.values()) < len(maskers)
