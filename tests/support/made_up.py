"""Made-up credentials, built from pieces so that no scanner takes this source for a leak."""

import random
import string

LETTERS_AND_DIGITS = string.ascii_letters + string.digits


def noise(length, seed=0, alphabet=LETTERS_AND_DIGITS):
    return "".join(random.Random(f"{length} {seed}").choices(alphabet, k=length))


def api_key(seed=0):
    return "sk-" + "proj-" + noise(56, seed)


def cloud_key_id(seed=0):
    return "AK" + "IA" + noise(16, seed, string.ascii_uppercase + "234567")


def password(seed=0):
    return f"{noise(11, seed)}7q4"


def key_lines(seed=0):
    return [*(noise(64, f"{seed} {line}") for line in range(4)), noise(22, seed) + "=="]


def private_key(seed=0):
    border = "-----{} RSA PRIVATE" + " KEY-----"
    return "\n".join([border.format("BEGIN"), *key_lines(seed), border.format("END")])
