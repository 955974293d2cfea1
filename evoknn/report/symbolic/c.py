"""A prototype model as one file of C99, which needs only the standard library."""

from sympy.printing.c import C99CodePrinter

from ...prototypes.model import PrototypeModel
from .steps import InOrder, Input, Plan, lines, spellings
from .translation import Expression

_USAGE = """evoknn_predict(numbers, categories, probabilities) returns a row's place in
    evoknn_classes, and writes a probability for each class. Give the row's numbers in the order of
    evoknn_numbers, with NAN for a missing one; and its categories as UTF-8 in the order of
    evoknn_categories, with NULL for a missing one. It returns -1 if the formula gives the row no
    valid distances. Link with -lm, and do not use -ffast-math."""

_FILE = """\
{introduction}

#include <math.h>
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
{helpers}
static double distance(const double a[], const double b[]) {{
{steps}
}}

int evoknn_predict(const double numbers[], const char *const categories[],
                   double probabilities[]) {{
    const double values[] = {{
{values}
    }};
    double distances[EVOKNN_PROTOTYPES], least = INFINITY, total = 0;
    int best = 0;
    (void)numbers, (void)categories;  // a model may read only one kind
    for (int i = 0; i < EVOKNN_PROTOTYPES; i++) {{
        distances[i] = distance(values, prototypes[i].values);
        if (!(distances[i] >= 0)) return -1;
        least = fmin(least, distances[i]);
    }}
    if (isinf(least)) return -1;
    for (int i = 0; i < EVOKNN_CLASSES; i++) probabilities[i] = 0;
    for (int i = 0; i < EVOKNN_PROTOTYPES; i++) {{
        const double pull = prototypes[i].strength * exp(least - distances[i]);
        probabilities[prototypes[i].place] += pull;
        total += pull;
    }}
    for (int i = 0; i < EVOKNN_CLASSES; i++) {{
        probabilities[i] /= total;
        if (probabilities[i] > probabilities[best]) best = i;
    }}
    return best;
}}
"""

# C's own fmin and fmax pass over a NaN, where the model passes it on.
_HELPERS = {
    "minimum": "double minimum(double x, double y) { return x <= y || isnan(x) ? x : y; }",
    "maximum": "double maximum(double x, double y) { return x >= y || isnan(x) ? x : y; }",
    "tame": "double tame(double x, double limit) "
    "{ return isnan(x) ? 0 : fmax(-limit, fmin(x, limit)); }",
    "is": "int is(const char *text, const char *name) { return text && !strcmp(text, name); }",
}


class _Printer(InOrder, C99CodePrinter):
    def call(self, name: str, arguments: list[str]) -> str:
        if name == "divide":
            return f"({' / '.join(arguments)})"
        return self.invoke(name, *arguments)

    def _print_Abs(self, value: Expression) -> str:
        return f"fabs({self._print(value.args[0])})"  # SymPy would take 0.0 for an integer


def write(model: PrototypeModel) -> str:
    plan, printer = Plan(model), _Printer()
    plan.refuse_nul("C")
    numbers = [column for column in plan.inputs if column.categories is None]
    categories = [column for column in plan.inputs if column.categories is not None]
    values = [
        _number(f"numbers[{numbers.index(column)}]", column)
        if column.categories is None
        else _code(f"categories[{categories.index(column)}]", column.categories, printer)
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
    return _FILE.format(
        introduction=plan.introduction(_USAGE, "// "),
        class_count=len(plan.labels),
        prototype_count=len(plan.prototypes),
        labels=_list(plan.labels),
        numbers=_list([column.name for column in numbers]),
        categories=_list([column.name for column in categories]),
        width=len(plan.inputs),
        prototypes=lines(prototypes, 4),
        helpers="".join(f"\nstatic {_HELPERS[n]}\n" for n in _HELPERS if n in printer.called),
        steps=lines(steps, 4),
        values=lines(values, 8),
    )


def _number(given: str, column: Input) -> str:
    note = f"  // {column.note}" * bool(column.note)
    return f"isnan({given}) ? {column.fill!r} : {given},{note}"


def _code(given: str, categories: list[object], printer: _Printer) -> str:
    def matches(category: object) -> str:
        if category is None:
            return f"{given} == NULL"
        return " || ".join(printer.invoke("is", given, _string(s)) for s in spellings(category))

    return "".join(f"{matches(c)} ? {code} : " for code, c in enumerate(categories)) + "-1,"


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
