from hashlib import sha256

from simgap._util.jsontext import digest_of_texts


def test_texts_have_one_digest_with_or_without_half_an_emoji():
    assert digest_of_texts(iter(["é", "a"])) == sha256(b"\xc3\xa9\0a").hexdigest()[:20]
    assert digest_of_texts(iter(["é", "\ud83d"])) == sha256(b"\xc3\xa9\0\xed\xa0\xbd").hexdigest()[:20]
