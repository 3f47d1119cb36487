import pickle
import random
import re
import string

import pytest

from spanwatch import BadRecord, Model, SpanwatchError
from spanwatch.masking import Masker

KEY = "0123456789abcdef"
RANDOM_KEY = "".join(random.Random(0).choices(string.ascii_letters + string.digits, k=40))

VALUES = {
    "email": [
        *("greg.lee@example.com", "GREG_LEE+news@mail.example.co.uk", "o’neil@example.ie", "анна@пример.рф"),
        *("greg [at] example [dot] com", "greg dot lee at example dot com", "greg(at)example.com"),
        *("greg @ gmail.com", "greg@gmail,com", "greg.lee%40example.com", r"greg\u0040example.com"),
        *("greg&#64;example.com", "gr\u200beg@example.com", '"greg lee"@example.com', "r&d@example.com"),
        *("list-1+greg=example.com@example.org", "SRS0=a1=TT=example.com=greg@example.org"),
    ],
    "phone": [
        *("+1 (202) 555-0143", "202.555.0143", "2025550143", "1-202-555-0143 ext. 12", "555-0143"),
        *(
            "+44 (0)20 7946 0958",
            "07700 900123",
            "07700900123",
            "0044 20 7946 0958",
            "+49 (0) 30 / 23125-123",
            "030/23125 123",
        ),
        *("01 99 00 12 34", "01.99.00.12.34", "612 34 56 78", "(11) 91234-5678", "8 (912) 345-67-89"),
        *(
            "98765 43210",
            "13800138000",
            "０９０－１２３４－５６７８",
            "٠١٠٠١٢٣٤٥٦٧",
            "%2B12025550143",
            "9123 4567",
            "+290 2345",
        ),
        *("+1\u00a0202\u2011555\u20110143", "two oh two five five five oh one four three"),
    ],
    "card": [
        *("4111111111111111", "4111 1111 1111 1111", "5555-5555-5555-4444", "3782 822463 10005"),
        *("4111 1111 1111 1112", "4111  1111  1111  1111", "4111\n1111\n1111\n1111"),
    ],
    "iban": ["DE89370400440532013000", "gb82 west 1234 5698 7654 32", "DE88 3704 0044 0532 0130 00"],
    "national_id": ["078-05-1120", "QQ 12 34 56 C", "123.456.789-09", "12345678Z", "RSSMRA85T10A562S"],
    "ip": ["203.0.113.9", "2001:db8::8a2e:370:7334"],
    "mac": ["00:1a:2b:3c:4d:5e"],
    "secret": ["eyJhbGciOiJub25lIn0.eyJhIjoxfQ.c2ln", "AKIA" + "A1" * 8, RANDOM_KEY],
}
CUED = {
    "Name: Kate O'Brien\r\nAddress: 12 Oak St, Leeds\r\nHelp": "Name: <name>\r\nAddress: <address>\r\nHelp",
    "Hi\nName: Émile Roux\nAddress: Hauptstr. 5": "Hi\nName: <name>\nAddress: <address>",
    "Name: web-1\nAddress: 10.0.0.1#53": "Name: web-1\nAddress: <ip>#53",
    "login: greg / pw: hunter22": "login: greg / pw: <secret>",
    "user greg, pass: Hunter22": "user greg, pass: <secret>",
    "db/10.0.0.1:5432 Chrome/124.0.0.0 10.0.0.2": "db/<ip>:5432 Chrome/124.0.0.0 <ip>",
    "about my order 0171-1234567": "about my order <phone>",
    "order #112-3456789 0171 1234567": "order #112-3456789 <phone>",
    "to de89370400440532013000": "to <iban>",
    "DB_PASSWORD=hunter2 user=app": "DB_PASSWORD=<secret> user=app",
    '{"accessToken": "a b", "n": 1}': '{"accessToken": "<secret>", "n": 1}',
    r"{\"password\":\"a b\",\"n\":1}": r"{\"password\":\"<secret>\",\"n\":1}",
    "GET /a?api_key=abc&page=2": "GET /a?api_key=<secret>&page=2",
    "my password is sunshine": "my password is <secret>",
    "mysql --password s3cret -h db": "mysql --password <secret> -h db",
    "Пароль: солнце": "Пароль: <secret>",
    "redis://app:p@ss@cache:6379/0": "redis://<secret>@cache:6379/0",
    "Authorization: Basic YTpi": "Authorization: <secret>",
    "-----BEGIN PRIVATE KEY-----\nab\ncd\n-----END": "-----BEGIN PRIVATE KEY-----\n<secret>\n-----END",
    "amqp://app:a/b@c@queue:5672/0": "amqp://<secret>@queue:5672/0",
    "user[password]=a&password_confirmation=b": "user[password]=<secret>&password_confirmation=<secret>",
    "password2=sun DB_PASS: moon": "password2=<secret> DB_PASS: <secret>",
    "**Password:** sun, <b>Token</b>: moon": "**Password:** <secret>, <b>Token</b>: <secret>",
    "Password:\n  sunshine\nThanks": "Password:\n  <secret>\nThanks",
    "password: “sun shine” token=`a b`": "password: “<secret>” token=`<secret>`",
    '<input name="password" value="sun">': '<input name="password" value="<secret>">',
    "app --token sun --password moon -v": "app --token <secret> --password <secret> -v",
    "mysql -uroot -psun db; sshpass -p moon ssh": "mysql -uroot -p<secret> db; sshpass -p <secret> ssh",
    "CVV 123, PIN is 0000": "CVV <secret>, PIN is <secret>",
    "call me back on 5550143": "call me back on <phone>",
    "curl -s -u app:hunter2 example.com": "curl -s -u <secret> example.com",
    "<password>a b</password>": "<password><secret></password>",
    "my email is greg at example.com": "my email is <email>",
    "paid 4111111111111111USD at202-555-0143": "paid <card> <phone>",
    "2024-03-09 202 555 0143": "2024-03-09 <phone>",
    r'[["Cookie","a=\"1"]]': '[["Cookie","<secret>"]]',
    "(b'x-api-key', b'k3y')": "(b'x-api-key', b'<secret>')",
    "from203.0.113.9port22 to10.0.0.12.": "from<ip>port22 to<ip>.",
    "via2001:db8::7334 hw00:1a:22:33:44:55up": "via<ip> hw<mac>up",
    "toDE89370400440532013000thanks": "to<iban>thanks",
    "KontoAT61 1904 3002 3457 3201 bitte": "Konto<iban> bitte",
    "gb82 west 1234 5698 7654 32thanks": "<iban>thanks",
    "Tel5550143": "Tel<phone>",
    "我的电话是55501430谢谢": "我的电话是<phone>谢谢",
    "SSN: 078051120": "SSN: <national_id>",
    "passport no. X1234567": "passport no. <national_id>",
    "account number 12345678": "account number <account>",
    "born on 3 May 1980": "born on <birth_date>",
    "first_name=Anne Marie last_name=Lee": "first_name=<name> last_name=<name>",
    "shipping address: 12 Oak St, Springfield": "shipping address: <address>",
    r"a\n4111111111111111\nb": r"a\n<card>\nb",
    "https://example.com/u/greg@example.com?ip=203.0.113.9": "https://example.com/u/<email>?ip=<ip>",
    "2 4111 1111 1111 1111 123": "<card>",
    "(10.0.0.1-50), 1.2.3.4-9, sent version to 10.0.0.1": "(<ip>-50), <ip>-9, sent version to <ip>",
    "version 1.2.3.123 from 2:8.8.8.8, (8.8.4.4)": "version <ip> from 2:<ip>, (<ip>)",
    "1:1.2.3.4-5.6.7.8": "1:<ip>-<ip>",
    "credential: sunshine for staging": "credential: <secret> for staging",
    "signing-key: added2 token: moon the end": "signing-key: <secret> token: <secret> the end",
    '[["password","swordfish"]]': '[["password","<secret>"]]',
    "[('password', 'swordfish'), ('user', 'ann')]": "[('password', '<secret>'), ('user', 'ann')]",
    "pwd=sunshine, then SUNSHINE again": "pwd=<secret>, then <secret> again",
}
HARMLESS = [
    "max=2147483647, product name: Blue Tent",
    "Mozilla/5.0 (KHTML, like Gecko) Chrome/124.0.0.0 Safari/537.36 Edg/124.0.0.0 OPR/109.0.0.0",
    "trace cd274cc344f66803c081a10c28c3a1fc fixes CVE-2019-18218 in the first pass: 20 files",
    "order #112-3456789-1234567, invoice 2025-004512, tracking number 9400 1000 0000 0000 0000 00",
    "2024-03-09 14:05:59,120 INFO served 1024 bytes in 0.2727931 s at 1709993159",
    "order 5550143210 of 09/03/2024 costs $1,299.00, version 6.1.7601.17514",
    "request 123e4567-e89b-12d3-a456-426614174000 at 0x7ffe12345678",
    "org.example.AbstractSingletonProxyFactoryBean2 failed in 1998-2004",
    "my password is wrong, and my phone is broken; password=null",
    '[09/Mar/2024:14:05:59 +0100] "GET / HTTP/1.1" 200 1234567',
    "240309 140559 35 INFO task_202403091405 ran at 2024-03-09-14.05.59.123456, see pp. 4228-4233",
    "https://example.com:8080/@home asked for a password:\nnone was given",
    "v10.2.0.1 and 4.12.0.1rc2 of jdk1.8.0.25 call Face::add::bad for ('password', 'email')",
    "libfoo (1.2.3.4-1) needs vim (>= 2:8.2.3995-1), bar (<< 0.1.2.0-3) and Standards-Version: 4.6.1.0",
    "upgrade libfoo:amd64 1.2.3.4-1 1.2.3.4-2+deb12u1 and vim 2:8.2.3995-1ubuntu2.15",
    "* credential: sanitize the prompt\n* signing-key: Added key from upstream\n* signing-key: Updated.",
    "thanks @united, meet me at example.com at 10",
]


@pytest.fixture(scope="module")
def names():
    model = Model()
    for name in ["Anne", "Marie", "Greg", "Li", "Omar"] * 5:
        for city in ("Oslo", "Lima"):
            end = 5 + len(name)
            model.learn(f"Dear {name} in {city}", [(5, end, "person"), (end + 4, end + 8, "city")])
    return model


@pytest.mark.parametrize("label", VALUES)
def test_a_value_is_masked_whole_wherever_it_stands(label):
    for around in ("{}", "it is {}.", "x=[{}], y", "see ({})", "'{}' 😀", "請用 {}。"):
        texts = [around.format(value) for value in VALUES[label]]
        assert dict(zip(texts, Masker().mask_batch(texts), strict=True)) == dict.fromkeys(
            texts, around.format(f"<{label}>")
        )


def test_a_cue_reveals_the_value_after_it():
    assert dict(zip(CUED, Masker().mask_batch(list(CUED)), strict=True)) == CUED


def test_ordinary_text_is_left_alone():
    assert Masker().mask_batch(HARMLESS) == HARMLESS


def test_no_part_of_a_value_is_left_when_values_are_neighbors():
    rng, values = random.Random(0), [value for values in VALUES.values() for value in values]
    texts = [rng.choice([", ", "; ", " and ", "\t", "|"]).join(rng.sample(values, 3)) for _ in range(500)]
    for text, masked in zip(texts, Masker().mask_batch(texts), strict=True):
        assert not re.search(r"\w", re.sub(r"<\w+>| and ", "", masked)), text


@pytest.mark.parametrize("key", [None, KEY])
def test_masking_twice_changes_nothing(key):
    once = Masker(key=key).mask_batch([*CUED, *(value for values in VALUES.values() for value in values)])
    assert Masker(key=key).mask_batch(once) == once


def test_equal_values_get_equal_pseudonyms_however_they_are_written():
    same = [
        ("Greg@Example.com", "greg%40example.com"),
        ("4111 1111 1111 1111", "4111111111111111"),
        ("+44 (0)20 7946 0958", "00442079460958"),
        ("anne@example.com", "anne@example.com"),
    ]
    masked = [set(Masker(key=KEY).mask_batch(spellings)) for spellings in same]
    assert [len(each) for each in masked] == [1] * 4
    assert len(set.union(*masked)) == 4
    assert Masker(key=KEY + "x").mask("anne@example.com") not in masked[-1]


def test_pseudonyms_are_the_same_in_every_process_and_release():
    assert pickle.loads(pickle.dumps(Masker(key=KEY))).mask("greg@example.com") == "<email_xeeievqvrdvx>"


def test_a_models_labels_are_masked_as_whole_words_and_wherever_they_repeat(names):
    assert Masker(names).mask("Dear Greg in Oslo") == "Dear <person> in <city>"
    assert Masker(names, unmasked=["city"]).mask("Dear Greg in Oslo") == "Dear <person> in Oslo"
    masked = Masker(names).mask_batch(["Dear Anne-Marie in Oslo", "Dear Greg.lee@example.com in Oslo"])
    assert not re.search("anne|marie|greg|lee|example", " ".join(masked), re.IGNORECASE)


def test_an_unmasked_label_is_not_masked_as_something_else():
    text = "203.0.113.9 paid with 4111 1111 1111 1111"
    assert Masker(unmasked=["ip", "card"]).mask(text) == text


def test_spans_locate_the_placeholders():
    (masked,) = Masker().mask_with_spans(["😀 a@example.com or 202-555-0143"])
    assert [(masked.text[span.start : span.end], span.text) for span in masked.spans] == [
        ("<email>", "<email>"),
        ("<phone>", "<phone>"),
    ]
    assert masked.replaced == [(2, 15), (19, 31)]


def test_bad_arguments_are_refused_without_being_quoted():
    with pytest.raises(SpanwatchError, match="at least 16 bytes") as refusal:
        Masker(key="tiny")
    assert "tiny" not in str(refusal.value)
    with pytest.raises(SpanwatchError, match="at least 16 bytes"):
        Masker(key="")
    with pytest.raises(SpanwatchError, match="nothing is masked as 'emails'"):
        Masker(unmasked=["emails"])
    with pytest.raises(BadRecord, match="text 1: expected a text"):
        Masker().mask_batch(["a", None])


@pytest.mark.timeout(120)  # Quadratic time would take far longer.
@pytest.mark.parametrize(
    "piece",
    [
        "password=",
        'pwd="',
        "pwd='a ",
        "1 ",
        "1.",
        "a@",
        "a at ",
        "%41",
        "\\",
        "a://a:",
        "tel ",
        "密码",
        "aB3",
        "pwd','",
        "ab12 ",
    ],
)
def test_time_is_linear(piece):
    assert Masker().mask(piece * (200_000 // len(piece)) + "\n\na@example.com").endswith("<email>")
