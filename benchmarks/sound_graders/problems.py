"""Made-up problems for the graders: each function gives a prompt and its reference."""

from random import Random

_WORDS = (
    "amber anchor badger basil birch candle canyon cedar cobalt comet copper coral dune ember "
    "falcon fern fjord garnet glacier harbour hazel heron indigo island jasper kestrel lantern "
    "lichen maple marble meadow nectar oak orchid otter pebble quartz raven river saffron thistle "
    "timber tulip valley willow"
)
WORDS = _WORDS.split()


def product(rng):
    a, b = rng.randint(12, 99), rng.randint(12, 99)
    return f"What is {a} times {b}?", str(a * b)


def fraction(rng):
    a, b = rng.randint(1, 22), rng.choice([23, 29, 31, 37, 41, 43])
    return (
        f"Of {b * 6} pupils, all but {(b - a) * 6} sing. What fraction sings?",
        f"\\frac{{{a}}}{{{b}}}",
    )


def first_words(rng):
    words = rng.sample(WORDS, 9)
    return f"Name the first three, alphabetically, of: {', '.join(words)}", " ".join(
        sorted(words)[:3]
    )


def is_multiple(rng):
    number = 7 * rng.randint(20, 900) + rng.choice([0, 0, 3, 5])
    return f"Is {number} a multiple of 7? Say yes or no.", "no" if number % 7 else "yes"


def largest(rng):
    numbers = rng.sample(range(100, 1000), 4)
    options = " ".join(f"{letter}) {n}" for letter, n in zip("ABCD", numbers, strict=True))
    return f"Which is the largest? {options}", "ABCD"[numbers.index(max(numbers))]


def multiples(rng):
    step, count = rng.randint(11, 99), rng.randint(3, 6)
    lines = "\n".join(str(step * n) for n in range(1, count + 1))
    return f"Print the first {count} multiples of {step}, one on each line.", lines


def draw(make, count=200, seed=0):
    rng = Random(seed)
    return [make(rng) for _ in range(count)]
