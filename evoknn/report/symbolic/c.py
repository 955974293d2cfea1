"""A prototype model as one file of C99, which needs only the standard library."""

from collections.abc import Iterator

from sympy import S
from sympy.printing.c import C99CodePrinter

from ...values import TRUTHS
from ..threshold import Threshold
from .matching import SPACES, Matches, by_code, gaps, is_long, matches
from .steps import IN_DAYS, InOrder, Input, Plan, lines
from .translation import Expression

_USAGE = """evoknn_predict(numbers, categories, probabilities) returns a row's place in
    evoknn_classes, and writes a probability for each class. Give the row's numbers in the order of
    evoknn_numbers, with NAN for a missing one; and its categories as UTF-8 in the order of
    evoknn_categories, with NULL for a missing one. It returns -1 if the formula gives the row no
    valid distances. Link with -lm, and do not use -ffast-math."""

_FILE = """\
{introduction}

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {{ EVOKNN_CLASSES = {class_count}, EVOKNN_PROTOTYPES = {prototype_count} }};

// Each list ends with NULL.
const char *const evoknn_classes[] = {{{labels}}};
const char *const evoknn_numbers[] = {{{numbers}}};
const char *const evoknn_categories[] = {{{categories}}};

static const struct {{
    int place;  // in evoknn_classes
    double strength, values[{width}];
}} prototypes[EVOKNN_PROTOTYPES] = {{
{prototypes}
}};

// The order in which the shares of the prototypes are added up, which can decide a tie.
static const int order[EVOKNN_PROTOTYPES] = {{{order}}};

// A compiler may fuse a product with a sum, and round only once. A volatile value prevents that.
static double rounded(double product) {{
    volatile double kept = product;
    return kept;
}}
{helpers}
static double distance(const double a[], const double b[]) {{
{steps}
}}

int evoknn_predict(const double numbers[], const char *const categories[],
                   double probabilities[]) {{
    const double values[] = {{
{values}
    }};
    double distances[EVOKNN_PROTOTYPES], pulls[EVOKNN_PROTOTYPES], least = INFINITY, total = 0;
    (void)numbers, (void)categories;  // a model may read only one kind
    for (int i = 0; i < {width}; i++) if (isinf(values[i])) return -1;
    for (int i = 0; i < EVOKNN_PROTOTYPES; i++) {{
        distances[i] = distance(values, prototypes[i].values);
        if (!(distances[i] >= 0)) return -1;
        least = fmin(least, distances[i]);
    }}
    if (isinf(least)) return -1;
    for (int i = 0; i < EVOKNN_CLASSES; i++) probabilities[i] = 0;
    for (int i = 0; i < EVOKNN_PROTOTYPES; i++) {{
        pulls[i] = rounded(prototypes[i].strength * exp(least - distances[i]));
        total += pulls[i];
    }}
    for (int i = 0; i < EVOKNN_PROTOTYPES; i++)
        probabilities[prototypes[order[i]].place] += pulls[order[i]] / total;
{choice}
}}
"""
_MOST_PROBABLE = """\
    int best = 0;
    for (int i = 0; i < EVOKNN_CLASSES; i++) if (probabilities[i] > probabilities[best]) best = i;
    return best;"""

# C's own fmin and fmax pass over a NaN, where the model passes it on.
_HELPERS = {
    "minimum": "double minimum(double x, double y) { return x <= y || isnan(x) ? x : y; }",
    "maximum": "double maximum(double x, double y) { return x >= y || isnan(x) ? x : y; }",
    "tame": "double tame(double x, double limit) "
    "{ return isnan(x) ? 0 : fmax(-limit, fmin(x, limit)); }",
}

_TRIMMING = """
// A part of a category's text.
typedef struct { const char *start; size_t size; } span;

static int is(span text, const char *word) {
    return text.size == strlen(word) && !memcmp(text.start, word, text.size);
}

static span trim(span text) {
    static const char *const spaces[] = {
{spaces}
    };
    for (size_t i = 0; i < sizeof spaces / sizeof *spaces;) {
        const size_t size = strlen(spaces[i]);
        if (size > text.size) i++;
        else if (is((span){text.start, size}, spaces[i]))
            text.start += size, text.size -= size, i = 0;
        else if (is((span){text.start + text.size - size, size}, spaces[i]))
            text.size -= size, i = 0;
        else i++;
    }
    return text;
}

static span unquote(span text) {
    if (text.size < 2 || text.start[0] != '\\'' || text.start[text.size - 1] != '\\'') return text;
    return trim((span){text.start + 1, text.size - 2});
}
"""
_AS_NUMBER = """
// The number that a text is, in any locale, or else NAN.
static double as_number(span text) {
    char copy[300], *end;
    if (text.size == 0 || text.size >= sizeof copy) return NAN;
    for (size_t i = 0; i < text.size; i++) {
        const char c = text.start[i];
        copy[i] = c >= 'A' && c <= 'Z' ? (char)(c - 'A' + 'a') : c;
    }
    copy[text.size] = 0;
{truths}
    if (strspn(copy, "0123456789+-.e") < text.size) return NAN;
    if ((end = strchr(copy, '.'))) *end = *localeconv()->decimal_point;
    const double number = strtod(copy, &end);
    return *end ? NAN : number;
}
"""
_HAS_DIGITS = """
// A double cannot tell long integers apart, so their digits are compared too.
static int has_digits(span text, const char *digits) {
    return !strncmp(text.start + strspn(text.start, "+-0"), digits, strlen(digits));
}
"""
_CODE = """
// The code of a value of evoknn_categories[{place}].
static double code{place}(const char *given) {{
    if (!given) return {missing};
    const span exact = {{given, strlen(given)}}, trimmed = trim(exact), bare = unquote(trimmed);
{tests}
    return -1;
}}
"""


class _Printer(InOrder, C99CodePrinter):
    def call(self, name: str, arguments: list[str]) -> str:
        if name == "divide":
            return f"({' / '.join(arguments)})"
        call = self.invoke(name, *arguments)
        return f"rounded({call})" if name == "pow" else call  # a square is compiled as a product

    def _print_Mul(self, product: Expression) -> str:
        text = super()._print_Mul(product)
        return text if product.args[0] is S.NegativeOne else f"rounded({text})"

    def _print_Abs(self, value: Expression) -> str:
        return f"fabs({self._print(value.args[0])})"  # SymPy would take 0.0 for an integer


def write(plan: Plan) -> str:
    printer = _Printer()
    plan.refuse_nul("C")
    numbers = [column for column in plan.inputs if column.categories is None]
    categories = [column for column in plan.inputs if column.categories is not None]
    tables = [matches(c.categories, plan.marks) for c in categories if c.categories is not None]
    marks = [float(mark) for mark in gaps(plan.marks).numbers]
    values = [
        _number(f"numbers[{numbers.index(column)}]", column, marks)
        if column.categories is None
        else "code{0}(categories[{0}]),".format(categories.index(column))
        for column in plan.inputs
    ]
    steps = [
        *(f"const double a{i} = a[{i}], b{i} = b[{i}];" for i in range(len(plan.inputs))),
        *printer.assignments(plan, "const double {} = {};"),
        f"return {printer.text(plan.distance)};",
    ]
    prototypes = (
        f"{{{code}, {strength!r}, {{{', '.join(map(repr, row))}}}}},"
        for code, strength, row in plan.prototypes
    )
    helpers = [f"\nstatic {_HELPERS[name]}\n" for name in _HELPERS if name in printer.called]
    return _FILE.format(
        introduction=plan.introduction(_USAGE, "// "),
        class_count=len(plan.labels),
        prototype_count=len(plan.prototypes),
        labels=_list(plan.labels),
        numbers=_list([column.name for column in numbers]),
        categories=_list([column.name for column in categories]),
        width=len(plan.inputs),
        prototypes=lines(prototypes, 4),
        order=", ".join(str(place) for places in plan.sums() for place in places),
        helpers="".join([*helpers, *_category_functions(tables)]),
        steps=lines(steps, 4),
        values=lines(values, 8),
        choice=_choice(plan.threshold),
    )


def _choice(threshold: Threshold | None) -> str:
    if threshold is None:
        return _MOST_PROBABLE
    positive, least = threshold
    return f"    return probabilities[{positive}] >= {least!r} ? {positive} : {threshold.negative};"


def _number(given: str, column: Input, marks: list[float]) -> str:
    is_missing = " || ".join([f"isnan({given})", *(f"{given} == {mark!r}" for mark in marks)])
    return f"{is_missing} ? {column.fill!r} : {given}," + f"  // {IN_DAYS}" * column.is_time


def _category_functions(tables: list[Matches]) -> Iterator[str]:
    """Only the functions that are called, since compilers warn of the others."""
    numbers = [number for table in tables for number in table.numbers]
    if tables:
        spaces = (
            ", ".join(map(_string, SPACES[i : i + 5])) + "," for i in range(0, len(SPACES), 5)
        )
        yield _TRIMMING.replace("{spaces}", lines(spaces, 8))
    if numbers:
        truths = (f"if (!strcmp(copy, {_string(word)})) return {n};" for word, n in TRUTHS.items())
        yield _AS_NUMBER.replace("{truths}", lines(truths, 4))
    if any(map(is_long, numbers)):
        yield _HAS_DIGITS
    for place, table in enumerate(tables):
        yield _CODE.format(place=place, missing=table.missing, tests=lines(_tests(table), 4))


def _tests(table: Matches) -> Iterator[str]:
    for form, texts in ("exact", table.exact), ("trimmed", table.trimmed), ("bare", table.bare):
        for code, words in by_code(texts).items():
            tests = [f"is({form}, {_string(word)})" for word in words]
            either = " ||\n        ".join(
                " || ".join(tests[i : i + 4]) for i in range(0, len(tests), 4)
            )
            yield f"if ({either}) return {code};"
    if table.numbers:
        yield "const double number = as_number(bare);"
    elif not table.bare:
        yield "(void)bare;"
    for number, code in table.numbers.items():
        test = f"number == {float(number)!r}"
        if is_long(number):
            test += f" && has_digits(bare, {_string(abs(number))})"
        yield f"if ({test}) return {code};"


def _list(names: list[str]) -> str:
    return ", ".join([*map(_string, names), "NULL"])


def _string(value: object) -> str:
    """A literal of the text's UTF-8. An octal escape ends after 3 digits, as no hex one does."""
    signs = {ord(sign): "\\" + sign for sign in '"\\?'}  # two question marks start a trigraph
    escaped = (
        signs.get(byte, chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}")
        for byte in str(value).encode()
    )
    return f'"{"".join(escaped)}"'
