"""Each expected value is what .NET, Node or picomatch gives."""

import pytest

from aitest_engine.loaders.eval_files import patterns
from aitest_engine.loaders.eval_files.patterns import Pattern, Undecided

# A pattern, a text, and whether it is found by skill-validator and by Vally.
EXPRESSIONS = [
    ("paid", "PAID", True, False),
    ("(?i)é", "É", True, True),
    ("paid$", "paid\n", True, False),
    ("(?m)^paid$", "a\r\npaid\r\nb", False, True),
    ("a.b", "a\rb", True, False),
    ("(?s)a.b", "a\nb", True, True),
    (r"^\w+$", "café", True, False),
    (r"caf\b", "café", False, True),
    (r"\d", "٣", True, False),
    (r"\Apaid\z", "paid", True, False),
    (r"paid\Z", "paid\n", True, False),
    (r"^\p{L}$", "é", True, False),
    (r"^[\w-.]+$", "a-b.c", True, True),
    (r"(?i)[\W]", "ks", False, False),
    (r"(?<q>['x]).*\k<q>", "'a'", True, True),
    (r"(?<=a+)b", "aab", True, True),
    ("a{,2}b", "b", False, False),
    ("-bl:{e}", "other", False, False),
    ("^[[:alpha:]]$", "b", False, False),
    ("^[a-z-[aeiou]]$", "b", True, False),
    ("^[a-z-[aeiou]]$", "e", False, False),
    (r"\ud83d\udce6", "📦", True, True),
    ("^..$", "📦", True, True),
]
GLOBS = [
    ("*.txt", "a.txt", True, True),
    ("*.txt", "d/a.txt", False, False),
    ("*.txt", "A.TXT", True, False),
    ("./**/*.txt", ".d/e/.a.txt", True, True),
    ("**/a.txt", "a.txt", True, True),
    ("**.txt", "d/a.txt", True, True),
    ("d/**", "d/e/a", True, True),
    ("d/", "d/a", True, False),
    ("d\\a.txt", "d/a.txt", True, False),
    ("*.*", "Makefile", True, False),
    ("?.txt", "a.txt", False, True),
    ("*.{md,txt}", "a.txt", False, True),
    ("(a|b).txt", "a.txt", False, True),
    ("!*.md", "a.txt", False, True),
    ("app/[id].ts", "app/[id].ts", True, True),
]


@pytest.mark.parametrize(("table", "kind"), [(EXPRESSIONS, ""), (GLOBS, " glob")])
def test_each_dialect_keeps_its_meaning(table, kind):
    found = [
        (source, text, *(Pattern(source, d + kind).is_in(text) for d in (".NET", "JavaScript")))
        for source, text, *_ in table
    ]
    assert found == table


def test_javascript_has_a_class_of_everything():
    assert Pattern("a[^]b", "JavaScript").is_in("a\nb")


def test_a_slow_pattern_is_given_up(monkeypatch):
    monkeypatch.setattr(patterns, "PATIENCE_S", 0.01)
    with pytest.raises(Undecided, match="took over"):
        Pattern("^(a|aa)+$", ".NET").is_in("a" * 200 + "!")


@pytest.mark.parametrize(
    "source", ["(a", "[a", "a\\", "((a{999}){999}){999}", "(" * 40 + "a" + ")+" * 40, "(" * 5000]
)
@pytest.mark.parametrize("dialect", [".NET", "JavaScript"])
def test_a_pattern_that_cannot_be_compiled_is_refused(source, dialect):
    with pytest.raises(Undecided, match="is not valid"):
        Pattern(source, dialect).compile()
