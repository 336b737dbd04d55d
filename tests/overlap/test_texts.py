"""Finding copies of texts, and not mistaking a template for one."""

import random
import textwrap

import pytest

from tests.overlap.builders import SYSTEM, questions, searched, sentences, write

TEST, OTHERS = questions(200, 1), questions(400, 2)


def chat(item):
    turns = {"system": SYSTEM, "user": item["question"], "assistant": item["answer"]}
    return {"messages": [{"role": role, "content": text} for role, text in turns.items()]}


def prompt(item):
    return {"text": f"{SYSTEM}\nQuestion: {item['question']}\nAnswer: {item['answer']}"}


@pytest.mark.parametrize("shape", [dict, chat, prompt])
@pytest.mark.parametrize(("copies", "verdict"), [(0, "pass"), (40, "fail")])
def test_every_copy_is_found_and_nothing_else(tmp_path, shape, copies, verdict):
    train, test = [*map(shape, OTHERS + TEST[:copies])], [*map(shape, TEST)]
    record, given = searched(tmp_path, train, test)
    assert (record.seen, record.clean, given) == (copies, 200 - copies, verdict)


@pytest.mark.parametrize(
    "disguise",
    [
        lambda item: item["question"],
        lambda item: item["question"].upper().replace(" ", " \u00a0\t"),
        lambda item: textwrap.fill(f"As was asked before, “{item['question']}” and so on", 30),
    ],
)
def test_a_question_is_found_without_its_answer_in_any_layout(tmp_path, disguise):
    train = write(tmp_path / "train.txt", [*map(disguise, OTHERS + TEST[:40])])
    assert searched(tmp_path, train, [*map(chat, TEST)])[0].seen == 40


def test_a_long_text_is_found_with_a_word_changed(tmp_path):
    test = sentences(50, 3, (40, 60))
    train = [" ".join([*text.split()[:20], "other", *text.split()[21:]]) for text in test]
    assert searched(tmp_path, train, test, ".txt")[0].seen == 50


def test_a_script_without_spaces(tmp_path):
    rng = random.Random(0)
    texts = ["".join(chr(0x4E00 + rng.randrange(500)) for _ in range(20)) for _ in range(200)]
    train = [f"他问：{text}。好" for text in texts[70:]]
    record, _ = searched(tmp_path, train, texts[:100], ".txt")
    assert (record.seen, record.clean) == (30, 70)


def test_a_form_filled_from_short_lists_matches_only_word_for_word(tmp_path):
    rng = random.Random(0)
    form = "{} has {} pens and buys {} more at the market in the square, then gives {} of them away"
    names = ["Ann", "Bo", "Cy", "Di"]
    texts = [form.format(rng.choice(names), *rng.sample(range(40), 3)) for _ in range(1500)]
    texts = list(dict.fromkeys(texts))
    assert searched(tmp_path, texts[280:], texts[:300], ".txt")[0].seen == 20


@pytest.mark.parametrize("template", ["{}", SYSTEM + " {}"])
def test_short_items_are_not_clean_and_their_copies_are_found(tmp_path, template):
    texts = [{"text": template.format(f"w{n} x{n} y{n} z{n}")} for n in range(200)]
    record, verdict = searched(tmp_path, texts[98:], texts[:100])
    assert (record.seen, record.too_short, verdict) == (2, 98, "inconclusive")
    assert searched(tmp_path, texts[100:], texts[:100], ngram=4)[1] == "pass"


def test_a_short_question_is_found_inside_other_text(tmp_path):
    test = [{"q": f"where does river r{n} end?", "a": "the sea"} for n in range(50)]
    train = [{"text": f"Q: {item['q']} A: {item['a']}"} for item in test[:9]]
    assert searched(tmp_path, train, test)[0].seen == 9


def test_a_test_set_that_repeats_one_item_is_no_template(tmp_path):
    assert searched(tmp_path, OTHERS + TEST[:1], TEST[:1] * 50 + TEST[1:51])[0].seen == 50


def test_text_cannot_be_cleared_against_token_ids(tmp_path):
    record, verdict = searched(tmp_path, [{"input_ids": [n, 5, 9]} for n in range(50)], TEST)
    assert (record.not_comparable, verdict) == (200, "inconclusive")


@pytest.mark.parametrize("copies", [0, 200])
def test_stock_replies_are_not_what_makes_an_item_seen(tmp_path, copies):
    chance, replies = random.Random(1), sentences(150, 7)
    train, test = (
        [item | {"answer": chance.choice(replies)} for item in items]
        for items in (OTHERS + TEST[:copies], TEST)
    )
    assert searched(tmp_path, train, test)[0].seen == copies


@pytest.mark.parametrize("ngram", [3, 4, 5])
@pytest.mark.parametrize("copies", [0, 40])
def test_one_shared_number_in_a_form_is_no_copy(tmp_path, ngram, copies):
    form = "Tom has {} apples and buys {} more at the market. How many apples does he have now?"
    pairs = random.Random(0).sample(range(10**6), 1000)
    items = [{"question": form.format(*divmod(pair, 1000))} for pair in pairs]
    record, _ = searched(tmp_path, items[200:] + items[:copies], items[:200], ngram=ngram)
    assert record.seen == copies
